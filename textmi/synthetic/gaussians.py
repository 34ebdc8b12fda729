"""The paper's Table 1: estimators on Gaussians whose mutual information is known."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from textmi.progress import progress_bar
from textmi.synthetic import lower_bounds

HIDDEN_UNITS = 128
NETWORK_SCALE = 0.1
"""Slows the tanh network, so that it takes up only what the linear map cannot fit."""


class GaussianDoe(nn.Module):
    """q(X|Y)'s location is a linear map of y plus a tanh network with one hidden layer."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.location = nn.Parameter(torch.zeros(dimensions))
        self.log_scales = nn.Parameter(torch.zeros(2, 1, dimensions))
        self.linear = nn.Linear(dimensions, dimensions)
        self.hidden = nn.Linear(dimensions, HIDDEN_UNITS)
        self.output = nn.Linear(HIDDEN_UNITS, dimensions, bias=False)
        for weight in (*self.linear.parameters(), self.output.weight):
            nn.init.zeros_(weight)

    def learning_rate(self, step: int) -> float:
        """Falls as 1 / step, which weighs all samples about alike."""
        return 0.13 / (1 + step / 50)

    def standard_nats(self, z: Tensor) -> Tensor:
        return (z.square() + math.log(2 * math.pi)) / 2

    def forward(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The loss to minimise, and the batch's two cross-entropies."""
        bent = self.output(torch.tanh(self.hidden(y) * NETWORK_SCALE)) * NETWORK_SCALE
        given_y = (self.linear(y) + bent) * NETWORK_SCALE
        errors = torch.stack([x - self.location * NETWORK_SCALE, x - given_y])
        nats = self.standard_nats(errors * (-self.log_scales).exp()) + self.log_scales
        cross_entropies = nats.sum(2).mean(1)
        return cross_entropies.sum(), cross_entropies.detach()

    def pooled(self, terms: Tensor) -> Tensor:
        return (terms[:, 0] - terms[:, 1]).mean()


class LogisticDoe(GaussianDoe):
    """The wrong family on purpose: both cross-entropies are too high, and the errors cancel."""

    def standard_nats(self, z: Tensor) -> Tensor:
        return z + 2 * softplus(-z)


DIMENSIONS = 128
BATCH_SAMPLES = 128
EVALUATION_SAMPLES = 100_000
CLIP_NORM = 10.0
DIVERGED_BELOW_NATS = -10.0
"""A constant critic gives about zero."""
_KINDS: dict[str, type[lower_bounds.LowerBound | GaussianDoe]] = {
    "dv": lower_bounds.DonskerVaradhan,
    "mine": lower_bounds.Mine,
    "nwj": lower_bounds.Nwj,
    "nwj-js": lower_bounds.NwjJensenShannon,
    "cpc": lower_bounds.Cpc,
    "cpc-nwj": lower_bounds.CpcNwj,
    "doe-gaussian": GaussianDoe,
    "doe-logistic": LogisticDoe,
}


class Outcome(NamedTuple):
    nats: float | None
    """None if the estimator diverged."""
    training_nats: list[float]
    """The estimate on each training batch, before the step that learns from it."""


def true_nats(rho: float) -> float:
    return -DIMENSIONS / 2 * math.log1p(-(rho**2))


def sample(rho: float) -> tuple[Tensor, Tensor]:
    x, noise = torch.randn(2, BATCH_SAMPLES, DIMENSIONS)
    return x, rho * x + math.sqrt(1 - rho**2) * noise


def run_estimator(name: str, rho: float, steps: int, seed: int) -> Outcome:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        estimator = _KINDS[name](DIMENSIONS)
        optimiser = torch.optim.Adam(estimator.parameters(), betas=(0.9, 0.99))
        curve: list[float] = []
        for step in progress_bar(f"{name}, rho {rho:g}", "steps", range(steps)):
            loss, terms = estimator(*sample(rho))
            if not loss.isfinite():
                return Outcome(None, curve)
            curve.append(float(estimator.pooled(terms[None])))
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(estimator.parameters(), CLIP_NORM)
            optimiser.param_groups[0]["lr"] = estimator.learning_rate(step) * (1 - step / steps)
            optimiser.step()
        with torch.no_grad():
            batches = math.ceil(EVALUATION_SAMPLES / BATCH_SAMPLES)
            fresh = torch.stack([estimator(*sample(rho))[1] for _ in range(batches)])
    nats = float(estimator.pooled(fresh.double()))
    return Outcome(nats if DIVERGED_BELOW_NATS < nats < math.inf else None, curve)
