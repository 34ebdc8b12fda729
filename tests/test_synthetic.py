"""Each generator's truth, by enumerating every pair of a small case."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from textmi.synthetic.markov import MarkovSummary
from textmi.synthetic.planted import PlantedBits
from textmi.synthetic.topic import HiddenTopic
from textmi.synthetic.translation import NoisyTranslation

DRAWS = 200_000
SMALL_CASES = {
    "translation": NoisyTranslation(words=2, phrases=range(1, 3), noise=0.5, swap=0.3),
    "topic": HiddenTopic(facets=2, values=2, mentions=2, noise=0.5),
    "summary": MarkovSummary(words=2, kept=2, stride=2),
    "planted": PlantedBits([""] * DRAWS, [""] * DRAWS, code_words=1),
}


@pytest.mark.parametrize("name", SMALL_CASES)
def test_truth_by_enumeration(name):
    family = SMALL_CASES[name]
    counts = Counter(family.sample(DRAWS, np.random.default_rng(0)))
    sources, targets = (sorted({pair[side] for pair in counts}) for side in (0, 1))
    pairs = [(source, target) for source in sources for target in targets]
    bits = np.array([scored.total_bits for scored in family.token_bits(pairs)])
    marginal, conditional = 2 ** -bits.T.reshape(2, len(sources), len(targets))
    assert conditional.sum(1) == pytest.approx(1, abs=1e-3)

    # The sampler draws from the very probabilities that the scorer states.
    seen = np.reshape([counts[pair] for pair in pairs], conditional.shape)
    expected = seen.sum(1, keepdims=True) * conditional
    possible = expected > 0
    assert not seen[~possible].any()
    misfit = ((seen - expected)[possible] ** 2 / expected[possible]).sum()
    assert misfit <= stats.chi2.isf(0.001, possible.sum() - len(sources) + 1)

    joint = expected / DRAWS
    assert joint.sum(0) == pytest.approx(marginal[0], abs=0.004)
    independent = np.outer(joint.sum(1), joint.sum(0))
    by_table = stats.entropy(joint.ravel(), independent.ravel(), base=2)
    assert family.mi_bits == pytest.approx(by_table, abs=0.01)


@pytest.mark.parametrize("family", [NoisyTranslation(), HiddenTopic(), MarkovSummary()])
def test_the_mean_exact_pmi_is_the_truth_at_full_size(family):
    pairs = family.sample(3000, np.random.default_rng(0))
    pmi = [bits.pmi_bits for bits in family.token_bits(pairs)]
    assert np.mean(pmi) == pytest.approx(family.mi_bits, abs=3 * stats.sem(pmi))
