"""The statistics, on a generator's exact scores, where the truth is known."""

import math

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from support import FAMILY, codes, generated_pairs, new_pairs, read_corpus

from textmi.data.groups import Groups
from textmi.data.profile import Profile
from textmi.estimate import bounds
from textmi.estimate.bounds import from_critic
from textmi.estimate.comparison import Side, compare_sides
from textmi.estimate.difference import mean_pmi, summarise
from textmi.estimate.interval import grouped_mean
from textmi.estimate.pairing import Pairing, Shape
from textmi.estimate.scores import ScoredRows
from textmi.estimate.unrelated import fit_mixture
from textmi.estimate.warnings import find_collapse
from textmi.io.options import ReadOptions
from textmi.models.scoring import contrastive_bound, score_corpus
from textmi.scorer import ScorerInfo, TokenBits
from textmi.synthetic.topic import HiddenTopic

TRIALS = 1000
TOPIC = HiddenTopic(facets=4)


def exact_pmi(family, pairs):
    return np.array([bits.pmi_bits for bits in family.token_bits(pairs)])


@pytest.fixture(scope="module")
def pool():
    """Exact scores of so many pairs that drawing from them is drawing from the generator."""
    return exact_pmi(FAMILY, generated_pairs(60_000))


def as_scores(pmi, groups=None, copies=None, h_x_bits=100.0):
    ones, zeros = np.ones(len(pmi), np.uint32), np.zeros(len(pmi), np.uint8)
    bits = {"h_x_bits": h_x_bits * ones, "h_x_given_y_bits": 100 - pmi}
    table = pa.table(
        bits | {"tokens": ones, "unknown_tokens": zeros, "skip_code": zeros, "leaked": zeros > 0}
    )
    copies = np.uint64(np.arange(len(pmi)) if copies is None else copies)
    groups = copies if groups is None else np.uint64(groups)
    return ScoredRows(
        table,
        Profile(
            ReadOptions(),
            {},
            copies,
            groups,
            ones,
            ones,
            zeros,
            zeros,
            Groups(copies, zeros, zeros),
        ),
    )


def estimate_of(scores):
    return summarise(scores, FAMILY.info)


def independent(pool, rng):
    return as_scores(rng.choice(pool, 300))


def copied(pool, rng):
    copies = np.repeat(np.arange(150), rng.integers(1, 8, 150))
    return as_scores(rng.choice(pool, 150)[copies], copies=copies)


def grouped(pool, rng):
    """Groups of uneven size, each from its own twentieth of the range of PMI."""
    groups = np.repeat(np.arange(60), rng.integers(1, 20, 60))
    places = (rng.integers(20, size=60)[groups] + rng.random(len(groups))) / 20
    return as_scores(pool[(places * len(pool)).astype(int)], groups)


@pytest.mark.parametrize("draw", [independent, copied, grouped])
def test_the_interval_covers_the_truth_95_times_in_100(pool, draw):
    rng, ordered = np.random.default_rng(0), np.sort(pool)
    ends = np.array([estimate_of(draw(ordered, rng)).ci95_bits for _ in range(TRIALS)])
    covered = (ends[:, 0] < FAMILY.mi_bits) & (FAMILY.mi_bits < ends[:, 1])
    assert 0.93 <= covered.mean() <= 0.97


def test_without_groups_it_is_students_interval_and_welchs_test(pool):
    def mean(values):
        return grouped_mean(values, *[np.arange(len(values), dtype=np.uint64)] * 2)

    one, other = pool[:20], pool[20:70]
    assert mean(one).ci95 == pytest.approx(stats.ttest_1samp(one, 0).confidence_interval())
    welch = stats.ttest_ind(one, other, equal_var=False)
    assert mean(one).minus(mean(other)).p_value == pytest.approx(welch.pvalue)


@pytest.mark.parametrize("shared", ["pairs", "targets", "sources", None])
def test_compare_finds_a_false_difference_5_times_in_100(pool, shared):
    rng, found = np.random.default_rng(0), 0
    pairing = shared and Pairing(shared, [np.arange(200)] * 2)
    for _ in range(TRIALS):
        common = rng.choice(pool, 200)
        both = [
            as_scores(
                common + rng.normal(size=200) if shared else rng.choice(pool, 200),
                h_x_bits=100 + excess,
            )
            for excess in (0.5 * (shared == "targets"), 0.0)  # one q(X) happened to train worse
        ]
        sides = [
            Side(name, FAMILY.info, own, estimate_of(own), Shape(40, 0))
            for name, own in zip("ab", both, strict=True)
        ]
        found += compare_sides(sides, pairing).p_value < 0.05
    assert 0.03 <= found / TRIALS <= 0.07


