"""A corpus as a mixture of good pairs and of each fault, fitted without a label.

For each fault, a logistic regression tells its corrupted copies from the corpus's own pairs. That
gives how much likelier a pair is under the fault than as a good pair. With each fault's share of
the corpus, Bayes's rule gives the odds that the pair is good.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import scipy
from numpy.typing import NDArray

from textmi.filter.features import SIZE, Features

Values = NDArray[np.float64]
KNOT_QUANTILES = (0.02, 0.25, 0.5, 0.75, 0.98)
SIZES = (2, 20)
"""The words of a short pair, and of a long one."""
SENTENCE_WORDS, MIN_SENTENCES = 8, 100
RIDGE, TIE, INTERCEPT_TIE = 2.0, 2.0, 5.0
"""The pulls of the weights to zero, and of those for the two sizes to each other."""
TOLERANCE = 1e-4
ROUNDS = 3
SUSPECT_SHARE, SUSPECT_GOODNESS = 0.2, 0.01
HALF_TRUSTED_SCORE, SHARPNESS = 1.0, 1.5
"""Of a pair's weight as a good one. At its own odds, noise that is all alike would be learned as
good, a little more in each round."""
MIN_SHARE, MAX_NOISE_SHARE = 1e-3, 0.9
TAIL_QUANTILES = (0.1, 0.25)
"""Of a fault's copies. Real noise may be milder than most of them, and must still be counted."""
FAR_TAIL_QUANTILES = (0.25, 0.5, 0.75, 0.9)
"""For a fault whose mild copies look like good pairs, which must not be counted."""
MIN_SEPARATION = 0.65
"""Above a half, since the detector is judged on the pairs that it was fitted to."""


class Negatives(NamedTuple):
    """One fault's corrupted copies."""

    features: Features
    """With all that any later fault's detector reads."""
    names: Sequence[str]
    """Of the features that may speak of this fault."""
    parents: NDArray[np.int64]
    """For each, the real pair that was corrupted."""
    is_subtle: bool = False
    max_share: float = 1.0


@dataclass(frozen=True)
class Detector:
    """Each feature acts through a falling line with a few bends, which is flat at both ends.

    So a worse feature never helps a pair, and a wild value counts no more than a merely bad one.
    Short and long pairs have weights of their own, since a short pair gives little evidence.
    """

    knots: Mapping[str, Values]
    weights: Values
    """(sizes, ramps + 1): for short pairs and for long ones, or for all. The intercept is last."""

    def nats(self, features: Features) -> Values:
        """Return the logarithm of a pair's likelihood under the fault, over that as a good pair."""
        by_size = self.weights @ _ramps(self.knots, features)
        return by_size[0] if len(by_size) == 1 else (by_size * _blends(features)).sum(0)


