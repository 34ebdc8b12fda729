"""Surprise, entropy and their relatives for small tables of probabilities, in bits.

A joint table has a row for each source y and a column for each target x.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def surprise(probability: ArrayLike) -> NDArray[np.float64]:
    """log2(1 / p), which is infinite for an impossible event."""
    with np.errstate(divide="ignore"):
        return -np.log2(np.asarray(probability, float))


def cross_entropy(p: ArrayLike, q: ArrayLike) -> float:
    """The expected surprise under q of events drawn from p."""
    p, q = _distribution(p), _distribution(q)
    return float(p[p > 0] @ surprise(q[p > 0]))


def entropy(p: ArrayLike) -> float:
    return cross_entropy(p, p)


def joint_entropy(joint: ArrayLike) -> float:
    return entropy(np.ravel(joint))


def conditional_entropy(joint: ArrayLike) -> float:
    """H(X|Y)"""
    return joint_entropy(joint) - entropy(np.sum(joint, axis=1))


def mutual_information(joint: ArrayLike) -> float:
    """H(X) - H(X|Y)"""
    return entropy(np.sum(joint, axis=0)) - conditional_entropy(joint)


def _distribution(p: ArrayLike) -> NDArray[np.float64]:
    table = np.asarray(p, float)
    if (table < 0).any() or not np.isclose(table.sum(), 1):
        raise ValueError("probabilities must be non-negative and sum to 1")
    return table
