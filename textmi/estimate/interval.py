"""The uncertainty of a mean over pairs that come in groups, and in copies."""

import math
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]


class Mean(NamedTuple):
    value: float
    variance: float
    degrees_of_freedom: float
    """Zero where there is a single group, and so no measure of spread."""

    @property
    def ci95(self) -> tuple[float, float] | None:
        if not self.degrees_of_freedom:
            return None
        quantile = float(scipy.special.stdtrit(self.degrees_of_freedom, 0.975))
        half = quantile * math.sqrt(self.variance)
        return self.value - half, self.value + half

    @property
    def p_value(self) -> float | None:
        """Two-sided, against a true mean of zero."""
        if not self.degrees_of_freedom:
            return None
        if self.variance == 0:
            return float(self.value == 0)
        standard_errors = abs(self.value) / self.variance**0.5
        return float(2 * scipy.special.stdtr(self.degrees_of_freedom, -standard_errors))

    def minus(self, other: "Mean") -> "Mean":
        """Welch's difference of two independent means."""
        variance = self.variance + other.variance
        freedom = min(self.degrees_of_freedom, other.degrees_of_freedom)
        if freedom and variance:
            parts = (mean.variance**2 / mean.degrees_of_freedom for mean in (self, other))
            freedom = variance**2 / sum(parts)
        return Mean(self.value - other.value, variance, freedom)

    def across_seeds(self, values: NDArray[np.float64]) -> "Mean":
        """Also allowing for the spread of `values`, which are this mean under each seed."""
        if len(values) < 2:
            return self
        return self.minus(Mean(0.0, float(values.var(ddof=1)) / len(values), len(values) - 1))


def group_sizes(keys: Hashes) -> NDArray[np.intp]:
    return np.diff(_group_starts(np.sort(keys)), append=len(keys))


def grouped_mean(values: NDArray[np.float64], groups: Hashes, copies: Hashes) -> Mean:
    """The mean, with the jackknife's variance over leaving out one whole group at a time.

    Copies of a pair in different groups are a second grouping, joined to the first as by
    Cameron, Gelbach and Miller (2011): merging the groups that share a copy could leave just one.
    """
    variance, count = _jackknife(values, groups)
    if not np.array_equal(groups, copies):
        by_copy, _ = _jackknife(values, copies)
        by_both, _ = _jackknife(values, groups * np.uint64(3) + copies)
        variance += max(0.0, by_copy - by_both)
    return Mean(float(values.mean()), variance, count - 1)


def _group_starts(sorted_keys: Hashes) -> NDArray[np.intp]:
    return np.flatnonzero(np.append(True, sorted_keys[1:] != sorted_keys[:-1]))


def _jackknife(values: NDArray[np.float64], keys: Hashes) -> tuple[float, int]:
    order = keys.argsort()
    starts = _group_starts(keys[order])
    count = len(starts)
    if count < 2:
        return 0.0, count
    shifts = np.add.reduceat(values[order], starts)
    del order
    sizes = np.diff(starts, append=len(values))
    shifts -= sizes * values.mean()
    shifts /= len(values) - sizes  # now each group's pull on the mean
    return float(shifts @ shifts) * (count - 1) / count, count