@pytest.mark.parametrize("share", [0, 0.3])
def test_a_weak_model_is_not_taken_for_a_noisy_corpus(share):
    """Its PMI is 7 ± 12 bits on related pairs, and -16 ± 12 on unrelated ones."""
    rng = np.random.default_rng(0)
    scores = as_scores(rng.normal(np.where(rng.random(4000) < share, -16, 7), 12))
    assert fit_mixture(scores.pmi_bits).share > share + 0.1
    found = summarise(scores, FAMILY.info, mismatched_bits=rng.normal(-16, 12, 4000))
    assert found.unrelated_share_is_ceiling and "many_unrelated" not in codes(found)
    assert share <= found.unrelated_share < share + 0.07


def test_the_contrastive_bound_stays_under_the_entropy_of_repeated_targets():
    chances = [0.95, *[0.05 / 40] * 40]
    draws = np.random.default_rng(0).choice(41, 4000, p=chances)
    corpus = read_corpus([(str(n), str(n)) for n in draws])

    class Exact:
        info = ScorerInfo("exact")

        def token_bits(self, examples):
            return [
                TokenBits(-np.log2([chances[int(x)]]), np.array([0.0 if x == y else 99.0]), [1])
                for y, x, *_ in examples
            ]

    found = contrastive_bound(Exact(), corpus, score_corpus(Exact(), corpus))
    assert 0.1 < found.bound_bits < stats.entropy(chances, base=2)


@pytest.mark.parametrize("share", [0, 0.2, 0.5])
def test_the_mixture_finds_the_unrelated_share(share):
    pairs = TOPIC.sample(4000, np.random.default_rng(0))
    mixed = [(pairs[n - (n < share * 4000)][0], target) for n, (_, target) in enumerate(pairs)]
    mixture = fit_mixture(exact_pmi(TOPIC, mixed))
    assert mixture.share == pytest.approx(share, abs=0.015)
    ceiling = (1 - share) * TOPIC.mi_bits
    assert ceiling - 1.2 < mixture.mixture_mi_bits < ceiling + 0.2


def test_the_estimate_is_the_mean_of_the_pairs_scores():
    pairs = new_pairs(500, seed=1)
    estimate = estimate_of(score_corpus(FAMILY, read_corpus(pairs)))
    assert estimate.mi_bits == pytest.approx(exact_pmi(FAMILY, pairs).mean(), abs=1e-5)
    assert estimate.tokens == sum(len(target.split()) + 1 for _, target in pairs)
    assert estimate.lower_bound_limit_bits == pytest.approx(2 * math.log2(500) + 5 / math.log(2))


def test_the_contrastive_bound_stops_at_its_ceiling():
    result = from_critic(200 * np.eye(16)[None])
    assert (result.bound_bits, result.ceiling_bits, result.p_value) == (4, 4, 1e-4)


def test_the_contrastive_bound_of_independent_pairs():
    rng = np.random.default_rng(0)
    results = [from_critic(rng.normal(size=(2, 8, 8))) for _ in range(150)]
    assert np.mean([result.bound_bits for result in results]) < 0
    assert stats.kstest([result.p_value for result in results], "uniform").pvalue > 0.01


def test_theorem_5_1_bounds_the_loss_before_it_looks():
    loss, limit = bounds.bounded_loss(np.array([3.0, 5000.0]), max_sequence_bits=20)
    assert (limit, *loss) == pytest.approx((30, 3, 30), abs=0.002)
    low, high = bounds.theorem_5_1_interval_bits(np.full(800, 12.0), 20, samples=800)
    assert (high - low) / 2 == pytest.approx(30 * math.sqrt(math.log(40) / 1600))


def test_a_collapse_is_found_where_it_is_and_not_in_scattered_noise():
    rng = np.random.default_rng(0)
    assert not any(find_collapse(rng.random(500) > 0.3) for _ in range(100))
    related = rng.random(1000) < np.repeat([0.95, 0.05, 0.95], [300, 200, 500])
    assert find_collapse(related) == pytest.approx((300, 500), abs=3)


def test_the_interval_of_several_seeds_covers_their_long_run_mean_95_times_in_100():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        pmi = rng.normal(10, 3, (200, 1)) + rng.normal(0, 0.5, 4)  # a row's own, and a seed's luck
        rows = as_scores(pmi.mean(1))
        by_seed = np.stack([np.full_like(pmi, 100), 100 - pmi], axis=2)
        table = rows.table.append_column(
            "by_seed", pa.FixedSizeListArray.from_arrays(by_seed.ravel(), 8)
        )
        low, high = mean_pmi(ScoredRows(table, rows.profile)).ci95
        covered += low < 10 < high
    assert 0.92 <= covered / TRIALS <= 0.98
