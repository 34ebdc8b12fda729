"""The quicker path for Llama's layers, against the library's own."""

from functools import partial

import pytest
import torch
from tiny_models import saved_model

from textmi.models.pretrained.adapters import TuningConfig, first_weights, shared_base
from textmi.models.pretrained.packing import Packed
from textmi.models.pretrained.reading import TargetCosts, nats_and_slopes
from textmi.models.pretrained.steps import TuningSteps

# Texts of unlike lengths, and targets that share what they follow.
ITEMS = [((5, 6), (7,)), ((5, 6), (8, 9, 1)), ((9, 8, 7, 6, 5), (4, 1)), ((5, 6), (3,) * 70)]


@pytest.mark.parametrize(("products", "tolerance"), [("fp32", 1e-4), ("bf16", 0.15)])
def test_costs_and_gradients_are_the_librarys(products, tolerance):
    config = TuningConfig(family="pretrained", base=saved_model("llama")[3:], lora_rank=3)
    base = shared_base(config, torch.device("cpu"))
    first = first_weights(base, config)
    torch.manual_seed(0)
    weights = {name: (torch.randn_like(w) / 10).requires_grad_() for name, w in first.items()}

    model = TargetCosts(base, weights)
    shares = torch.linspace(1, 2, sum(len(target) for _, target in ITEMS))
    plain_nats = model.plain_nats(ITEMS)
    slopes = torch.autograd.grad(plain_nats @ shares, list(weights.values()))
    steps = TuningSteps(model, products, partial(nats_and_slopes, base.llama.output))
    (nats,), gradient = steps(ITEMS, shares)
    assert is_near(nats, plain_nats, tolerance)
    assert is_near(gradient, torch.cat([slope.flatten() for slope in slopes]), tolerance)


def is_near(values, expected, tolerance):
    return (values - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("row_tokens", [0, 12, 200, None])
def test_texts_that_share_a_row_do_not_see_each_other(row_tokens):
    config = TuningConfig(family="pretrained", base=saved_model("llama")[3:])
    base = shared_base(config, torch.device("cpu"))
    packed = Packed.in_one_row(ITEMS, 128) if row_tokens is None else Packed.of(ITEMS, row_tokens)
    expected = TargetCosts(base).plain_states(ITEMS)
    assert is_near(base.llama.states(packed, {}, "fp32")[: len(expected)], expected, 1e-5)


def test_batches_that_are_read_side_by_side_keep_their_order():
    config = TuningConfig(family="pretrained", base=saved_model("llama")[3:])
    reader = TargetCosts(shared_base(config, torch.device("cpu")))
    items = [((5, 3 + n % 7, *[6] * (n % 11)), (3 + n % 5,) * (1 + n % 30)) for n in range(150)]
    assert reader.llama and len(reader.batches(items)) > 2
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        found = reader.bits(items)
    finally:
        torch.set_num_threads(threads)
    for bits, item in zip(found, items, strict=True):
        assert bits == pytest.approx(reader.bits([item])[0], abs=1e-3)
