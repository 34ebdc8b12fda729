"""The paper's theorems, for the sample at hand."""

import math

import numpy as np
from numpy.typing import NDArray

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


def effective_samples(group_sizes: NDArray[np.intp]) -> float:
    """Hoeffding's N for a mean over independent groups of these sizes."""
    return float(group_sizes.sum()) ** 2 / float(group_sizes @ group_sizes)
