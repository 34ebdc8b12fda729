"""A noisy corpus as the mixture (1 - e) q(x|y) + e q(x), with e the share of unrelated pairs."""

import math
from typing import NamedTuple

import numpy as np
import scipy  # its parts load at their first use, which keeps 35 MB out of the peak of scoring
from numpy.typing import NDArray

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
