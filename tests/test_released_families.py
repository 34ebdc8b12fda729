"""Runs of format 3, of each family that it had, over a tiny random base. Never retrain them."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support import ROOT

import textmi

FIXTURES = ROOT / "tests" / "format-3-families"
ENTROPIES = ("h_x_bits", "h_x_given_y_bits")
each_run = pytest.mark.parametrize("name", ["joined", "joined-folds", "mixture", "transformer"])


@pytest.fixture(autouse=True)
def beside_the_runs(in_own_folder):
    os.chdir(shutil.copytree(FIXTURES, "old"))
    for config in Path().rglob("config.toml"):
        base = json.dumps(str(Path.cwd() / "base"))
        config.write_text(config.read_text().replace('"base"', base))


def released(name):
    return json.loads(Path("scores.json").read_text())[name]


def assert_entropies(estimate, expected, bits):
    for key in ENTROPIES:
        assert getattr(estimate, key) == pytest.approx(expected[key], abs=bits)


@each_run
def test_it_scores_as_it_did(name):
    pairs = released(name)["pairs"]
    scores = textmi.load(name).score(pairs)
    for key in ENTROPIES:
        assert getattr(scores, key) == pytest.approx([pair[key] for pair in pairs], abs=0.01)


@each_run
def test_its_controls_and_its_report_give_the_released_figures(name):
    checked = textmi.sanity(name)
    # Training amplifies the rounding, which differs between processors.
    assert_entropies(checked.shuffled, released(name)["shuffled"], bits=0.3)
    assert_entropies(checked.mismatched, released(name)["mismatched"], bits=0.01)
    report = textmi.load(name).report()
    assert_entropies(report.estimate, json.loads(Path(name, "result.json").read_text()), bits=0.01)
    assert checked.shuffled.figures[2] in report.path.read_text(encoding="utf-8")


def test_a_training_that_stopped_in_its_second_fold_resumes():
    settings = {"width": 8, "epochs": 3, "batch_tokens": 200, "second_try": False, "dropout": 0.0}
    settings |= {"target_vocabulary": 300, "source_vocabulary": 300}
    run = textmi.train(
        "pairs.tsv", config="tiny", settings=settings, folds=3, out="unfinished", resume=True
    )
    assert textmi.load("unfinished/folds/2").resumed_from_step == 4
    assert run.estimate.pairs == 160
    assert_entropies(run.estimate, released("unfinished"), bits=0.3)
