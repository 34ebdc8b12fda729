"""The contrastive (InfoNCE) lower bound with PMI as its critic, and a test of independence."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from textmi.data.corpus import subset
from textmi.errors import TextmiError
from textmi.estimate.scores import PairScores
from textmi.io.rows import Reader
from textmi.progress import progress_bar
from textmi.scorer import Example, Pair, Scorer

BLOCK_PAIRS = 32
MAX_BLOCKS = 8
PERMUTATIONS = 9999


@dataclass(frozen=True)
class Contrastive:
    bound_bits: float
    """In expectation a true lower bound on the mutual information."""
    ceiling_bits: float
    """log2 of the block size, which the bound cannot exceed."""
    p_value: float
    """Of "sources and targets are independent", by permutation."""
    pairs: int


def contrastive_bound(scorer: Scorer, corpus: Reader, scores: PairScores) -> Contrastive:
    """On a fixed random sample of the rows, with at most one from each of the user's groups.

    Repeated texts stay in. Without them a block is easier than the corpus, and bounds nothing.
    """
    rows = np.random.default_rng(0).permutation(np.flatnonzero(scores.scored))
    facts = scores.survey
    if facts.has_groups:
        groups = facts.group_hashes[rows]
        drawn = groups == facts.pair_hashes[rows]  # rows with no group
        drawn[np.unique(groups, return_index=True)[1]] = True
        rows = rows[drawn]
    size = min(BLOCK_PAIRS, len(rows))
    if size < 2:
        raise TextmiError("The contrastive bound needs two independent pairs. Give more pairs.")
    rows = rows[: size * min(MAX_BLOCKS, len(rows) // size)]
    chosen = np.zeros(len(scores.scored), bool)
    chosen[rows] = True
    pair_at = {
        row: pair[:2] for row, pair in zip(np.sort(rows), subset(corpus, chosen), strict=True)
    }
    blocks = progress_bar("contrastive bound", "blocks", rows.reshape(-1, size))
    return from_critic(np.stack([_critic(scorer, [pair_at[r] for r in block]) for block in blocks]))


def _critic(scorer: Scorer, pairs: list[Pair]) -> NDArray[np.float64]:
    """[i, j]: the PMI of source i with target j. A pair too long to score counts as zero."""
    crossed = scorer.token_bits(
        [Example(source, target) for source, _ in pairs for _, target in pairs]
    )
    return np.reshape([bits.pmi_bits if bits else 0.0 for bits in crossed], (len(pairs), -1))


def from_critic(critic_bits: NDArray[np.float64]) -> Contrastive:
    """`critic_bits` is (blocks, N, N), with the true pairs on each diagonal."""
    blocks, size, _ = critic_bits.shape
    log_choice = critic_bits - np.logaddexp2.reduce(critic_bits, axis=2, keepdims=True)
    block, row = np.arange(blocks)[:, None], np.arange(size)
    observed = log_choice[block, row, row].mean()
    orders = np.random.default_rng(0).permuted(np.tile(row, (PERMUTATIONS, blocks, 1)), axis=2)
    as_good = np.count_nonzero(log_choice[block, row, orders].mean((1, 2)) >= observed - 1e-9)
    return Contrastive(
        bound_bits=math.log2(size) + float(observed),
        ceiling_bits=math.log2(size),
        p_value=(1 + int(as_good)) / (1 + PERMUTATIONS),
        pairs=blocks * size,
    )
