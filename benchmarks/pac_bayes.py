"""Appendix C's PAC-Bayes bound, from the distance that a run's weights have travelled.

It bounds the loss of noisy copies of the weights, not the cross-entropy that the run reports.
The noisy training loss is a Monte Carlo mean, and the tokeniser is taken as given.
"""

import copy
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import parser_for, show

from textmi.estimate.bounds import bounded_loss
from textmi.model.reference import Network
from textmi.model.scorer import sequence_bits
from textmi.runs.manifest import split_path
from textmi.runs.opening import open_scorer
from textmi.tokens.store import StoredSplit
from textmi.training.learner import CONDITIONAL, MARGINAL, new_network

SIGMAS = (0.01, 0.03, 0.1, 0.3, 1.0)
DELTA = 0.05 / len(SIGMAS)  # so that the best of them holds with 95% confidence
DRAWS, PAIRS_A_DRAW = 4, 250


def bound_bits(
    noisy_bits: float,
    max_loss_bits: float,
    samples: int,
    distance: float,
    sigma: float,
    delta: float,
) -> float:
    complexity = distance**2 / (2 * sigma**2) + math.log(1 / delta)
    return 10 / 9 * (noisy_bits + 5 * max_loss_bits / samples * complexity)


def noisy(network: Network, sigma: float) -> Network:
    shaken = copy.deepcopy(network)
    for weight in shaken.parameters():
        weight.add_(torch.randn_like(weight), alpha=sigma)
    return shaken


def bounds(run: Path) -> Iterator[dict[str, Any]]:
    scorer, train = open_scorer(run, torch.device("cpu")), StoredSplit(split_path(run, "train"))
    rows, rng = np.flatnonzero(train.skip_codes == 0), np.random.default_rng(0)
    tokeniser, limit_bits = scorer.tokeniser, scorer.background.max_sequence_bits or math.inf
    uniform_bits = float(train.target_lengths[rows].mean() + 1) * math.log2(tokeniser.target_size)
    torch.manual_seed(0)
    for role, network in ((MARGINAL, scorer.marginal), (CONDITIONAL, scorer.conditional)):
        # The prior may not depend on the data, so it is the weights before `unigram_start`.
        reads = CONDITIONAL if network.config.shared else role
        prior = new_network(network.config, tokeniser.target_size, tokeniser.total_size, reads)
        first, last = (
            torch.nn.utils.parameters_to_vector(n.parameters()) for n in (prior, network)
        )
        distance = torch.dist(first, last).item()
        for sigma in SIGMAS:
            samples = (train.ids(rng.choice(rows, PAIRS_A_DRAW)) for _ in range(DRAWS))
            bits = [
                by_token.sum()
                for texts in samples
                for by_token in sequence_bits(noisy(network, sigma), *texts, role == CONDITIONAL)
            ]
            losses, max_loss_bits = bounded_loss(np.array(bits), limit_bits)
            bound = bound_bits(losses.mean(), max_loss_bits, len(rows), distance, sigma, DELTA)
            yield {
                "role": role,
                "distance": distance,
                "sigma": sigma,
                "noisy_train_bits": float(losses.mean()),
                "bound_bits": float(bound),
                "vacuous": bool(bound >= uniform_bits),  # no better than guessing each token
            }


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("run", type=Path, metavar="RUN")
    arguments = parser.parse_args()
    show(list(bounds(arguments.run)), arguments.json)
