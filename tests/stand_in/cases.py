"""Every family and command on the stand-in GPU, beside the CPU. `test_stand_in.py` runs these."""

from itertools import pairwise

import pytest
import torch
from gpu_recipes import (
    FAULTS,
    NEW,
    RECIPES,
    check_commands,
    check_family,
    check_fault,
    cross_entropies,
    provenance,
    train,
)
from stand_in_gpu import GPU, Graph, capturing, counting, counts, playing
from support import codes, generated_pairs, new_pairs
from torch.optim.optimizer import register_optimizer_step_post_hook

from textmi.models.pretrained import llama

pytestmark = pytest.mark.usefixtures("few_folds")


@pytest.fixture
def as_cuda():
    with playing("cuda"):
        yield


@pytest.mark.parametrize("name", RECIPES)
def test_each_family_gives_the_cpus_figures(name, as_cuda):
    check_family(name, "stand-in")


@pytest.mark.parametrize("name", ["transformer", "one pass", "joined"])
def test_apples_gpu_is_chosen_and_gives_the_cpus_figures(name):
    with playing("mps"):
        run = train(name, "run")
    assert provenance(run)["device"] == GPU.type
    assert "slower_path" not in codes(run.estimate)
    expected = cross_entropies(train(name, "on_cpu", "cpu").estimate)
    assert cross_entropies(run.estimate) == pytest.approx(expected, rel=0.005)


def test_each_command_runs_in_bf16_with_the_cpus_figures(cli, as_cuda, monkeypatch):
    check_commands(cli, monkeypatch, GPU.type)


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


@pytest.mark.parametrize(("fault", "paths"), FAULTS)
def test_a_faulty_quick_path_gives_way_and_says_so(as_cuda, monkeypatch, fault, paths):
    check_fault(monkeypatch, fault, paths)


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


def test_the_host_takes_few_threads_beside_a_gpu_and_gives_the_rest_back(as_cuda, monkeypatch):
    seen, plain = set(), llama.Llama._run

    def noting(*given, **named):
        seen.add(torch.get_num_threads())
        return plain(*given, **named)

    monkeypatch.setattr(llama.Llama, "_run", noting)
    torch.set_num_threads(3)
    try:
        train("tuned", "run").score(new_pairs(5, seed=3))
        assert (seen, torch.get_num_threads()) == ({2}, 3)
    finally:
        torch.set_num_threads(1)
