"""The shuffled control trains only what the shuffle changes, and can still fail."""

import numpy as np
import pytest
from support import new_pairs, unrelated_pairs
from tiny_models import saved_model

import textmi
from textmi.training.loop import Trainer

PAIRS = new_pairs(120, seed=1)
QUICK = {"epochs": 1, "width": 8}


@pytest.fixture
def trained_roles(monkeypatch):
    """The roles of each training that is carried out."""
    roles, fit = [], Trainer.fit

    def recording(self, *arguments):
        trained = fit(self, *arguments)
        roles.append(sorted(trained.weights))
        return trained

    monkeypatch.setattr(Trainer, "fit", recording)
    return roles


@pytest.mark.parametrize("kind", ["lstm", "folds", "joined", "tuned"])
def test_it_keeps_the_real_marginal(trained_roles, kind):
    options = {"config": "lstm", "settings": QUICK, "folds": 2 if kind == "folds" else 1}
    if kind == "joined":
        base = saved_model("llama").removeprefix("hf:")
        options |= {"config": "default", "settings": QUICK | {"family": "joined", "base": base}}
    if kind == "tuned":
        options = {"config": saved_model("llama"), "epochs": 1}
    run = textmi.train(PAIRS, **options)
    trainings = len(trained_roles)
    control = textmi.sanity(run).shuffled
    assert trained_roles[trainings:] == [["conditional"]] * trainings
    assert control.h_x_bits == pytest.approx(run.estimate.h_x_bits, abs=1e-3)
    assert control.h_x_given_y_bits != run.estimate.h_x_given_y_bits


@pytest.mark.parametrize(
    ("pairs", "settings"), [(PAIRS, {"shared": True}), (PAIRS + PAIRS[:8] * 3, {})]
)
def test_it_trains_both_roles_where_the_shuffle_changes_both(trained_roles, pairs, settings):
    run = textmi.train(pairs, config="tiny", settings=QUICK | settings)
    textmi.sanity(run)
    assert trained_roles == [["conditional", "marginal"]] * 2


def test_it_passes_on_unrelated_pairs():
    checked = textmi.sanity(textmi.train(unrelated_pairs(1500), config="tiny", epochs=3))
    assert checked.verdict == "no_dependence"
    assert abs(checked.shuffled.mi_bits) < 0.5


def test_it_fails_where_any_source_at_all_gives_something_away():
    """Most training targets are unpaired text of another kind, which has an empty source."""
    letters = np.random.default_rng(0).choice(list("QWXZ"), (1000, 6))
    extra = [" ".join(row) for row in letters]
    run = textmi.train(unrelated_pairs(300), config="tiny", extra_targets=extra, epochs=3)
    checked = textmi.sanity(run)
    assert (checked.verdict, checked.passed) == ("inflated", False)
