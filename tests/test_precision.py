"""Scoring with bf16 products, which every processor can emulate."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from support import generated_pairs, new_pairs, write_tsv
from tiny_models import saved_model
from torch.nn.functional import scaled_dot_product_attention

import textmi
from textmi.models.one_pass.opinion import OutputLayer
from textmi.models.pretrained import reading
from textmi.models.seq2seq import network
from textmi.training import attention, products
from textmi.training.softmax import WeightedLoss

NEW = new_pairs(20, seed=2)
MARK = "products:bf16"
RECIPES = {
    "one-pass": {"reads_source": "always"},
    "pretrained": {"epochs": 1},
    "default": {"epochs": 1, "width": 16, "joined_vocabulary": 20, "second_try": False},
}


@pytest.fixture(autouse=True)
def with_bf16(monkeypatch, few_folds):
    monkeypatch.setattr(reading, "BF16_FROM_WIDTH", 0)
    monkeypatch.setattr(products, "CPU_HAS_BF16", True)
    monkeypatch.setattr(products, "has_onednn", lambda: False)


def check_rounds_a_little(rounded, exact):
    assert MARK in rounded.estimate.signature and MARK not in exact.estimate.signature
    errors = np.abs(rounded.pmi_bits - exact.pmi_bits)
    assert 1e-3 < errors.mean() < 0.01 * exact.estimate.h_x_bits


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_run_rounds_and_says_so_unless_fp32_is_asked_for(cli, monkeypatch, recipe):
    settings = RECIPES[recipe] | {"base": saved_model("llama")[3:]}
    run = textmi.train(generated_pairs(60), test=NEW, config=recipe, settings=settings, out="run")
    exact = run.score(NEW, precision="fp32")
    check_rounds_a_little(run.score(NEW), exact)
    by_flag = cli("score", "run", write_tsv("new.tsv", NEW), "--precision=fp32", "--json").json
    assert by_flag["mi_bits"] == pytest.approx(exact.estimate.mi_bits, abs=1e-6)

    monkeypatch.setattr(products, "CPU_HAS_BF16", False)
    elsewhere = textmi.load("run")
    assert elsewhere.score(NEW).estimate == exact.estimate
    elsewhere.report(out="report.html")
    assert MARK in Path("report.html").read_text()  # it shows the stored scores


@pytest.mark.parametrize("recipe", ["lstm", "transformer"])
def test_a_wide_scratch_model_rounds_too_and_learns_as_much(monkeypatch, recipe):
    monkeypatch.setattr(network, "BF16_FROM_WIDTH", 32)
    settings = {"width": 32, "epochs": 2, "second_try": False}
    train = partial(textmi.train, generated_pairs(300), test=NEW, config=recipe)
    rounded = train(settings=settings, out="rounded")
    exact = train(settings=settings | {"precision": "fp32"}, out="exact")
    check_rounds_a_little(rounded.score(NEW), rounded.score(NEW, precision="fp32"))
    assert MARK not in exact.estimate.signature
    for key in ("h_x_bits", "h_x_given_y_bits"):
        found, expected = (getattr(run.estimate, key) for run in (rounded, exact))
        assert found != expected and found == pytest.approx(expected, rel=0.03)


def test_a_narrow_scratch_model_stays_exact(trained):
    assert MARK not in textmi.load(trained.path).score(NEW).estimate.signature


def test_a_near_certain_token_keeps_its_gradient_in_bf16():
    table = torch.eye(8).requires_grad_()
    outputs, bias = 10 * torch.eye(8)[:1].bfloat16(), torch.zeros(8, requires_grad=True)
    WeightedLoss.apply(outputs, table, bias, torch.tensor([0]), torch.ones(1)).backward()
    expected = outputs[0].float().softmax(0) - torch.eye(8)[0]
    torch.testing.assert_close(bias.grad, expected, rtol=0.02, atol=0)


@pytest.mark.parametrize("examples", [0, 2])
def test_a_prompted_model_does_too(examples):
    name, shown = saved_model("llama"), generated_pairs(examples, seed=5)
    rounded, exact = (
        textmi.load(name, examples=shown, precision=precision).score(NEW)
        for precision in ("auto", "fp32")
    )
    check_rounds_a_little(rounded, exact)


def test_one_pass_chances_add_up_though_the_output_layer_rounds():
    torch.manual_seed(0)
    outputs, states = torch.randn(4096, 32).bfloat16().float(), torch.randn(50, 32).bfloat16()
    forecasts = OutputLayer(products.FrozenMatrix(outputs)).forecast(states, 0)
    logits = states.float() @ outputs.T
    assert forecasts.log_totals == pytest.approx(logits.logsumexp(1), abs=0.002)
    assert (forecasts.nominees == logits.argmax(1, keepdim=True)).any(1).all()


@pytest.mark.parametrize(
    ("kind", "query_count", "key_heads"),
    [("causal", 11, 4), ("causal", 7, 2), ("padded", 9, 4), ("open", 3, 1)],
)
def test_attention_by_products_is_torchs_with_its_gradients(
    monkeypatch, kind, query_count, key_heads
):
    monkeypatch.setattr(attention, "BLOCK_QUERIES", 4)
    torch.manual_seed(0)
    shapes = (2, 4, query_count, 6), (2, key_heads, 11, 6), (2, key_heads, 11, 6)
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    visible = {
        "causal": torch.ones(1, 1, query_count, 11, dtype=torch.bool).tril(11 - query_count),
        "padded": torch.arange(11) < torch.tensor([11, 5])[:, None, None, None],
        "open": None,
    }[kind]
    bias = None if visible is None else attention.bias_of(visible, torch.float64)
    found = attention.by_products(*inputs, bias, is_causal=kind == "causal")
    expected = scaled_dot_product_attention(*inputs, visible, enable_gqa=True)
    expected = expected.transpose(1, 2).flatten(2)
    torch.testing.assert_close(
        *([each, *torch.autograd.grad(each.sin().sum(), inputs)] for each in (found, expected))
    )
