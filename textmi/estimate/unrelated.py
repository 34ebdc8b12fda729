"""Unrelated pairs: scoring mismatched ones, and fitting the share of them in a corpus.

A noisy corpus is the mixture (1 - e) q(x|y) + e q(x), with e that share.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy  # its parts load at their first use, which keeps 35 MB out of the peak of scoring
from numpy.typing import NDArray

from textmi.data.corpus import Corpus, random_rows
from textmi.data.groups import Rows
from textmi.data.shuffling import shuffled
from textmi.estimate.scores import ScoredRows, score_corpus
from textmi.scorer import Scorer, ScorerInfo, parts_of

Bits = NDArray[np.float64]
_NEARLY_ZERO = 1e-9
SURE_CHANCE, MAX_UNSURE_SHARE = 0.95, 0.1
MEDIAN_PAIRS = 300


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


def find_unrelated(
    pmi_bits: Bits, info: ScorerInfo, mismatched_median_bits: Callable[[], float]
) -> Unrelated:
    """The fit, if nearly every pair is clearly related or clearly not. Else hard pairs would pass
    for noise, and the share is capped by what mismatched pairs score."""
    found = fit_mixture(pmi_bits)
    unsure = abs(chance_related(pmi_bits, found.share) - 0.5) < SURE_CHANCE - 0.5
    # A model that had few pairs to learn from is often sure, and wrong.
    well_trained = all(notice.code != "small_sample" for notice in info.notices)
    tells_apart = well_trained and found.share < 1 and unsure.mean() <= MAX_UNSURE_SHARE
    if (tells_apart or not found.share) and not info.labels:  # a wrong source often has the label
        return found
    # Half of the unrelated pairs lie under the mismatched ones' median, however weak the model.
    ceiling = min(1.0, 2 * float(np.mean(pmi_bits <= mismatched_median_bits())))
    return Unrelated(min(found.share, ceiling), found.mixture_mi_bits, ceiling)


def mismatched_scores(scorer: Scorer, corpus: Corpus, rows: Rows | None = None) -> ScoredRows:
    """Of those rows, or of all. Texts are re-paired only where one model has seen none of them."""
    profile = corpus.profile
    rows = np.ones(len(corpus), bool) if rows is None else rows
    return ScoredRows.joined(
        [
            score_corpus(part, shuffled(corpus.subset(rows & own), seed=0))
            for part, own in parts_of(scorer, profile.pair_hashes)
            if (rows & own & profile.usable).any()
        ]
    )


def median_when_needed(scorer: Scorer, corpus: Corpus, rows: ScoredRows) -> Callable[[], float]:
    """The median PMI of a sample of mismatched pairs, scored at the first call."""

    @cache
    def median_bits() -> float:
        sample = random_rows(rows.is_scored, MEDIAN_PAIRS)
        bits = mismatched_scores(scorer, corpus, sample).without_skips.pmi_bits
        return float(np.median(bits)) if len(bits) else math.inf

    return median_bits
