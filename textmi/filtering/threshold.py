"""The PMI below which a pair is more likely unrelated than not.

The mixture of `estimate.mixture` takes the PMI for an exact log-odds. A model trained on noise
has learned to doubt its sources, so here the PMI is first rescaled against mismatched pairs.
"""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from textmi.data.corpus import random_rows
from textmi.estimate.scores import PairScores
from textmi.estimate.unrelated import mismatched_scores
from textmi.io.rows import Reader
from textmi.scorer import Scorer

Bits = NDArray[np.float64]
MISMATCHED_PAIRS = 10_000
FITTED_PAIRS = 100_000
MIN_SEPARATION = 0.55
"""The chance that a given pair outscores a mismatched one. With no dependence it is a half."""
SHARP_SEPARATION = 0.98
"""The same chance for a related pair, above which the fit's own counts of errors hold."""
MAX_STRAY_SHARE = 0.05


@dataclass(frozen=True)
class Threshold:
    bits: float
    unrelated_share: float
    nats_per_bit: float
    """How fast the log-odds of being related rise with the PMI."""
    is_sharp: bool = False

    @property
    def is_blind(self) -> bool:
        """The given pairs score hardly above mismatched ones."""
        return not self.nats_per_bit

    def chance_related(self, pmi_bits: Bits) -> Bits:
        return scipy.special.expit(self.nats_per_bit * (pmi_bits - self.bits))


def choose_threshold(scorer: Scorer, corpus: Reader, scores: PairScores) -> Threshold:
    mismatched = mismatched_scores(scorer, corpus, random_rows(scores.scored, MISMATCHED_PAIRS))
    return fit_threshold(scores.pmi_bits[scores.scored], mismatched.without_skips().pmi_bits)


def fit_threshold(given: Bits, mismatched: Bits) -> Threshold:
    """Related pairs are exp(a PMI + b) times as dense as unrelated ones.

    A share e of the given pairs is unrelated. A small share of the mismatched ones scores as if
    related, as junk in an unseen script does; without it, a few such rows would flatten the fit.
    Both shares, a and b are those that best tell the two samples apart, by maximum likelihood.
    """
    lowest = float(given.min())
    given = given[random_rows(np.ones(len(given), bool), FITTED_PAIRS)]
    separation = np.searchsorted(np.sort(mismatched), given).mean() / max(1, len(mismatched))
    if separation < MIN_SEPARATION:
        return Threshold(lowest, 1.0, 0.0)
    prior_odds = np.log(len(given) / len(mismatched))

    def loss(parameters: Bits) -> float:
        share_odds, log_slope, even_bits, stray_odds = parameters

        def odds_of_given(bits: Bits) -> Bits:
            related = np.exp(log_slope) * (bits - even_bits)
            in_given = np.logaddexp(0, related) - np.logaddexp(0, -share_odds)
            strays = np.logaddexp(0, related + share_odds + stray_odds)
            return prior_odds + in_given - strays + np.logaddexp(0, stray_odds)

        misses = np.logaddexp(0, -odds_of_given(given)), np.logaddexp(0, odds_of_given(mismatched))
        # Half a pair more on each side, so that a clean corpus has a finite threshold.
        return float(sum(map(np.sum, misses)) + np.logaddexp(share_odds, -share_odds) / 2)

    both = np.concatenate([given, mismatched])
    spread = float(scipy.stats.iqr(both, scale="normal") or np.std(both))
    logit = scipy.special.logit
    start = [logit(0.1), np.log(5 / spread), np.quantile(mismatched, 0.9), logit(0.005)]
    slopes = -np.log(10 * spread), np.log(200 / spread)
    limits = [(-20, 20), slopes, (None, None), (-20, logit(MAX_STRAY_SHARE))]
    share_odds, log_slope, even_bits, _ = scipy.optimize.minimize(loss, start, bounds=limits).x
    share = float(scipy.special.expit(share_odds))
    is_sharp = separation - share / 2 >= SHARP_SEPARATION * (1 - share)
    return Threshold(float(even_bits), share, float(np.exp(log_slope)), bool(is_sharp))
