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

from textmi.errors import Interrupted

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
