"""A run whose one model scored each row, and then learned from it."""

import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from one_pass import ONE_PASS
from support import codes, read_jsonl, write_tsv

import textmi
from textmi.jobs import train as train_job
from textmi.models import FAMILIES
from textmi.models.family import Halfway
from textmi.runs.plan import plan_training
from textmi.scorer import Example
from textmi.synthetic.translation import NoisyTranslation

WORD_FOR_WORD = NoisyTranslation(words=60, phrases=range(4, 6), noise=0.02, swap=0.0)
PAIRS, NEW = (WORD_FOR_WORD.sample(n, np.random.default_rng(n)) for n in (300, 40))
FAMILY = {"family": "one-pass"}


@pytest.fixture(autouse=True)
def planned_in_one_pass(monkeypatch):
    """Unless folds are asked for."""

    def plan(corpora, *arguments, folds, **options):
        planned = plan_training(corpora, *arguments, folds=folds or 2, **options)
        return planned if folds else replace(planned, folds=None, one_pass=True)

    monkeypatch.setitem(FAMILIES, "one-pass", "one_pass:ONE_PASS")
    monkeypatch.setattr(train_job, "plan_training", plan)
    ONE_PASS.plans, ONE_PASS.loads = [], 0


def train(pairs=PAIRS, out="run", **options):
    return textmi.train(pairs, settings=FAMILY, out=out, **options)


def stored_pmi_bits(folder="run"):
    return np.array([row["pmi_bits"] for row in read_jsonl(f"{folder}/pairs.jsonl")], float)


def final_pmi_bits(run, pairs):
    scorer = ONE_PASS.load(run.path, ONE_PASS.plans[0].config, "cpu")
    return np.array([bits.pmi_bits for bits in scorer.token_bits([Example(*p) for p in pairs])])


def test_the_estimate_is_the_mean_of_the_familys_held_out_scores(cli):
    rows = [PAIRS[0], ("", "alone"), ("bo", "fa " * 100), *PAIRS[1:]]
    command = "train", write_tsv("p.tsv", rows), "--set=family=one-pass", "--out=run", "--resume"
    outcome = cli(*command, "--json")
    Path("again").mkdir()
    held_out = ONE_PASS.fit(ONE_PASS.plans[0], Path("again")).held_out
    expected = [bits.pmi_bits for bits in held_out.real if bits]
    result = outcome.json
    assert result["mi_bits"] == pytest.approx(np.mean(expected))
    assert (result["pairs"], result["skipped"]) == (300, {"empty": 1, "too_long": 1})
    assert np.delete(stored_pmi_bits(), [1, 2]) == pytest.approx(expected)
    assert (result["one_pass"], result["seen_pairs"], result["seen_source_share"]) == (True, 0, 0)
    halfway_bits = held_out.halfway.h_x_bits - held_out.halfway.h_x_given_y_bits
    assert result["halfway"]["mi_bits"] == pytest.approx(halfway_bits)
    assert outcome.codes == {"small_sample", "data_limited"}
    shown = cli(*command).out
    assert "One pass" in shown and f"moved it by {result['mi_bits'] - halfway_bits:+.2f}" in shown
    assert cli(*command, "--folds=3").refused("begun in one pass")
    assert cli("table", "run", "--json").json["rows"][0]["train_pairs"] == 301
    assert "in one pass" in cli(*command[:3], "--dry-run").out
    assert ONE_PASS.loads == 0


def test_a_figure_that_has_settled_gets_no_warning(monkeypatch):
    first = train(out="first").estimate
    settled = Halfway(150, first.h_x_bits, first.h_x_given_y_bits + 0.1)
    monkeypatch.setattr("one_pass.Halfway", lambda *_: settled)
    run = train()
    assert run.estimate.mi_bits - run.halfway.mi_bits == pytest.approx(0.1)
    assert "data_limited" in codes(first) - codes(run.estimate)


def test_its_own_pairs_get_their_held_out_bits_and_others_the_final_model():
    run = train()
    shutil.rmtree("run/splits")
    again = textmi.load("run").score(PAIRS[::-1], words=True)
    assert again.pmi_bits[::-1] == pytest.approx(stored_pmi_bits())
    assert (again.estimate.seen_pairs, ONE_PASS.loads) == (0, 0)
    respelled = (PAIRS[0][0], f"{PAIRS[0][1]} !")
    mixed = run.score([PAIRS[5], respelled, *NEW]).to_pandas()
    expected = [stored_pmi_bits()[5], *final_pmi_bits(run, [respelled, *NEW])]
    assert mixed["pmi_bits"].tolist() == pytest.approx(expected)
    assert np.flatnonzero(mixed["leaked"]).tolist() == [1]
    assert abs(final_pmi_bits(run, PAIRS).mean() - run.estimate.mi_bits) > 1


def test_copies_of_a_frequent_pair_score_their_mean():
    pairs = PAIRS + [PAIRS[0]] * 40
    run = train(pairs)
    assert np.ptp(stored_pmi_bits()[300:]) > 1
    assert run.score(pairs).estimate.mi_bits == pytest.approx(np.mean(stored_pmi_bits()))


