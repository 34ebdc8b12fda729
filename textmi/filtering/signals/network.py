"""Signals from the two roles' bits for each token of the target."""

from collections.abc import Sequence

import numpy as np

from textmi.filtering.signals.gains import Signals, named, summarise_gains
from textmi.scorer import Pair, TokenBits

_NAMES = ("pmi", "per_character", "worst_stretch", "end_gain", "end_cost", "explained_share")


def network_signals(pairs: Sequence[Pair], all_bits: Sequence[TokenBits]) -> Signals:
    rows = []
    for (_, target), bits in zip(pairs, all_bits, strict=True):
        gains = np.subtract(bits.marginal, bits.conditional, dtype=float)
        pmi, _, worst = summarise_gains(gains)
        share = pmi / max(1.0, float(bits.marginal.sum()))
        rows.append((pmi, pmi / len(target), worst, gains[-1], -bits.conditional[-1], share))
    return named("network", _NAMES, rows)
