"""Fitting the share of a corpus's pairs that are unrelated.

A noisy corpus is the mixture (1 - e) q(x|y) + e q(x), with e that share.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy  # its parts load at their first use, which keeps 35 MB out of the peak of scoring
from numpy.typing import NDArray

from textmi.scorer import ScorerInfo

Bits = NDArray[np.float64]
_NEARLY_ZERO = 1e-9
SURE_CHANCE, MAX_UNSURE_SHARE = 0.95, 0.1
NO_BITS = np.empty(0)


class Unrelated(NamedTuple):
    share: float
    mixture_mi_bits: float
    ceiling: float | None = None
    """Where the model is too weak for the fit to be trusted: the most that the share can be."""


def even_odds_bits(share: float) -> float:
    """The PMI at which a pair is as likely to be unrelated as not."""
    share = min(max(share, _NEARLY_ZERO), 1 - _NEARLY_ZERO)
    return math.log2(share / (1 - share))


def chance_related(pmi_bits: Bits, share: float) -> Bits:
    return scipy.special.expit((pmi_bits - even_odds_bits(share)) * math.log(2))


def fit_mixture(pmi_bits: Bits) -> Unrelated:
    """By maximum likelihood: the share at which the pairs' own chances average to it."""

    def excess(share: float) -> float:
        return 1 - float(chance_related(pmi_bits, share).mean()) - share

    if excess(_NEARLY_ZERO) <= 0:
        return Unrelated(0.0, float(pmi_bits.mean()))
    if excess(1 - _NEARLY_ZERO) >= 0:
        return Unrelated(1.0, 0.0)
    share = float(scipy.optimize.brentq(excess, _NEARLY_ZERO, 1 - _NEARLY_ZERO, xtol=1e-10))
    mixed = np.logaddexp2(pmi_bits + math.log2(1 - share), math.log2(share))
    return Unrelated(share, float(mixed.mean()))


def find_unrelated(pmi_bits: Bits, info: ScorerInfo, mismatched_bits: Bits = NO_BITS) -> Unrelated:
    """Gives the fit where it can be trusted, and else caps it by what mismatched pairs score."""
    fit = fit_mixture(pmi_bits)
    if len(pmi_bits) > 1 and _can_trust(fit, pmi_bits, info):
        return fit
    # Half of the unrelated pairs lie under the mismatched ones' median, however weak the model.
    median_bits = np.median(mismatched_bits) if len(mismatched_bits) else math.inf
    ceiling = min(1.0, 2 * float(np.mean(pmi_bits <= median_bits)))
    return Unrelated(min(fit.share, ceiling), fit.mixture_mi_bits, ceiling)


def needs_mismatched(pmi_bits: Bits, info: ScorerInfo) -> bool:
    """Says whether `find_unrelated` would read the scores of mismatched pairs."""
    return len(pmi_bits) > 0 and not _can_trust(fit_mixture(pmi_bits), pmi_bits, info)


def is_always_unsure(info: ScorerInfo) -> bool:
    """Says whether that scorer's fit is doubted whatever the pairs."""
    # A wrong source often has the right label. A model of few pairs is often sure, and wrong.
    return bool(info.labels) or any(notice.code == "small_sample" for notice in info.notices)


def _can_trust(fit: Unrelated, pmi_bits: Bits, info: ScorerInfo) -> bool:
    """Nearly every pair must be clearly related or clearly not, or hard pairs pass for noise."""
    if is_always_unsure(info):
        return False
    is_unsure = abs(chance_related(pmi_bits, fit.share) - 0.5) < SURE_CHANCE - 0.5
    return fit.share == 0 or (fit.share < 1 and bool(is_unsure.mean() <= MAX_UNSURE_SHARE))
