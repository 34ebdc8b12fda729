"""Every family and command on the stand-in GPU, beside the CPU. `test_stand_in.py` runs these."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from stand_in_gpu import GPU, Graph, capturing, counting, counts, playing
from support import codes, generated_pairs, new_pairs, write_tsv
from tiny_models import saved_model
from torch.optim.optimizer import register_optimizer_step_post_hook

import textmi
from textmi.models.pretrained import llama, reading

pytestmark = pytest.mark.usefixtures("few_folds")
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


@pytest.fixture
def as_cuda():
    with playing("cuda"):
        yield


@pytest.fixture
def bf16_at_any_width(monkeypatch):
    monkeypatch.setattr(reading, "BF16_FROM_WIDTH", 0)


def train(name, out, device=None, pairs=PAIRS, splits=SPLITS, **settings):
    recipe, base, usual = RECIPES[name]
    if base and not Path(base).exists():
        saved_model(base, **NO_DROPOUT.get(base, {}))
    settings = usual | ({"base": base} if base else {}) | settings
    return textmi.train(pairs, config=recipe, settings=settings, out=out, device=device, **splits)


def provenance(run):
    return json.loads((run.path / "run.json").read_text())["provenance"]


def cross_entropies(estimate):
    return np.array([estimate.h_x_bits, estimate.h_x_given_y_bits])


@pytest.mark.parametrize("name", RECIPES)
def test_each_family_gives_the_cpus_figures(name, as_cuda):
    run, on_cpu = train(name, "run"), train(name, "on_cpu", "cpu")
    assert provenance(run)["device"] == "stand-in"
    assert "slower_path" not in codes(run.estimate)
    # The device trains in bf16.
    assert cross_entropies(run.estimate) == pytest.approx(cross_entropies(on_cpu.estimate), 0.02)
    expected = textmi.load("run", device="cpu")
    assert run.score(NEW).pmi_bits == pytest.approx(expected.score(NEW).pmi_bits, abs=0.02)
    if RECIPES[name][0] != "pretrained":  # that family cannot translate
        sources = [source for source, _ in NEW[:2]]
        translations = run.translate(sources, beam=2).translations
        assert translations == expected.translate(sources, beam=2).translations


@pytest.mark.parametrize("name", ["transformer", "one pass", "joined"])
def test_apples_gpu_is_chosen_and_gives_the_cpus_figures(name):
    with playing("mps"):
        run = train(name, "run")
    assert provenance(run)["device"] == GPU.type
    assert "slower_path" not in codes(run.estimate)
    expected = cross_entropies(train(name, "on_cpu", "cpu").estimate)
    assert cross_entropies(run.estimate) == pytest.approx(expected, rel=0.005)


def test_each_command_runs_in_bf16_with_the_cpus_figures(cli, as_cuda, bf16_at_any_width):
    saved_model("llama")
    corpus, new = write_tsv("pairs.tsv", PAIRS), write_tsv("new.tsv", NEW)
    figures = []
    for device, precision in ((GPU.type, "auto"), ("cpu", "fp32")):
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


def counts_by_step(name, **settings):
    """What the device did between each update of the base and the next."""
    seen = []

    def note(optimiser, *_):
        weights = optimiser.param_groups[0]["params"]
        if weights and not weights[0].is_cpu:
            seen.append(counts.copy())

    hook = register_optimizer_step_post_hook(note)
    try:
        run = train(name, "run", pairs=generated_pairs(120), **settings)
    finally:
        hook.remove()
    return run, [after - before for before, after in pairwise(seen)]


@pytest.mark.parametrize("name", ["one pass", "tuned"])
def test_a_tuning_step_is_one_replay_with_no_wait(name, as_cuda):
    settings = {"tuned": {"batch_tokens": 60}, "one pass": {}}[name]
    _, steps = counts_by_step(name, **settings)
    usual = [step for step in steps if step["replays"] == 1 and not step["waits"]]
    # The others start or end a pass, where paths are checked and results are fetched.
    assert len(steps) > 20 and len(usual) >= len(steps) - 4


@pytest.mark.parametrize("name", ["lstm", "one pass", "joined", "tuned"])
def test_scoring_waits_at_most_twice_a_batch(name, as_cuda):
    run = train(name, "run")
    run.score(NEW)  # so that its models are on the device
    with counting() as happened:
        run.score(new_pairs(12, seed=3), precision="auto")
    calls, roles = 2, 2  # real and mismatched pairs; each is one batch in each role
    assert 0 < happened["waits"] <= 2 * calls * roles


def waits(states):
    states.sum().item()
    return states


def mixes_devices(states):
    return states + torch.zeros(states.shape)


def loses_its_gradient(states):
    return states.detach() + 0 * states


@pytest.mark.parametrize(
    ("fault", "paths"),
    [(waits, ["graphs"]), (mixes_devices, ["tuned"]), (loses_its_gradient, ["graphs", "tuned"])],
)
def test_a_faulty_quick_path_gives_way_and_says_so(as_cuda, monkeypatch, fault, paths):
    expected = cross_entropies(train("one pass", "on_cpu", "cpu").estimate)
    plain = llama.Llama.states
    monkeypatch.setattr(llama.Llama, "states", lambda *given: fault(plain(*given)))
    estimate = train("one pass", "run").estimate
    (warning,) = (each for each in estimate.warnings if each.code == "slower_path")
    assert [path for path in ("graphs", "tuned") if f"The {path} path" in warning.message] == paths
    assert cross_entropies(estimate) == pytest.approx(expected, rel=0.005)


def test_the_stand_in_refuses_and_counts():
    values = torch.ones(3, device=GPU)
    with pytest.raises(RuntimeError, match="same device"):
        values + torch.ones(3)
    with pytest.raises(RuntimeError, match="generator"):
        torch.rand(3, device=GPU, generator=torch.Generator())
    with playing("mps"), pytest.raises(TypeError, match="float64"):
        values.double()
    with counting() as happened:
        values[values > 0].sum().item()
    assert happened == {"waits": 2, "launches": 4}
    with capturing(graph := Graph()):
        doubled = 2 * values
    values.fill_(4)
    graph.replay()
    assert doubled.tolist() == [8, 8, 8]
