"""Each family at a small size, and planted faults, for the stand-in GPU and for a real one."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from support import codes, generated_pairs, new_pairs, write_tsv
from tiny_models import saved_model

import textmi
from textmi.models.pretrained import llama, reading

PAIRS, NEW = generated_pairs(40), new_pairs(12, seed=2)
SPLITS = {"valid": generated_pairs(8, seed=1), "test": NEW}
SCRATCH = {"epochs": 1, "width": 16, "dropout": 0.0, "second_try": False}
RECIPES = {
    "lstm": ("lstm", None, SCRATCH),
    "paper": ("paper", None, SCRATCH | {"learning_rate": 1.0}),
    "shared": ("shared", None, SCRATCH),
    "transformer": ("transformer", None, SCRATCH),
    "counts": ("counts", None, {}),
    "one pass": ("one-pass", "llama", {"reads_source": "always"}),
    "one pass of another base": ("one-pass", "gpt2", {}),
    "joined": ("default", "llama", SCRATCH | {"joined_vocabulary": 20}),
    "tuned": ("pretrained", "llama", {"epochs": 1}),
    "tuned encoder-decoder": ("pretrained", "t5", {"epochs": 1}),
}
NO_DROPOUT = {"t5": {"dropout_rate": 0.0}}


def train(name, out, device=None, pairs=PAIRS, resume=False, **settings):
    recipe, base, usual = RECIPES[name]
    if base and not Path(base).exists():
        saved_model(base, **NO_DROPOUT.get(base, {}))
    settings = usual | ({"base": base} if base else {}) | settings
    return textmi.train(
        pairs, config=recipe, settings=settings, out=out, device=device, resume=resume, **SPLITS
    )


def provenance(run):
    return json.loads((run.path / "run.json").read_text())["provenance"]


def cross_entropies(estimate):
    return np.array([estimate.h_x_bits, estimate.h_x_given_y_bits])


def check_family(name, device_name):
    """On the device that is chosen, it gives the CPU's figures."""
    run, on_cpu = train(name, "run"), train(name, "on_cpu", "cpu")
    assert provenance(run)["device"] == device_name
    assert "slower_path" not in codes(run.estimate)
    # The device trains in bf16.
    assert cross_entropies(run.estimate) == pytest.approx(cross_entropies(on_cpu.estimate), 0.02)
    expected = textmi.load("run", device="cpu")
    assert run.score(NEW).pmi_bits == pytest.approx(expected.score(NEW).pmi_bits, abs=0.02)
    if RECIPES[name][0] != "pretrained":  # that family cannot translate
        sources = [source for source, _ in NEW[:2]]
        translations = run.translate(sources, beam=2).translations
        assert translations == expected.translate(sources, beam=2).translations


def check_commands(cli, monkeypatch, gpu):
    """In bf16 on that device, each gives the figures of fp32 on the CPU."""
    monkeypatch.setattr(reading, "BF16_FROM_WIDTH", 0)
    saved_model("llama")
    corpus, new = write_tsv("pairs.tsv", PAIRS), write_tsv("new.tsv", NEW)
    figures = []
    for device, precision in ((gpu, "auto"), ("cpu", "fp32")):
        on = "--json", f"--device={device}"
        recipe = "--config=one-pass", "--set=base=llama", f"--set=precision={precision}"
        results = [
            cli("train", corpus, *recipe, "--set=reads_source=always", "--out", device, *on).json,
            cli("sanity", device, *on).json["shuffled"],
            cli("score", device, new, *on).json,
            cli("score", "hf:llama", new, "--examples=2", f"--precision={precision}", *on).json,
        ]
        assert {"products:bf16" in each["signature"] for each in results} == {precision == "auto"}
        figures.append([each["h_x_given_y_bits"] for each in results])
        assert cli("report", device, new, "--out", f"{device}.html", *on).status == 0
        assert cli("compare", device, new, "--other-model=hf:llama", *on).status == 0
    assert figures[0] == pytest.approx(figures[1], rel=0.02)


def waits(states):
    states.sum().item()
    return states


def mixes_devices(states):
    return states + torch.zeros(states.shape)


def loses_its_gradient(states):
    return states.detach() + 0 * states


FAULTS = [
    (waits, ["graphs"]),
    (mixes_devices, ["tuned"]),
    (loses_its_gradient, ["graphs", "tuned"]),
]


def check_fault(monkeypatch, fault, paths):
    """Those paths give way, and say so."""
    expected = cross_entropies(train("one pass", "on_cpu", "cpu").estimate)
    plain = llama.Llama.states
    monkeypatch.setattr(llama.Llama, "states", lambda *given: fault(plain(*given)))
    estimate = train("one pass", "run").estimate
    (warning,) = (each for each in estimate.warnings if each.code == "slower_path")
    assert [path for path in ("graphs", "tuned") if f"The {path} path" in warning.message] == paths
    assert cross_entropies(estimate) == pytest.approx(expected, rel=0.005)