class _Regression:
    """A detector's inputs. It is fitted several times, each from the weights before."""

    def __init__(self, real: Features, corrupted: Negatives) -> None:
        self._parents = corrupted.parents
        step = max(1, len(real[SIZE]) // len(corrupted.parents))
        self._knots = {}
        for name in corrupted.names:
            values = np.append(real[name][::step], corrupted.features[name])
            self._knots[name] = np.unique(np.quantile(values, KNOT_QUANTILES))
        classes = real, corrupted.features
        self._inputs = np.hstack([_ramps(self._knots, features) for features in classes])
        self._blends = np.hstack([_blends(features) for features in classes])
        self._signs = np.repeat([-1.0, 1.0], [len(features[SIZE]) for features in classes])
        self._weights = np.zeros((len(SIZES), len(self._inputs)))

    def fit(self, goodness: Values) -> Detector:
        # A copy of a pair that was already noise shows the wrong fault.
        classes = goodness, goodness[self._parents]
        importance = np.concatenate([part / part.sum() for part in classes]) * len(self._parents)
        # Centred inputs take the optimiser a fraction of the steps.
        means = self._inputs @ importance / importance.sum()
        means[-1] = 0
        inputs = (self._inputs - means[:, None]).astype(np.float32)
        signed_blends = self._signs * self._blends

        def loss(flat: Values) -> tuple[float, Values]:
            weights = flat.reshape(self._weights.shape)
            margins = (weights.astype(np.float32) @ inputs * signed_blends).sum(0)
            errors = importance * scipy.special.expit(-margins) * signed_blends
            pull = RIDGE * weights + TIE * (weights - weights.mean(0))
            pull[:, -1] = INTERCEPT_TIE * (weights[:, -1] - weights[:, -1].mean())
            cost = importance @ np.logaddexp(0, -margins) + (pull * weights).sum() / 2
            return cost, (pull - errors.astype(np.float32) @ inputs.T).ravel()

        limits = [*[(0, None)] * (len(inputs) - 1), (None, None)] * len(SIZES)
        best = scipy.optimize.minimize(
            loss, self._weights.ravel(), jac=True, bounds=limits, tol=TOLERANCE
        )
        self._weights = best.x.reshape(self._weights.shape)
        weights = self._weights.copy()
        weights[:, -1] -= weights @ means
        return Detector(self._knots, weights)


@dataclass(frozen=True)
class NoiseMixture:
    detectors: Sequence[Detector]
    shares: Values
    least_share: float = 0.0
    """What the score takes any fault's share to be, where less was fitted."""

    @classmethod
    def fit(cls, real: Features, faults: Sequence[Negatives], is_sound: NDArray[np.bool_]) -> Self:
        """`is_sound` marks the pairs that passed the checks."""
        regressions = [_Regression(real, corrupted) for corrupted in faults]
        soundness = np.where(is_sound, 1, SUSPECT_GOODNESS)
        # Noise that starts among the good pairs teaches the detectors to pass it.
        detectors = [regression.fit(soundness) for regression in regressions]
        scores = cls(detectors, np.full(len(faults), MIN_SHARE)).log_odds(real)[0]
        is_suspect = scores < np.quantile(scores, SUSPECT_SHARE)
        goodness = np.where(is_suspect, SUSPECT_GOODNESS, soundness)
        for _ in range(ROUNDS):
            detectors = [regression.fit(goodness) for regression in regressions]
            mixture = cls(detectors, _shares(detectors, real, faults, goodness))
            scores = mixture.log_odds(real)[0]
            goodness = soundness * scipy.special.expit(SHARPNESS * (scores - HALF_TRUSTED_SCORE))
        return mixture

    def tells_apart(self, real: Features, corrupted: Features) -> bool:
        """Say whether the corpus's pairs can be told from the first fault's copies."""
        return _tells_apart(self.detectors[0].nats(real), self.detectors[0].nats(corrupted))

    def log_odds(self, features: Features) -> tuple[Values, NDArray[np.intp]]:
        """For each pair, log2 of the odds that it is good, and its likeliest fault."""
        nats = np.array([detector.nats(features) for detector in self.detectors]).T
        shares = _leaving_good_pairs(np.maximum(self.shares, self.least_share))
        against = scipy.special.logsumexp(nats + np.log(shares / (1 - shares.sum())), axis=1)
        return -against / np.log(2), (nats + np.log(self.shares)).argmax(axis=1)


def _ramps(knots: Mapping[str, Values], features: Features) -> Values:
    """Return (ramps + 1, pairs). The last row is all ones."""
    ramps = [
        np.clip((high - features[name]) / (high - low), 0, 1)
        for name, places in knots.items()
        for low, high in pairwise(places)
    ]
    return np.array([*ramps, np.ones(len(next(iter(features.values()))))])


def _blends(features: Features) -> Values:
    """Return (sizes, pairs): how far each pair is a short one, and how far a long one."""
    longness = np.interp(np.log1p(features[SIZE]), np.log1p(SIZES), (0, 1))
    return np.array([1 - longness, longness])


def _tells_apart(of_real: Values, of_copies: Values) -> bool:
    return np.searchsorted(np.sort(of_real), of_copies).mean() / len(of_real) >= MIN_SEPARATION


def _shares(
    detectors: Sequence[Detector], real: Features, faults: Sequence[Negatives], goodness: Values
) -> Values:
    """Each fault takes the largest share that the corpus's worst pairs leave space for.

    They take their turns, so that a fault which is hard to see gets only what is left unexplained.
    """
    shares, counted = np.zeros(len(faults)), real[SIZE] >= SENTENCE_WORDS
    if counted.sum() < MIN_SENTENCES:
        counted[:] = True
    # A short pair looks much like its corrupted copies, so it says little of any share.
    goodness = goodness * np.where(counted, 1, SUSPECT_GOODNESS)
    for place, detector in enumerate(detectors):
        own = [(detector.nats(f.features), goodness[f.parents]) for f in faults[: place + 1]]
        of_real = detector.nats(real)[counted]
        if place and not _tells_apart(of_real, own[-1][0]):
            shares[place] = MIN_SHARE  # or a fault that cannot be seen would claim every pair
            continue
        quantiles = FAR_TAIL_QUANTILES if faults[place].is_subtle else TAIL_QUANTILES
        bars = np.quantile(own[-1][0], quantiles, weights=own[-1][1], method="inverted_cdf")
        *earlier, tails = (np.average(n[:, None] >= bars, axis=0, weights=w) for n, w in own)
        seen = np.mean(of_real[:, None] >= bars, axis=0)
        left = seen - shares[:place] @ np.reshape(earlier, (place, len(bars)))
        errors = np.sqrt(seen / len(of_real) + seen**2 / (tails * len(own[-1][0])))
        tightest = np.argmin((left + errors) / tails)
        shares[place] = np.clip(
            left[tightest] / tails[tightest], MIN_SHARE, faults[place].max_share
        )
    return _leaving_good_pairs(shares)


def _leaving_good_pairs(shares: Values) -> Values:
    return shares * min(1, MAX_NOISE_SHARE / shares.sum())
