import json
import os
import signal
from collections import Counter
from typing import NamedTuple

import huggingface_hub.constants
import pytest
import torch
from hypothesis import settings
from support import FAMILY, SHARED_DATA, SMALL, generated_pairs, new_pairs
from torch.optim.optimizer import register_optimizer_step_post_hook

import textmi
from textmi.cli import main

# Two test processes share two cores.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
if not os.environ.get("TEXTMI_NEEDS_CUDA"):  # most tests expect a CPU's exact figures
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ["HF_HUB_OFFLINE"] = "1"  # no test downloads a model
huggingface_hub.constants.HF_HUB_OFFLINE = True
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.register_profile("fuzz", deadline=None, max_examples=5000, database=None)
settings.load_profile("seeded")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status in (0, 1), self.err
        return json.loads(self.out)

    @property
    def codes(self):
        return {warning["code"] for warning in self.json["warnings"]}

    def refused(self, *phrases):
        assert (self.status, self.out) == (2, "")
        for phrase in phrases:
            assert str(phrase) in self.err
        return True


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A run that has learned `FAMILY`. Tests that change it take a copy."""
    return textmi.train(
        generated_pairs(4000),
        valid=generated_pairs(200, seed=1),
        test=new_pairs(400, seed=2),
        config="tiny",
        settings=SMALL,
        out=tmp_path_factory.mktemp("runs") / "trained",
    )


@pytest.fixture(scope="session")
def true_bits():
    return FAMILY.mi_bits


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the development corpora are not in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def few_folds(monkeypatch):
    """A one-pass training then counts in a third of the time."""
    monkeypatch.setattr("textmi.models.one_pass.schedule.FOLDS", 3)


@pytest.fixture
def signal_at():
    """Has the process signal itself, once, when an optimiser has taken that many steps."""
    hooks = []

    def arrange(step, number=signal.SIGINT):
        steps = Counter()

        def count(optimiser, *_):
            if max(steps.values(), default=0) < step:
                steps[optimiser] += 1
                if steps[optimiser] == step:
                    signal.raise_signal(number)

        hooks.append(register_optimizer_step_post_hook(count))

    yield arrange
    for hook in hooks:
        hook.remove()
