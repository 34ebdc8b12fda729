"""The PMI below which a pair is more likely unrelated than not.

The mixture of `estimate.mixture` takes the PMI for an exact log-odds. A model trained on noise
has learned to doubt its sources, so here the PMI is first rescaled against mismatched pairs.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit

from textmi.corpus.rows import Corpus
from textmi.corpus.views import random_rows
from textmi.estimate.mismatch import mismatched_scores
from textmi.estimate.scores import PairScores
from textmi.notice import Notice
from textmi.seam import Scorer

Bits = NDArray[np.float64]
MISMATCHED_PAIRS = 10_000
FITTED_PAIRS = 100_000
MIN_SEPARATION = 0.55
"""The chance that a given pair outscores a mismatched one. With no dependence it is a half."""
_CANNOT_TELL = Notice(
    "no_threshold",
    "The given pairs score hardly above mismatched ones, so no threshold can be chosen. Check the "
    "alignment, train on more pairs, or pass --model.",
)


@dataclass(frozen=True)
class Threshold:
    bits: float
    unrelated_share: float
    nats_per_bit: float
    """How fast the log-odds of being related rise with the PMI."""
    notices: tuple[Notice, ...] = ()

    def chance_related(self, pmi_bits: Bits) -> Bits:
        return expit(self.nats_per_bit * (pmi_bits - self.bits))


def choose_threshold(scorer: Scorer, corpus: Corpus, scores: PairScores) -> Threshold:
    mismatched = mismatched_scores(scorer, corpus, random_rows(scores.scored, MISMATCHED_PAIRS))
    return fit_threshold(scores.pmi_bits[scores.scored], mismatched.without_skips().pmi_bits)


def fit_threshold(given: Bits, mismatched: Bits) -> Threshold:
    """Given pairs are e + (1 - e) exp(a PMI + b) times as dense as mismatched ones.

    The share e, a and b are those that best tell the two samples apart, by maximum likelihood.
    """
    lowest = float(given.min())
    given = given[random_rows(np.ones(len(given), bool), FITTED_PAIRS)]
    if np.searchsorted(np.sort(mismatched), given).mean() < MIN_SEPARATION * len(mismatched):
        return Threshold(lowest, 1.0, 0.0, (_CANNOT_TELL,))
    prior_odds = np.log(len(given) / len(mismatched))

    def loss(parameters: Bits) -> float:
        share_odds, log_slope, even_bits = parameters

        def odds_of_given(bits: Bits) -> Bits:
            related = np.logaddexp(0, np.exp(log_slope) * (bits - even_bits))
            return prior_odds - np.logaddexp(0, -share_odds) + related

        misses = np.logaddexp(0, -odds_of_given(given)), np.logaddexp(0, odds_of_given(mismatched))
        # Half a pair more on each side, so that a clean corpus has a finite threshold.
        return float(sum(map(np.sum, misses)) + np.logaddexp(share_odds, -share_odds) / 2)

    spread = float(np.std(np.concatenate([given, mismatched])))
    start = [logit(0.1), np.log(5 / spread), np.quantile(mismatched, 0.9)]
    limits = [(-20, 20), (-np.log(10 * spread), np.log(200 / spread)), (None, None)]
    share_odds, log_slope, even_bits = minimize(loss, start, bounds=limits).x
    return Threshold(float(even_bits), float(expit(share_odds)), float(np.exp(log_slope)))
