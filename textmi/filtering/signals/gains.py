"""Summaries of what each token of a text gained from its partner."""

import numpy as np
from numpy.typing import NDArray

Signals = dict[str, NDArray[np.float64]]
"""By name, one value a pair."""
STRETCH_SHARE = 1 / 3
SUMMARIES = ("total", "mean", "worst_stretch")


def summarise_gains(gains: NDArray[np.floating]) -> tuple[float, float, float]:
    """Half a translation has a fair total, and still a stretch that nothing explains."""
    sums = np.concatenate([[0.0], np.cumsum(gains, dtype=float)])
    width = max(1, round(STRETCH_SHARE * len(gains)))
    return sums[-1], sums[-1] / len(gains), (sums[width:] - sums[:-width]).min() / width


def named(prefix: str, names: tuple[str, ...], rows: object) -> Signals:
    """From one tuple of values a pair."""
    columns = np.array(rows, float).reshape(-1, len(names)).T
    return {f"{prefix}.{name}": column for name, column in zip(names, columns, strict=True)}
