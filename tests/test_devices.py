"""What goes wrong on other hardware, with each failure simulated."""

import gc
import json
import os
import signal
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import ROOT, codes, generated_pairs, random_batch, random_network, write, write_tsv
from tiny_models import saved_model

import textmi
from textmi.models.family import weights_path
from textmi.models.lstm import tuned
from textmi.models.lstm.tuned import fused_layer
from textmi.models.seq2seq.role import Item, Role
from textmi.scorer import ROLES
from textmi.training import checkpoint as state
from textmi.training import learner, products, soap
from textmi.training.graphs import SharedBuffers
from textmi.training.learner import Learner
from textmi.training.network import StepInputs, with_pairs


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
    resumed = cli(*train, "run", "--set=batch_parts=3", "--set=gpu_path=tuned").json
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


@pytest.mark.parametrize("precision", ["fp32", "auto"])
def test_training_sets_cudnns_precision_whatever_the_caller_set(
    as_on_a_gpu, monkeypatch, precision
):
    seen, plain, cudnn = [], learner.Gradients._forward_backward, torch.backends.cudnn

    def watched(*arguments):
        seen.append(cudnn.rnn.fp32_precision)
        return plain(*arguments)

    monkeypatch.setattr(learner.Gradients, "_forward_backward", watched)
    cudnn.conv.fp32_precision = "ieee"
    try:
        settings = {"precision": precision, "epochs": 1}
        textmi.train(generated_pairs(40), config="tiny", settings=settings, out="run")
        assert (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision) == ("ieee", "tf32")
    finally:
        cudnn.allow_tf32 = True
    assert (seen[-1] == "tf32", path_of("run")) == (precision == "auto", "tuned")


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
    monkeypatch.setattr(products, "PREFERS_ONEDNN", True)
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


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """The CPU takes the tuned path: torch's own LSTM, and bf16."""
    monkeypatch.setattr(learner, "is_accelerator", lambda _: True)
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        yield


def path_of(run):
    return json.loads(Path(run, "run.json").read_text())["provenance"]["path"]


@pytest.mark.parametrize("recipe", ["tiny", "transformer", "pretrained"])
def test_the_tuned_path_is_taken_unasked_once_it_has_checked_itself(as_on_a_gpu, recipe):
    config = saved_model("llama") if recipe == "pretrained" else recipe
    run = textmi.train(generated_pairs(40), config=config, epochs=1, out="run")
    assert path_of("run") == "tuned"
    assert "slower_path" not in codes(run.estimate)


def test_a_base_with_dropout_keeps_the_tuned_path(as_on_a_gpu, monkeypatch):
    def as_on_cuda(values, p=0.5, training=True, inplace=False):
        kept = torch.rand(values.shape).roll(values.element_size()) >= p
        return values * kept / (1 - p) if training else values

    monkeypatch.setattr(torch.nn.functional, "dropout", as_on_cuda)
    name = saved_model("gpt2", resid_pdrop=0.5)
    textmi.train(generated_pairs(40), config=name, epochs=1, out="run")
    assert path_of("run") == "tuned"


def crashes(*_):
    raise RuntimeError("cuDNN error")


def loses_a_gradient(layer, inputs, lengths, dtype):
    return fused_layer(layer, inputs.detach(), lengths, dtype)


@pytest.mark.parametrize(("fault", "cause"), [(crashes, "cuDNN"), (loses_a_gradient, "gradient")])
def test_a_faulty_tuned_path_gives_way_to_the_plain_one(
    cli, train, as_on_a_gpu, monkeypatch, fault, cause
):
    expected = cli(*train, "plain", "--set=gpu_path=plain").json
    monkeypatch.setattr(tuned, "fused_layer", fault)
    result = cli(*train, "run")
    assert path_of("run") == "plain"
    for role in ROLES:
        found, plain = (load_file(weights_path(Path(run), role)) for run in ("run", "plain"))
        torch.testing.assert_close(found, plain, rtol=0, atol=0)
    # Scoring steps down too, to kernels that round otherwise.
    assert result.json["mi_bits"] == pytest.approx(expected["mi_bits"], abs=1e-4)
    assert "slower_path" in result.codes and cause in result.err