def test_a_scorer_that_is_sent_elsewhere_loads_the_model_only_for_a_new_pair():
    run = train()
    score = pickle.loads(pickle.dumps(textmi.batch_scorer("run")))

    def pmi_bits(pairs):
        batch = pa.table(list(zip(*pairs, strict=True)), ["source", "target"])
        return score(batch)["pmi_bits"].to_pylist()

    assert (pmi_bits(PAIRS[:9]), ONE_PASS.loads) == (pytest.approx(stored_pmi_bits()[:9]), 0)
    assert pmi_bits(NEW) == pytest.approx(final_pmi_bits(run, NEW))


def test_controls_reports_and_comparisons_never_ask_the_final_model():
    run, other = train(), train(out="other", seed=1)
    checked = textmi.sanity(run, dose=True, curve=True)
    assert abs(checked.shuffled.mi_bits) < 0.2 * run.estimate.mi_bits
    assert checked.shuffled.pairs == 300
    assert checked.mismatched.pairs == 100 and checked.mismatched.mi_bits < -5
    assert [plan.control_of for plan in ONE_PASS.plans[2:]] == [run.path.resolve()] * 4 + [None] * 2
    assert [point.train_pairs for point in checked.curve] == [75, 150, 300]
    assert [point.estimate.pairs for point in checked.curve] == [75, 150, 300]
    assert [warning.code for warning in checked.warnings].count("data_limited") == 1
    assert textmi.sanity(run, PAIRS[::-1]).mismatched.mi_bits == pytest.approx(
        checked.mismatched.mi_bits
    )
    page = run.report().path.read_text(encoding="utf-8")
    assert "scored before the models learned from it" in page
    assert f"That gave {checked.shuffled.mi_bits:.2f}" in page
    assert f"the estimate was {run.halfway.mi_bits:.2f} bits" in page
    gaps = stored_pmi_bits() - stored_pmi_bits("other")
    assert textmi.compare(run, [other]).difference_bits == pytest.approx(gaps.mean())
    with pytest.raises(textmi.TextmiError, match="has learned from all of these"):
        run.score(PAIRS, contrastive=True)
    assert ONE_PASS.loads == 0
    assert run.score(PAIRS + NEW, contrastive=True).contrastive.pairs == 32


def test_seeds_are_averaged_and_the_sides_can_be_swapped():
    alone = [train(out=f"seed-{seed}", seed=seed) for seed in range(3)]
    train(seeds=2, both_directions=True)
    run = train(seeds=3, resume=True)
    assert run.seeds.mi_bits == pytest.approx([each.estimate.mi_bits for each in alone])
    expected = np.mean([stored_pmi_bits(each.path) for each in alone], axis=0)
    assert stored_pmi_bits() == pytest.approx(expected)
    assert run.score(PAIRS).estimate.ci95_bits == pytest.approx(run.estimate.ci95_bits)
    assert run.halfway.mi_bits == pytest.approx(np.mean([each.halfway.mi_bits for each in alone]))
    by_seed = [final_pmi_bits(each, NEW) for each in alone]
    assert run.score(NEW).pmi_bits == pytest.approx(np.mean(by_seed, axis=0))
    assert textmi.sanity(run, PAIRS[:150] + NEW).mismatched.pairs == 50 + 40
    swapped = train([(target, source) for source, target in PAIRS], out="swapped")
    assert run.reverse.mi_bits == pytest.approx(swapped.estimate.mi_bits, abs=0.5)


def test_it_filters_its_own_corpus_by_the_held_out_scores():
    pairs = WORD_FOR_WORD.sample(900, np.random.default_rng(0))
    noisy = [(NEW[n % 40][0] + f" {n}" if n % 9 == 0 else y, x) for n, (y, x) in enumerate(pairs)]
    run = train(noisy)
    filtered = textmi.filter_pairs(noisy, model=run, encoder="none", save="saved")
    assert filtered.to_pandas()["pmi_bits"].tolist() == pytest.approx(stored_pmi_bits())
    assert np.mean(filtered.keep == (np.arange(900) % 9 > 0)) > 0.9
    assert textmi.filter_pairs(noisy, model="saved").keep.tolist() == filtered.keep.tolist()


def test_without_its_score_table_its_own_pairs_are_leaks(cli):
    train()
    table = Path("run/scores.arrow")
    table.write_bytes(table.read_bytes()[:-99])
    assert cli("score", "run", write_tsv("p.tsv", PAIRS)).refused("damaged", table.name)
    table.unlink()
    assert cli("score", "run", "p.tsv", "--json").json["seen_pairs"] == 300
    assert cli("report", "run").refused(table.name)
    assert cli("sanity", "run").refused(table.name)


def test_in_folds_the_same_family_gets_splits():
    run = train(folds=2)
    assert [set(plan.splits) for plan in ONE_PASS.plans] == [{"train", "valid", "test"}] * 2
    assert not run.one_pass and "halfway" not in json.loads(Path("run/result.json").read_text())
