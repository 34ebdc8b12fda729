"""Making a classifier as sure as it deserves to be, by one number fitted on validation data."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
MAX_SHARPNESS = 3.0


def sharpened(scores: Floats, log_shares: Floats, sharpness: float) -> Floats:
    """ln q over the labels, from (N, K) scores in nats. `sharpness` is one over the temperature.

    At 0 this gives the labels' frequencies, so a model that has learned nothing costs nothing.
    """
    logits = log_shares + sharpness * (scores - log_shares)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def fit_sharpness(scores: Floats, log_shares: Floats, answers: NDArray[np.intp]) -> float:
    from scipy.optimize import minimize_scalar

    # As if one more row had a random label: a few rows without an error prove no certainty.
    wanted = np.tile(np.exp(log_shares) / len(answers), (len(answers), 1))
    wanted[np.arange(len(answers)), answers] += 1

    def nats(sharpness: float) -> float:
        return -float((wanted * sharpened(scores, log_shares, sharpness)).sum())

    return float(minimize_scalar(nats, bounds=(0, MAX_SHARPNESS), method="bounded").x)
