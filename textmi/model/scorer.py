"""The trained pair of networks, behind the seam."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from textmi.devices import out_of_memory_means
from textmi.model.batch import Batch, batches_by_length
from textmi.model.reference import Network
from textmi.model.tuned import TunedPath
from textmi.seam import Background, Pair, TokenBits
from textmi.tokens.tokeniser import Tokeniser
from textmi.tokens.vocabulary import UNKNOWN_ID

SCORING_BATCH_TOKENS = 3000
SCORING_BATCH_PAIRS = 256


def scoring_batches(
    source_lengths: NDArray[np.integer], target_lengths: NDArray[np.integer]
) -> list[NDArray[np.intp]]:
    return batches_by_length(
        source_lengths,
        target_lengths,
        max_tokens=SCORING_BATCH_TOKENS,
        max_pairs=SCORING_BATCH_PAIRS,
    )


@torch.no_grad()
def batch_bits(network: Network, batch: Batch, conditional: bool) -> NDArray[np.float64]:
    """(T, B), in full precision on any device. Off the CPU, the plain model scores by default."""
    device = network.embedding.device
    with out_of_memory_means("Score with --device cpu, or train with a lower max_tokens or width."):
        if device.type == "cpu" or network.config.gpu_tuned:
            nats = TunedPath(network).nats(batch.to(device), conditional)
        else:
            nats = network(batch.to(device), conditional)
    return nats.cpu().double().numpy() / math.log(2)


def sequence_bits(
    network: Network, sources: Sequence[list[int]], targets: Sequence[list[int]], conditional: bool
) -> list[NDArray[np.float64]]:
    """Each target's bits by token, its end included."""
    lengths = (np.array([len(ids) for ids in side], int) for side in (sources, targets))
    bits = {}
    for rows in scoring_batches(*lengths):
        batch = Batch.of([sources[row] for row in rows], [targets[row] for row in rows])
        for row, column in zip(rows, batch_bits(network, batch, conditional).T, strict=True):
            bits[row] = column[: len(targets[row]) + 1]
    return [bits[row] for row in range(len(targets))]


@dataclass(frozen=True)
class LSTMScorer:
    tokeniser: Tokeniser
    marginal: Network
    conditional: Network
    background: Background

    def token_bits(self, pairs: Sequence[Pair]) -> list[TokenBits | None]:
        sources = self.tokeniser.encode_sources([source for source, _ in pairs])
        targets = self.tokeniser.target.encode([target for _, target in pairs])
        limit = self.conditional.config.max_tokens
        rows = [r for r in range(len(pairs)) if max(len(sources[r]), len(targets[r])) <= limit]
        conditional = sequence_bits(
            self.conditional, [sources[r] for r in rows], [targets[r] for r in rows], True
        )
        # q(X) is given no sources, and scores each distinct target once.
        distinct = {pairs[row][1]: targets[row] for row in rows}
        costs = sequence_bits(self.marginal, [[]] * len(distinct), list(distinct.values()), False)
        marginal = dict(zip(distinct, costs, strict=True))
        results: list[TokenBits | None] = [None] * len(pairs)
        for row, given_source in zip(rows, conditional, strict=True):
            text, ids = pairs[row][1], targets[row]
            ends = np.append(self.tokeniser.target.ends(text, ids), len(text))
            results[row] = TokenBits(marginal[text], given_source, ends, ids.count(UNKNOWN_ID))
        return results
