"""A corpus as a mixture of good pairs and of each fault, fitted without a label.

For each fault, a logistic regression tells its corrupted copies from the corpus's own pairs. That
gives how much likelier a pair is under the fault than as a good pair. With each fault's share of
the corpus, Bayes's rule gives the odds that the pair is good.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise
from typing import NamedTuple, Self

import numpy as np
import scipy
from numpy.typing import NDArray

from textmi.filter.text_features import Features

Values = NDArray[np.float64]
KNOT_QUANTILES = (0.02, 0.25, 0.5, 0.75, 0.98)
RIDGE = 1.0
ROUNDS = 3
SUSPECT_SHARE, SUSPECT_GOODNESS = 0.2, 0.01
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
    """

    knots: Mapping[str, Values]
    weights: Values
    """The intercept comes last."""

    @classmethod
    def fit(cls, real: Features, goodness: Values, corrupted: Negatives) -> Self:
        step = max(1, len(goodness) // len(corrupted.parents))
        knots = {
            name: np.unique(
                np.quantile([*real[name][::step], *corrupted.features[name]], KNOT_QUANTILES)
            )
            for name in corrupted.names
        }
        inputs = np.vstack([_ramps(knots, real), _ramps(knots, corrupted.features)])
        # A copy of a pair that was already noise shows the wrong fault.
        classes = goodness, goodness[corrupted.parents]
        importance = np.concatenate([part / part.sum() for part in classes]) * len(
            corrupted.parents
        )
        signs = np.repeat([-1.0, 1.0], [len(part) for part in classes])

        def loss(weights: Values) -> tuple[float, Values]:
            margins, shrunk = signs * (inputs @ weights), np.append(weights[:-1], 0)
            slope = RIDGE * shrunk - (importance * signs * scipy.special.expit(-margins)) @ inputs
            return importance @ np.logaddexp(0, -margins) + RIDGE * shrunk @ shrunk / 2, slope

        limits = [*[(0, None)] * (inputs.shape[1] - 1), (None, None)]
        start = np.zeros(inputs.shape[1])
        return cls(knots, scipy.optimize.minimize(loss, start, jac=True, bounds=limits, tol=1e-6).x)

    def nats(self, features: Features) -> Values:
        """The logarithm of a pair's likelihood under the fault, over that as a good pair."""
        return _ramps(self.knots, features) @ self.weights


@dataclass(frozen=True)
class NoiseMixture:
    detectors: Sequence[Detector]
    shares: Values
    least_share: float = 0.0
    """What the score takes any fault's share to be, where less was fitted."""

    @classmethod
    def fit(cls, real: Features, faults: Sequence[Negatives]) -> Self | None:
        """None if the corpus's pairs cannot be told from the first fault's."""
        goodness = np.ones(len(next(iter(real.values()))))
        # Noise that starts among the good pairs teaches the detectors to pass it.
        detectors = [Detector.fit(real, goodness, corrupted) for corrupted in faults]
        scores = cls(detectors, np.full(len(faults), MIN_SHARE)).log_odds(real)[0]
        goodness[scores < np.quantile(scores, SUSPECT_SHARE)] = SUSPECT_GOODNESS
        for _ in range(ROUNDS):
            detectors = [Detector.fit(real, goodness, corrupted) for corrupted in faults]
            mixture = cls(detectors, _shares(detectors, real, faults, goodness))
            goodness = mixture.chance_good(real)
        own, corrupted = (detectors[0].nats(features) for features in (real, faults[0].features))
        separation = np.searchsorted(np.sort(own), corrupted).mean() / len(own)
        return mixture if separation >= MIN_SEPARATION else None

    def of_faults(self, chosen: Sequence[bool]) -> Self:
        detectors = [*compress(self.detectors, chosen)]
        return replace(self, detectors=detectors, shares=self.shares.compress(chosen))

    def chance_good(self, features: Features) -> Values:
        return scipy.special.expit(self.log_odds(features)[0] * np.log(2))

    def log_odds(self, features: Features) -> tuple[Values, NDArray[np.intp]]:
        """For each pair, log2 of the odds that it is good, and its likeliest fault."""
        nats = np.array([detector.nats(features) for detector in self.detectors]).T
        shares = _leaving_good_pairs(np.maximum(self.shares, self.least_share))
        against = scipy.special.logsumexp(nats + np.log(shares / (1 - shares.sum())), axis=1)
        return -against / np.log(2), (nats + np.log(self.shares)).argmax(axis=1)


def _ramps(knots: Mapping[str, Values], features: Features) -> Values:
    ramps = [
        np.clip((high - features[name]) / (high - low), 0, 1)
        for name, own in knots.items()
        for low, high in pairwise(own)
    ]
    return np.column_stack([*ramps, np.ones(len(next(iter(features.values()))))])


def _shares(
    detectors: Sequence[Detector], real: Features, faults: Sequence[Negatives], goodness: Values
) -> Values:
    """Each fault takes the largest share that the corpus's worst pairs leave space for.

    They take their turns, so that a fault which is hard to see gets only what is left unexplained.
    """
    shares = np.zeros(len(faults))
    for place, detector in enumerate(detectors):
        own = [(detector.nats(f.features), goodness[f.parents]) for f in faults[: place + 1]]
        quantiles = FAR_TAIL_QUANTILES if faults[place].is_subtle else TAIL_QUANTILES
        bars = np.quantile(own[-1][0], quantiles, weights=own[-1][1], method="inverted_cdf")
        *earlier, tails = (np.average(n[:, None] >= bars, axis=0, weights=w) for n, w in own)
        seen = np.mean(detector.nats(real)[:, None] >= bars, axis=0)
        left = seen - shares[:place] @ np.reshape(earlier, (place, len(bars)))
        errors = np.sqrt(seen / len(goodness) + seen**2 / (tails * len(own[-1][0])))
        tightest = np.argmin((left + errors) / tails)
        shares[place] = np.clip(
            left[tightest] / tails[tightest], MIN_SHARE, faults[place].max_share
        )
    return _leaving_good_pairs(shares)


def _leaving_good_pairs(shares: Values) -> Values:
    return shares * min(1, MAX_NOISE_SHARE / shares.sum())
