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

from textmi.data.corpus import random_rows, subset
from textmi.data.profile import survey
from textmi.data.shuffling import shuffled
from textmi.estimate.scores import PairScores, score_corpus
from textmi.io.rows import Reader
from textmi.scorer import Partitioned, Scorer

_NEARLY_ZERO = 1e-9
SURE_CHANCE, MAX_UNSURE_SHARE = 0.95, 0.1


class Mixture(NamedTuple):
    unrelated_share: float
    mi_bits: float

    @property
    def even_odds_bits(self) -> float:
        """The PMI at which a pair is as likely to be unrelated as not."""
        share = min(max(self.unrelated_share, _NEARLY_ZERO), 1 - _NEARLY_ZERO)
        return math.log2(share / (1 - share))

    def chance_related(self, pmi_bits: NDArray[np.float64]) -> NDArray[np.float64]:
        return scipy.special.expit((pmi_bits - self.even_odds_bits) * math.log(2))

    def tells_apart(self, pmi_bits: NDArray[np.float64]) -> bool:
        """Nearly every pair is clearly related or clearly not. Else hard pairs pass for noise."""
        unsure = abs(self.chance_related(pmi_bits) - 0.5) < SURE_CHANCE - 0.5
        return bool(self.unrelated_share < 1 and unsure.mean() <= MAX_UNSURE_SHARE)


def unrelated_ceiling(pmi_bits: NDArray[np.float64], mismatched_median_bits: float) -> float:
    """Half of the unrelated pairs lie under the mismatched ones' median, however weak the model."""
    return min(1.0, 2 * float(np.mean(pmi_bits <= mismatched_median_bits)))


def fit_mixture(pmi_bits: NDArray[np.float64]) -> Mixture:
    """By maximum likelihood: the share at which the pairs' own chances average to it."""

    def excess(share: float) -> float:
        return 1 - float(Mixture(share, 0).chance_related(pmi_bits).mean()) - share

    if excess(_NEARLY_ZERO) <= 0:
        return Mixture(0.0, float(pmi_bits.mean()))
    if excess(1 - _NEARLY_ZERO) >= 0:
        return Mixture(1.0, 0.0)
    share = float(scipy.optimize.brentq(excess, _NEARLY_ZERO, 1 - _NEARLY_ZERO, xtol=1e-10))
    mixed = np.logaddexp2(pmi_bits + math.log2(1 - share), math.log2(share))
    return Mixture(share, float(mixed.mean()))


MEDIAN_PAIRS = 300


def mismatched_scores(
    scorer: Scorer, corpus: Reader, rows: NDArray[np.bool_] | None = None
) -> PairScores:
    """Of those rows, or of all. Texts are re-paired only where one model has seen none of them."""
    facts = survey(corpus)
    rows = np.ones(len(facts), bool) if rows is None else rows
    parts = scorer.parts(facts.pair_hashes) if isinstance(scorer, Partitioned) else [(scorer, rows)]
    return PairScores.joined(
        [
            score_corpus(part, shuffled(subset(corpus, rows & own), seed=0))
            for part, own in parts
            if (rows & own & facts.usable).any()
        ]
    )


def median_when_needed(scorer: Scorer, corpus: Reader, scores: PairScores) -> Callable[[], float]:
    """The median PMI of a sample of mismatched pairs, scored at the first call."""

    @cache
    def median_bits() -> float:
        found = mismatched_scores(scorer, corpus, random_rows(scores.scored, MEDIAN_PAIRS))
        return float(np.median(found.pmi_bits[found.scored])) if found.scored.any() else math.inf

    return median_bits
