"""What only a real GPU can show. `stand_in/` has the same families and faults on a stand-in."""

import pytest
import torch
from gpu_recipes import (
    FAULTS,
    RECIPES,
    check_commands,
    check_family,
    check_fault,
    cross_entropies,
    train,
)
from support import generated_pairs
from tiny_models import saved_model

from textmi.errors import Interrupted
from textmi.filter.encoder import Encoder
from textmi.training import loop

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device"),
    pytest.mark.usefixtures("few_folds"),
]


@pytest.mark.parametrize("name", RECIPES)
def test_each_family_gives_the_cpus_figures(name):
    check_family(name, torch.cuda.get_device_name())


def test_each_command_runs_in_bf16_with_the_cpus_figures(cli, monkeypatch):
    check_commands(cli, monkeypatch, "cuda")


@pytest.mark.parametrize(("fault", "paths"), FAULTS)
def test_a_faulty_quick_path_gives_way_and_leaves_the_gpu_usable(monkeypatch, fault, paths):
    with monkeypatch.context() as patch:
        check_fault(patch, fault, paths)
    assert 0 < torch.rand(100, device="cuda").mean() < 1
    assert "slower_path" not in str(train("lstm", "later", dropout=0.1).estimate.warnings)


@pytest.mark.parametrize("name", ["lstm", "paper", "transformer", "one pass"])
def test_a_resumed_training_ends_as_an_unbroken_one(name, signal_at):
    given = {"pairs": generated_pairs(200)}
    if name != "one pass":
        given |= {"epochs": 3, "batch_pairs": 10, "dropout": 0.1}
    expected = cross_entropies(train(name, "whole", **given).estimate)
    signal_at(10)
    with pytest.raises(Interrupted):
        train(name, "run", **given)
    resumed = train(name, "run", resume=True, **given)
    assert cross_entropies(resumed.estimate) == pytest.approx(expected, rel=0.002)


@pytest.mark.parametrize("name", ["lstm", "paper", "transformer"])
def test_roles_on_two_streams_learn_as_they_do_in_turn(name, monkeypatch):
    given = {"pairs": generated_pairs(400), "width": 128, "batch_pairs": 10, "dropout": 0.1}
    overlapped = cross_entropies(train(name, "overlapped", **given).estimate)
    monkeypatch.setattr(loop, "Overlapped", lambda jobs: map)
    in_turn = cross_entropies(train(name, "in_turn", **given).estimate)
    assert overlapped == pytest.approx(in_turn, rel=0.005)


def test_the_encoder_finds_the_cpus_likeness():
    saved_model("bert")
    on_gpu, on_cpu = (
        Encoder.load("bert", torch.device(name)).features(generated_pairs(40))
        for name in ("cuda", "cpu")
    )
    for name, expected in on_cpu.items():
        assert on_gpu[name] == pytest.approx(expected, abs=1e-4)