def test_pairs_that_pad_a_batch_change_no_gradient():
    network, batch = random_network(dropout=0.3), random_batch()
    inputs = StepInputs(batch, network.draw_noise(batch, None), batch.scored.double())
    padded = with_pairs(inputs, 4)
    assert padded.shares.shape[1] == 8
    torch.testing.assert_close(
        *(
            torch.autograd.grad(network.training_loss(step, True), network.embedding)
            for step in (inputs, padded)
        )
    )


def test_soap_over_stacked_matrices_is_soap(monkeypatch):
    results = []
    for stacked in (False, True):
        monkeypatch.setattr(soap, "is_accelerator", lambda _, stacked=stacked: stacked)
        torch.manual_seed(0)
        weights = [torch.randn(rows, 3).double().requires_grad_() for rows in (5, 5, 4)]
        optimiser = soap.Soap([{"params": weights, "rotate": True}], 0.01, (0.9, 0.99))
        for _ in range(25):
            for weight in weights:
                weight.grad = torch.randn_like(weight)
            optimiser.step()
        results.append(weights)
    torch.testing.assert_close(*results)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("recipe", ["lstm", "transformer", "pretrained"])
def test_on_cuda_the_fastest_path_passes_its_check_and_scores_as_the_cpu_does(recipe):
    config, pairs = saved_model("llama") if recipe == "pretrained" else recipe, generated_pairs(300)
    run = textmi.train(pairs, config=config, epochs=2, out="run", device="cuda")
    assert path_of("run") == ("tuned" if recipe == "pretrained" else "graphs")
    expected = textmi.load("run", device="cpu").score(pairs).pmi_bits
    assert run.score(pairs).pmi_bits == pytest.approx(expected, abs=0.01)


@pytest.mark.skipif(sys.platform == "win32", reason="Slurm scripts need bash")
@pytest.mark.parametrize("signalled", [False, True])
def test_the_slurm_script_requeues_after_a_signal_and_not_after_a_failure(signalled):
    page = (ROOT / "docs" / "long-runs.md").read_text(encoding="utf-8")
    script = page[page.index("#!/bin/bash") :].partition("```")[0]
    # Like the real one, it ends with 1 both when it is stopped and when it fails.
    stopped = "trap 'sleep 0.2; touch saved; exit 1' TERM; kill $PPID; while :; do sleep 0.1; done"
    commands = {"torchrun": stopped if signalled else "exit 1", "scontrol": "ls saved > requeued"}
    for name, body in commands.items():
        write(name, f"#!/bin/bash\n{body}\n").chmod(0o755)
    path = f"{Path.cwd()}:{os.environ['PATH']}"
    subprocess.run(["bash", write("job.sh", script)], env={"PATH": path}, timeout=30)
    assert [found.read_text() for found in Path().glob("requeued")] == ["saved\n"] * signalled


def test_two_batches_at_once_give_the_bits_of_one_at_a_time_and_leave_the_threads_as_they_were():
    role, before = Role(random_network(), True), torch.get_num_threads()
    rng = np.random.default_rng(0)
    items = [
        Item(*(rng.integers(1, 7, n).tolist() for n in (1 + row % 9, 5))) for row in range(2000)
    ]
    found = {}
    try:
        for threads in (1, 4):
            torch.set_num_threads(threads)
            found[threads] = np.concatenate(role.bits(items))
            with ThreadPoolExecutor(1) as later:
                assert later.submit(torch.get_num_threads).result() == threads
    finally:
        torch.set_num_threads(before)
    assert found[4] == pytest.approx(found[1], abs=1e-5)
