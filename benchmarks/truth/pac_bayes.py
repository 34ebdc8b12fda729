"""Appendix C's PAC-Bayes bound, from the distance that a run's weights have travelled.

It bounds the loss of noisy copies of the weights, not the cross-entropy that the run reports.
The noisy training loss is a Monte Carlo mean, and the tokeniser is taken as given.
Copying is left out.
"""

import copy
import math
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.common import parser_for, show
from textmi.estimate.bounds import bounded_loss
from textmi.models.lstm.family import LSTM
from textmi.models.lstm.reference import LSTMConfig
from textmi.models.seq2seq.network import Seq2Seq
from textmi.models.seq2seq.role import Item, Role
from textmi.runs.stored import StoredRun
from textmi.scorer import CONDITIONAL, MARGINAL
from textmi.training.token_store import TokenisedSplit, write_tokens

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


def noisy(network: Seq2Seq, sigma: float) -> Seq2Seq:
    shaken = copy.deepcopy(network)
    for weight in shaken.parameters():
        weight.add_(torch.randn_like(weight), alpha=sigma)
    return shaken


def bounds(run: StoredRun, scratch: Path) -> Iterator[dict[str, Any]]:
    if not isinstance(config := run.config, LSTMConfig):
        raise SystemExit(f"This bound is computed for the LSTM, and not for a {config.family}.")
    if run.manifest.given:
        raise SystemExit("This bound is computed for runs with no third text.")
    scorer = LSTM.load(run.folder, config, run.device)
    tokeniser, limit_bits = scorer.tokeniser, scorer.info.max_sequence_bits or math.inf
    write_tokens(scratch, [run.split("train")], partial(tokeniser.encode_within, config.max_tokens))
    train, rng = TokenisedSplit(scratch), np.random.default_rng(0)
    rows = np.arange(len(train))
    uniform_bits = float(train.target_lengths.mean() + 1) * math.log2(tokeniser.target_size)
    torch.manual_seed(0)
    for role, network in (
        (MARGINAL, scorer.marginal.network),
        (CONDITIONAL, scorer.conditional.network),
    ):
        # The prior may not depend on the data, so it is the weights before `unigram_start`.
        reads = config.shared or role == CONDITIONAL
        prior = LSTM.network(config, tokeniser.target_size, tokeniser.total_size, reads)
        first, last = (
            torch.nn.utils.parameters_to_vector(n.parameters()) for n in (prior, network)
        )
        distance = torch.dist(first, last).item()
        for sigma in SIGMAS:
            samples = (train.ids(rng.choice(rows, PAIRS_A_DRAW)) for _ in range(DRAWS))
            bits = [
                by_token.sum()
                for sources, targets in samples
                for by_token in Role(noisy(network, sigma), role == CONDITIONAL).bits(
                    list(map(Item, targets, sources))
                )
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
    with tempfile.TemporaryDirectory() as folder:
        found = bounds(StoredRun(arguments.run, torch.device("cpu")), Path(folder, "tokens"))
        show(list(found), arguments.json)
