import math
from pathlib import Path

import pytest
import torch

from textmi.synthetic import ESTIMATORS, lower_bounds
from textmi.synthetic import gaussians as experiment


@pytest.fixture
def short_evaluation(monkeypatch):
    monkeypatch.setattr(experiment, "EVALUATION_SAMPLES", 500)


def test_the_truths_are_the_papers():
    truths = [experiment.true_nats(rho) for rho in (0.25, 0.5, 0.9)]
    assert truths == pytest.approx([4.13, 18.41, 106.29], abs=0.005)


def test_doe_is_within_two_percent(cli):
    (row,) = cli("gaussian", "--rho", 0.7, "--estimators", "doe-gaussian", "--json").json["rows"]
    assert row["nats"]["doe-gaussian"] == pytest.approx(-64 * math.log(1 - 0.49), rel=0.02)


@pytest.mark.parametrize(
    ("kind", "offset"),
    [("DonskerVaradhan", 3), ("Nwj", 1), ("NwjJensenShannon", 0), ("Cpc", 3), ("CpcNwj", 0)],
)
def test_each_bound_is_tight_with_its_best_critic_when_the_information_is_small(kind, offset):
    torch.manual_seed(0)
    rho, bound, terms = 0.5, getattr(lower_bounds, kind)(1), []
    for _ in range(300):
        x = torch.randn(128)
        y = rho * x + (1 - rho**2) ** 0.5 * torch.randn(128)
        given_x = torch.distributions.Normal(rho * x[:, None], (1 - rho**2) ** 0.5)
        pmi = given_x.log_prob(y) - torch.distributions.Normal(0, 1).log_prob(y)
        terms.append(bound.terms(pmi + offset))
    assert bound.pooled(torch.stack(terms)) == pytest.approx(-math.log(0.75) / 2, abs=0.01)


def test_cpc_cannot_pass_ln_n():
    bound = lower_bounds.Cpc(1)
    assert bound.pooled(bound.terms(1000 * torch.eye(128))[None]) == pytest.approx(4.852, abs=1e-3)


def test_every_estimator_learns_most_of_a_small_truth_and_is_plotted(cli, monkeypatch):
    for name, value in {"DIMENSIONS": 2, "BATCH_SAMPLES": 32, "EVALUATION_SAMPLES": 8000}.items():
        monkeypatch.setattr(experiment, name, value)
    result = cli("gaussian", "--rho", 0.8, "--steps", 700, "--plot", "figure.png", "--json").json
    nats, truth = result["rows"][0]["nats"], -math.log(1 - 0.64)
    assert tuple(nats) == ESTIMATORS
    assert [name for name in nats if not 0.7 * truth < nats[name] < 1.1 * truth] == [], nats
    assert Path("figure.png").read_bytes().startswith(b"\x89PNG")


def test_divergence_is_shown(cli, short_evaluation, monkeypatch):
    monkeypatch.setattr(lower_bounds.LowerBound, "learning_rate", lambda *_: 1e4)
    command = ("gaussian", "--rho", 0.5, "--steps", 5, "--estimators", "nwj")
    assert cli(*command, "--json").json["rows"][0]["nats"] == {"nwj": None}
    assert "diverged" in cli(*command).out
