"""Two processes under torchrun do what one does."""

import json
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from support import generated_pairs, read_jsonl, write_tsv
from tiny_models import saved_model


def torchrun(*arguments):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [*launch, "-m", "textmi", *map(str, arguments)], capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("shared", ["false", "true"])
def test_training(cli, shared):
    """Under plain SGD, equal weights mean equal gradients. Batches hold 3, 3, ... and 1 pairs."""
    heldout = write_tsv("h.tsv", generated_pairs(7, seed=1))
    train = [
        "train",
        write_tsv("p.tsv", generated_pairs(16)),
        "--valid",
        heldout,
        "--test",
        heldout,
    ]
    settings = ["optimiser=sgd", "learning_rate=2", "batch_pairs=3", "dropout=0.2", "batch_parts=2"]
    train += ["--config=tiny", "--device=cpu", "--json"]
    train += [f"--set={setting}" for setting in (*settings, f"shared={shared}")]
    one, two = cli(*train, "--out=one").json, torchrun(*train, "--out=two")
    assert two["mi_bits"] == pytest.approx(one["mi_bits"], abs=1e-3)
    for role in ("marginal", "conditional"):
        torch.testing.assert_close(*(load_file(f"{n}/{role}.safetensors") for n in ("one", "two")))


def test_fine_tuning_with_labels(cli):
    corpus = write_tsv(
        "p.tsv", [(source, str(target < "k")) for source, target in generated_pairs(60)]
    )
    train = [
        "train",
        corpus,
        "--labels",
        "--config",
        saved_model("llama"),
        "--device=cpu",
        "--json",
    ]
    one, two = cli(*train, "--out=one").json, torchrun(*train, "--out=two")
    assert two["mi_bits"] == pytest.approx(one["mi_bits"], abs=1e-3)
    weights = (load_file(f"{name}/conditional.safetensors") for name in ("one", "two"))
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)


def test_fine_tuning_with_weights_that_no_step_uses(cli):
    """Those of the vision tower's adapters."""
    train = ["train", write_tsv("p.tsv", generated_pairs(40)), "--config", saved_model("mistral3")]
    train += ["--device=cpu", "--epochs=1", "--set=batch_pairs=8", "--json"]
    one, two = cli(*train, "--out=one").json, torchrun(*train, "--out=two")
    assert two["h_x_bits"] == pytest.approx(one["h_x_bits"], abs=0.01)


def test_scoring(cli, trained):
    score = ("score", trained.path, write_tsv("p.tsv", generated_pairs(11)), "--json")
    score += ("--device=cpu", "--pairs")
    assert torchrun(*score, "two.jsonl")["pairs"] == cli(*score, "one.jsonl").json["pairs"] == 11
    one, two = ([row["pmi_bits"] for row in read_jsonl(f"{n}.jsonl")] for n in ("one", "two"))
    assert two == pytest.approx(one, abs=1e-3)
