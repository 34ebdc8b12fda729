"""`sanity` can say each of its four things."""

from dataclasses import replace

import numpy as np
import pytest
from support import FAMILY, codes, generated_pairs, read_corpus, unrelated_pairs, write_tsv

import textmi
from textmi.jobs.sanity import check_on_corpus


class IgnoresItsSource:
    """Its q(X) is worse than its q(X|Y) by a few bits, whatever the source."""

    info = FAMILY.info

    def __init__(self, excess_bits):
        self.excess_bits = excess_bits

    def scorer_for(self, corpus):
        return self, corpus

    def token_bits(self, examples):
        return [
            replace(bits, conditional=bits.marginal - self.excess_bits / len(bits.ends))
            for bits in FAMILY.token_bits(examples)
        ]


def test_sound(cli, trained):
    result = cli("sanity", trained.path, write_tsv("p.tsv", generated_pairs(200, seed=3)))
    assert (result.status, result.out.split()[:2]) == (0, ["Check", "passed:"])
    assert "does not show that the estimate is right" in result.out


def test_no_dependence_is_a_result_and_not_a_failure(cli, trained):
    result = cli("sanity", trained.path, write_tsv("p.tsv", unrelated_pairs(200)), "--json")
    assert (result.status, result.json["verdict"]) == (0, "no_dependence")


@pytest.mark.parametrize(("excess_bits", "verdict"), [(0.05, "no_dependence"), (1.03, "inflated")])
def test_a_model_that_ignores_its_source(excess_bits, verdict):
    found = check_on_corpus(IgnoresItsSource(excess_bits), read_corpus(generated_pairs(100)))
    assert (found.verdict, found.passed) == (verdict, verdict != "inflated")


def test_a_control_too_wide_to_tell_is_inconclusive(trained):
    found = textmi.sanity(trained, generated_pairs(200, seed=3))

    def with_control(low, high):
        control = replace(found.real, mi_bits=(low + high) / 2, ci95_bits=(low, high))
        checked = replace(found, shuffled=control)
        return checked.verdict, checked.passed

    assert with_control(-0.2, 0.3) == ("sound", True)
    assert with_control(-7, 7) == ("inconclusive", False)
    assert with_control(0, 9) == ("inconclusive", False)
    assert with_control(5, 7) == ("inflated", False)


def test_pairs_that_were_trained_on_prove_nothing(trained):
    assert textmi.sanity(trained, generated_pairs(4000)[:200]).verdict == "inconclusive"


def test_the_curve_shows_that_more_data_would_move_the_figure(cli):
    splits = {"valid": generated_pairs(50, 1), "test": generated_pairs(200, 2)}
    run = textmi.train(
        generated_pairs(1000), config="tiny", settings={"batch_tokens": 200}, out="run", **splits
    )
    result = cli("sanity", "run", "--curve", "--json")
    curve = result.json["curve"]
    assert [point["train_pairs"] for point in curve] == [250, 500, 1000]
    assert curve[-1]["estimate"] == run.estimate.to_dict()
    assert (np.diff([point["estimate"]["h_x_given_y_bits"] for point in curve]) < 0).all()
    assert "data_limited" in result.codes
    again = textmi.sanity(run)
    assert again.to_dict() == result.json
    assert "data_limited" not in codes(replace(again, curve=again.curve[-1:] * 2))
    assert "By the amount of training data" in run.report().path.read_text(encoding="utf-8")
