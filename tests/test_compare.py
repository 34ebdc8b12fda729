"""Two source languages for the same targets, and two systems' outputs for the same sources."""

import numpy as np
import pytest
from scipy import stats
from support import codes, generated_pairs, new_pairs, stored_splits, write_tsv

import textmi

PAIRS = new_pairs(400, seed=2)  # the test split of `trained`


def other_language(pairs):
    return [(y.translate(str.maketrans("bdgkrvz", "chjqwxy")), x) for y, x in pairs]


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    splits = [*map(other_language, (generated_pairs(4000)[:300], generated_pairs(30, 1), PAIRS))]
    out = tmp_path_factory.mktemp("runs") / "other"
    return textmi.train(splits[0], valid=splits[1], test=splits[2], config="tiny", out=out)


def reasons(result):
    return " ".join(warning.message for warning in result.warnings)


def test_with_the_same_targets_only_the_conditional_counts(cli, trained, other):
    found = cli("compare", trained.path, other.path, "--json").json
    costs = (
        other.score(other_language(PAIRS)).h_x_given_y_bits,
        trained.score(PAIRS).h_x_given_y_bits,
    )
    assert (found["paired"], found["shared"]) == (True, "targets")
    assert found["ci95_bits"] == pytest.approx(
        [*stats.ttest_rel(*costs).confidence_interval()], abs=0.01
    )
    assert found["win_rate"] == pytest.approx((costs[0] > costs[1]).mean())
    files = write_tsv("a.tsv", PAIRS), write_tsv("b.tsv", other_language(PAIRS)[::-1])
    flags = ("--other-model", other.path, "--other-corpus", files[1], "--json")
    reordered = cli("compare", trained.path, files[0], *flags).json
    assert reordered["difference_bits"] == pytest.approx(found["difference_bits"], abs=1e-3)
    assert "marginals_differ" in codes(textmi.table([trained, other]))
    assert "marginals_differ" not in codes(textmi.table([trained, trained]))


def test_sources_that_a_run_cannot_read_are_not_comparable(trained, other):
    found = textmi.compare(trained, PAIRS, other_model=other)
    assert not found.comparable and "other has sources unlike" in reasons(found)
    assert "unlike_sources" not in codes(found.first)


def test_two_systems_on_the_same_sources(trained):
    def compared(rewrite):
        outputs = [(y, rewrite(n, y, x)) for n, (y, x) in enumerate(PAIRS)]
        return textmi.compare(trained, PAIRS, other_corpus=outputs), trained.score(outputs)

    found, worse = compared(lambda n, _, x: x if n % 4 else " ".join(x.split()[::-1]))
    expected = stats.ttest_rel(trained.score(PAIRS).pmi_bits, worse.pmi_bits)
    assert (found.shared, found.p_value) == ("sources", pytest.approx(expected.pvalue, rel=0.01))
    assert found.win_rate == pytest.approx(0.625, abs=0.01)
    assert "(2) mostly copies" in reasons(compared(lambda _, y, __: y)[0])
    assert "longer pairs hold more" in reasons(compared(lambda _, __, x: f"{x} {x}")[0])


def test_a_corpus_and_most_of_itself_are_not_paired_into_no_difference(trained):
    bits = trained.score(PAIRS).pmi_bits
    best = [PAIRS[row] for row in bits.argsort()[20:]]
    found = textmi.compare(trained, best, other_corpus=PAIRS)
    assert not found.paired and found.difference_bits > 0.3


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    """Runs of one recipe on one file: two single seeds, and the mean of three."""
    pairs, folder = generated_pairs(1500), tmp_path_factory.mktemp("runs")
    asked = {"zero": {"seed": 0}, "one": {"seed": 1}, "mean": {"seed": 2, "seeds": 3}}
    flags = {"config": "tiny", "settings": {"batch_tokens": 200}}
    return [textmi.train(pairs, out=folder / name, **flags, **own) for name, own in asked.items()]


def test_two_seeds_of_one_recipe_are_comparable(seeds):
    found = textmi.compare(seeds[0], seeds[1])
    assert found.comparable and found.shared == "pairs"


def test_the_spread_of_seeds_widens_a_comparison_and_a_table(seeds):
    single, _, mean = seeds
    test = [(row["source"], row["target"]) for row in stored_splits(single)["test"]]
    gaps = single.score(test).pmi_bits - mean.score(test).pmi_bits
    variances = np.array([gaps.var(ddof=1) / len(gaps), mean.seeds.sd_bits**2 / 3])
    freedom = variances.sum() ** 2 / (variances**2 @ [1 / (len(gaps) - 1), 1 / 2])
    expected = stats.t.interval(0.95, freedom, gaps.mean(), variances.sum() ** 0.5)
    assert textmi.compare(single, mean).ci95_bits == pytest.approx(expected, abs=0.02)
    (row,) = textmi.table(mean).to_dict()["rows"]
    assert row["ci95_bits"] == list(mean.estimate.ci95_bits) and "|seeds:3|" in row["signature"]


def test_three_runs_by_name_with_figures_that_subtract(cli, seeds):
    french = textmi.train(other_language(generated_pairs(1500)), config="tiny", out="french")
    result = cli("compare", seeds[0].path, "french", seeds[1].path, "--json").json
    assert ([*result["estimates"]], result["shared"]) == (["zero", "french", "one"], "targets")
    assert result["first"]["pairs"] >= 0.97 * french.estimate.pairs
    assert len(result["differences"]) == 3
    for each in result["differences"]:
        first, second = (result["estimates"][each[side]] for side in ("first", "second"))
        assert first["mi_bits"] - second["mi_bits"] == pytest.approx(each["difference_bits"])
        assert first["h_x_bits"] == second["h_x_bits"]
    assert "zero minus french" in cli("compare", seeds[0].path, "french").out


def test_the_latex_table_carries_the_training_size_and_the_signature(trained):
    text = textmi.table(trained, format="latex")
    assert "4,000" in text
    assert trained.estimate.signature in text.replace(r"\textbar{}\allowbreak ", "|")
