import math

import numpy as np
import pytest
from scipy import stats

from textmi.estimate import information


def test_the_primers_surprises():
    expected = [np.inf, 3.32, 2.32, 1.74, 1.32, 1, 0.74, 0.51, 0.32, 0.15, 0]
    assert information.surprise(np.linspace(0, 1, 11)) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("p", "bits"),
    [([0.97, 0.01, 0.01, 0.01], 0.24), ([0.5, 0.3, 0.19, 0.01], 1.54), ([0.25] * 4, 2)],
)
def test_the_primers_entropies(p, bits):
    assert information.entropy(p) == pytest.approx(bits, abs=0.005)


@pytest.mark.parametrize(("q", "nats"), [(0.4, 0.9163), (0.6, 0.5108), (0.8, 0.2231), (1, 0)])
def test_the_primers_cross_entropies(q, nats):
    bits = information.cross_entropy([0, 1, 0], [(1 - q) / 2, q, (1 - q) / 2])
    assert bits * math.log(2) == pytest.approx(nats, abs=5e-5)


def test_a_table_against_scipy():
    joint = np.random.default_rng(0).dirichlet(np.ones(12)).reshape(3, 4)
    independent = np.outer(joint.sum(1), joint.sum(0))
    divergence = stats.entropy(joint.ravel(), independent.ravel(), base=2)
    assert information.mutual_information(joint) == pytest.approx(divergence)
    assert information.joint_entropy(joint) == pytest.approx(stats.entropy(joint.ravel(), base=2))
    by_row = joint.sum(1) @ stats.entropy(joint, base=2, axis=1)
    assert information.conditional_entropy(joint) == pytest.approx(by_row)


def test_what_is_no_distribution_is_refused():
    with pytest.raises(ValueError, match="sum to 1"):
        information.entropy([0.5, 0.6])
