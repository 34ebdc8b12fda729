"""Bounds: the paper's theorems, and the contrastive (InfoNCE) one with PMI as its critic."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmi.data.groups import Rows
from textmi.data.profile import Profile
from textmi.errors import TextmiError
from textmi.estimate.interval import group_sizes
from textmi.estimate.scores import ScoredRows

BOUND_KEYS = ("h_x_bound95_bits", "h_x_given_y_bound95_bits", "bounds_vacuous")
UNIFORM_SHARE = 2.0**-10
"""Of footnote 2's back-off. It costs a well-modelled text 0.0014 bits."""


def theorem_1_1_limit_bits(samples: int) -> float | None:
    """With probability 0.96, no distribution-free 99% lower bound exceeds 2 ln N + 5 nats."""
    return (2 * math.log(samples) + 5) / math.log(2) if samples >= 50 else None


def bounded_loss(
    bits: NDArray[np.floating], max_sequence_bits: float
) -> tuple[NDArray[np.float64], float]:
    """The loss after mixing with the uniform model of all sequences within the limit; and F_max."""
    max_loss_bits = max_sequence_bits - math.log2(UNIFORM_SHARE)
    mixed = math.log2(1 - UNIFORM_SHARE) - bits.astype(np.float64)
    return -np.logaddexp2(mixed, -max_loss_bits, out=mixed), max_loss_bits


def theorem_5_1_interval_bits(
    bits: NDArray[np.floating], max_sequence_bits: float, samples: float, delta: float = 0.05
) -> tuple[float, float]:
    """Holds the true cross-entropy of the backed-off model with probability 1 - delta."""
    loss, max_loss_bits = bounded_loss(bits, max_sequence_bits)
    half = max_loss_bits * math.sqrt(math.log(2 / delta) / (2 * samples))
    return max(0.0, float(loss.mean()) - half), min(max_loss_bits, float(loss.mean()) + half)


def theorem_5_1(rows: ScoredRows, max_sequence_bits: float | None) -> dict[str, Any]:
    """For both roles, under the keys of `score --bounds`. A model with no length limit has none."""
    if not max_sequence_bits:
        return dict.fromkeys(BOUND_KEYS)
    rows = rows.counted
    samples = effective_samples(group_sizes(rows.profile.independent_hashes))
    alone, informed = (
        [*theorem_5_1_interval_bits(rows[role], max_sequence_bits, samples)]
        for role in ("h_x_bits", "h_x_given_y_bits")
    )
    return dict(zip(BOUND_KEYS, (alone, informed, alone[0] <= informed[1]), strict=True))


def effective_samples(group_sizes: NDArray[np.intp]) -> float:
    """Hoeffding's N for a mean over independent groups of these sizes."""
    return float(group_sizes.sum()) ** 2 / float(group_sizes @ group_sizes)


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


def contrastive_blocks(profile: Profile, allowed: Rows) -> NDArray[np.intp]:
    """Draws (blocks, N) of the allowed rows, with at most one from each of the user's groups.

    Repeated texts stay in. Without them a block is easier than the corpus, and bounds nothing.
    """
    rows = np.random.default_rng(0).permutation(np.flatnonzero(allowed))
    if profile.has_groups:
        groups = profile.group_hashes[rows]
        drawn = groups == profile.pair_hashes[rows]  # rows with no group
        drawn[np.unique(groups, return_index=True)[1]] = True
        rows = rows[drawn]
    size = min(BLOCK_PAIRS, len(rows))
    if size < 2:
        raise TextmiError("The contrastive bound needs two independent pairs. Give more pairs.")
    return rows[: size * min(MAX_BLOCKS, len(rows) // size)].reshape(-1, size)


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
