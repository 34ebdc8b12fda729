"""Pretrained models that crowd their device, with its memory simulated."""

import gc

import pytest
import torch
from support import generated_pairs, write_tsv
from tiny_models import opened, saved_model

import textmi
from textmi.models.pretrained import base, compact, prefix, reading

PAIRS = generated_pairs(60)


def in_bf16(kind):
    name = saved_model(kind)
    opened(kind)[0].bfloat16().save_pretrained(kind)
    return name


def bits(name, **options):
    gc.collect()  # or an open base would serve again
    return textmi.load(name, **options).score(PAIRS).to_pandas().h_x_given_y_bits.dropna().tolist()


@pytest.mark.parametrize("kind", ["gpt2", "gemma2", "llama4_text", "mamba", "t5", "bart"])
def test_layers_are_held_in_half_the_memory_and_give_the_same_bits(kind, monkeypatch):
    expected, held, narrowest = bits(name := in_bf16(kind)), [], compact._narrowest
    monkeypatch.setattr(base, "free_bytes", lambda _: 1000)
    monkeypatch.setattr(compact, "_narrowest", lambda w: held.append(narrowest(w)) or held[-1])
    assert bits(name) == expected
    assert {weight.dtype for weight in held} == {torch.bfloat16}


def test_weights_in_fp32_are_not_rounded(monkeypatch):
    expected = bits(name := saved_model("gpt2"))
    monkeypatch.setattr(base, "free_bytes", lambda _: 1000)
    assert bits(name) == expected


@pytest.mark.parametrize(
    ("reader", "examples"), [(reading.TargetCosts, 0), (prefix._AfterPrefix, 2)]
)
def test_batches_grow_with_free_memory_and_are_halved_when_it_runs_out(
    reader, examples, monkeypatch
):
    expected, sizes, plain = bits(saved_model("gpt2"), examples=examples), [], reader._batch_bits

    def crowded(*arguments):
        sizes.append(len(arguments[-1]))
        if sizes[-1] > 7:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return plain(*arguments)

    monkeypatch.setattr(base, "free_bytes", lambda _: 10**9)
    monkeypatch.setattr(reader, "_batch_bits", crowded)
    assert bits("hf:gpt2", examples=examples) == pytest.approx(expected, abs=1e-3)
    assert max(sizes) == len(PAIRS) - examples


@pytest.mark.parametrize("command", ["score {name} p.tsv", "train p.tsv --config {name} --out r"])
def test_a_base_that_cannot_fit_gets_a_remedy(cli, command, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    write_tsv("p.tsv", PAIRS)
    arguments = command.format(name=saved_model("gpt2")).split()
    monkeypatch.setattr("transformers.GPT2LMHeadModel.to", full)
    assert cli(*arguments).refused("Choose a smaller model")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_on_cuda_layers_on_the_host_give_the_cpus_bits(monkeypatch):
    expected = bits(name := in_bf16("llama"), device="cpu")
    monkeypatch.setattr(base, "free_bytes", lambda _: 1000)
    assert bits(name, device="cuda") == pytest.approx(expected, abs=0.01)
