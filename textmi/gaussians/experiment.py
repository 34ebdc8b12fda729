"""Training one estimator on fresh samples, and evaluating it on more of them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from textmi.gaussians import doe, lower_bounds
from textmi.progress import progress_bar

DIMENSIONS = 128
BATCH_SAMPLES = 128
EVALUATION_SAMPLES = 100_000
CLIP_NORM = 10.0
DIVERGED_BELOW_NATS = -10.0
"""A constant critic gives about zero."""
_KINDS: dict[str, type[lower_bounds.LowerBound | doe.GaussianDoe]] = {
    "dv": lower_bounds.DonskerVaradhan,
    "mine": lower_bounds.Mine,
    "nwj": lower_bounds.Nwj,
    "nwj-js": lower_bounds.NwjJensenShannon,
    "cpc": lower_bounds.Cpc,
    "cpc-nwj": lower_bounds.CpcNwj,
    "doe-gaussian": doe.GaussianDoe,
    "doe-logistic": doe.LogisticDoe,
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
