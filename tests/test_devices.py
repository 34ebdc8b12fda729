"""What goes wrong on other hardware, with each failure simulated."""

import gc
import signal
import weakref
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support import generated_pairs, random_network, write_tsv

from textmi.training import products, state
from textmi.training.graphs import SharedBuffers
from textmi.training.learner import Learner


@pytest.fixture
def train():
    corpus = write_tsv("p.tsv", generated_pairs(150))
    settings = ("--set=dropout=0.1", "--set=optimiser=sgd", "--set=checkpoint_seconds=0")
    return ("train", corpus, "--config=tiny", *settings, "--resume", "--json", "--out")


def test_out_of_memory_loses_nothing_and_its_remedy_keeps_the_model(cli, train, monkeypatch):
    cli(*train, "whole")
    plain, calls = Learner.step, iter(range(99))

    def exhausted(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "step", lambda *a: (plain if next(calls) < 4 else exhausted)(*a))
        assert cli(*train, "run").refused("Raise batch_parts")
        patch.setattr(state.TrainingState, "_restore_learner", exhausted)
        result = cli(*train, "run")
        assert result.refused("The checkpoint is whole") and "Delete" not in result.err
    resumed = cli(*train, "run", "--set=batch_parts=3", "--set=gpu_tuned=true").json
    assert resumed["resumed_from_step"] == 2
    torch.testing.assert_close(
        *(load_file(f"{n}/conditional.safetensors") for n in ("whole", "run"))
    )


def test_a_signal_during_the_last_save_is_obeyed(cli, train, monkeypatch):
    plain = state.TrainingState.save

    def signalled(self, path):
        signal.raise_signal(signal.SIGTERM)
        plain(self, path)

    monkeypatch.setattr(state.TrainingState, "save", signalled)
    assert cli(*train, "run", "--set=checkpoint_seconds=999").status == 130
    assert not Path("run").exists()


def test_scores_keep_full_precision_whatever_the_caller_switched_on(trained):
    pairs = generated_pairs(30, seed=3)
    expected = trained.score(pairs).pmi_bits
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu"):
            found = trained.score(pairs).pmi_bits
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert found.tolist() == expected.tolist()


def test_a_learner_is_freed_without_the_cycle_collector():
    network = random_network()
    Learner(network, ("marginal",), network.config)  # torch's first optimiser imports much
    gc.disable()
    try:
        gone = weakref.ref(Learner(network, ("marginal",), network.config))
        assert gone() is None
    finally:
        gc.enable()


def test_graphs_of_many_shapes_share_their_inputs_memory():
    buffers, shapes = SharedBuffers(), [(t, b, 8) for t in range(8, 99, 8) for b in range(1, 60)]
    kept = [buffers.like(0, torch.ones(shape)) for shape in shapes]
    assert [tuple(tensor.shape) for tensor in kept] == shapes
    held = {t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in kept}
    assert sum(held.values()) < 4 * max(tensor.nbytes for tensor in kept)


def test_products_do_without_onednns_private_operators(monkeypatch):
    monkeypatch.setattr(products, "IS_AMD", True)
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    monkeypatch.setattr(products, "has_onednn", products.has_onednn.__wrapped__)
    inputs, weight = torch.randn(2, 128, 128)
    torch.testing.assert_close(products.product(inputs, weight), inputs @ weight.T)
    torch.testing.assert_close(products.repeated_product(weight, 128)(inputs), inputs @ weight.T)


def test_a_busy_gpu_is_called_busy(cli, monkeypatch):
    def busy(*_, **__):
        raise RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable\nMore")

    monkeypatch.setattr(torch, "zeros", busy)
    assert cli("train", write_tsv("p.tsv", generated_pairs(9)), "--device=cuda").refused("busy")
