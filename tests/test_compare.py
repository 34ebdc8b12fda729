"""Two source languages for the same targets, and two systems' outputs for the same sources."""

import pytest
from scipy import stats
from support import codes, generated_pairs, write_tsv

import textmi

PAIRS = generated_pairs(400, seed=2)  # the test split of `trained`


def other_language(pairs):
    return [(y.translate(str.maketrans("bdgkrvz", "chjqwxy")), x) for y, x in pairs]


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    splits = [other_language(generated_pairs(n, seed)) for seed, n in enumerate((300, 30, 400))]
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
    assert found["ci95_bits"] == pytest.approx(stats.ttest_rel(*costs).confidence_interval())
    assert found["win_rate"] == pytest.approx((costs[0] > costs[1]).mean())
    files = write_tsv("a.tsv", PAIRS), write_tsv("b.tsv", other_language(PAIRS)[::-1])
    flags = ("--other-model", other.path, "--other-corpus", files[1], "--json")
    reordered = cli("compare", trained.path, files[0], *flags).json
    assert reordered["difference_bits"] == pytest.approx(found["difference_bits"], abs=1e-3)
    assert "marginals_differ" in codes(textmi.table([trained, other]))
    assert "marginals_differ" not in codes(textmi.table([trained, trained]))


def test_sources_that_a_run_cannot_read_are_not_comparable(trained, other):
    found = textmi.compare(trained, PAIRS, other_model=other)
    assert not found.comparable and "the second has sources unlike" in reasons(found)
    assert "unlike_sources" not in codes(found.first)


def test_two_systems_on_the_same_sources(trained):
    def compared(rewrite):
        outputs = [(y, rewrite(n, y, x)) for n, (y, x) in enumerate(PAIRS)]
        return textmi.compare(trained, PAIRS, other_corpus=outputs), trained.score(outputs)

    found, worse = compared(lambda n, _, x: x if n % 4 else " ".join(x.split()[::-1]))
    expected = stats.ttest_rel(trained.score(PAIRS).pmi_bits, worse.pmi_bits)
    assert (found.shared, found.p_value) == ("sources", pytest.approx(expected.pvalue, rel=0.01))
    assert found.win_rate == pytest.approx(0.625, abs=0.01)
    assert "the second mostly copies" in reasons(compared(lambda _, y, __: y)[0])
    assert "longer pairs hold more" in reasons(compared(lambda _, __, x: f"{x} {x}")[0])


def test_a_corpus_and_most_of_itself_are_not_paired_into_no_difference(trained):
    bits = trained.score(PAIRS).pmi_bits
    best = [PAIRS[row] for row in bits.argsort()[20:]]
    found = textmi.compare(trained, best, other_corpus=PAIRS)
    assert not found.paired and found.difference_bits > 0.3
