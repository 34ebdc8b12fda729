"""A run of each family, as `freeze_run.py` stores them. Never retrain these fixtures."""

import json
import os
import shutil
from pathlib import Path

import pytest
from freeze_run import BASE, ENTROPIES
from support import ROOT

import textmi

FIXTURES = ROOT / "tests"


@pytest.fixture(
    params=sorted(FIXTURES.glob("format-*-runs/*")),
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
def expected(request):
    """What the run scored when it was frozen. A copy of it is in `run`."""
    shutil.copytree(request.param / "run", "run")
    base = json.dumps(str(Path(shutil.copytree(BASE, "base")).resolve()))
    for config in Path("run").rglob("config.toml"):
        config.write_text(config.read_text().replace('"base"', base))
    return read_json(request.param / "scores.json")


def read_json(path):
    return json.loads(Path(path).read_text())


def assert_entropies(estimate, expected, bits):
    for key in ENTROPIES:
        assert getattr(estimate, key) == pytest.approx(expected[key], abs=bits)


def test_it_scores_as_it_did(expected, monkeypatch):
    if read_json("run/run.json")["format_version"] < 4:  # these keep fp32, even beside bf16
        monkeypatch.setattr("textmi.models.pretrained.reading.BF16_FROM_WIDTH", 0)
        monkeypatch.setattr("textmi.training.products.CPU_HAS_BF16", True)
    pairs = expected["pairs"]
    scores = textmi.load("run").score(pairs)
    assert "bf16" not in scores.estimate.signature
    for key in ENTROPIES:
        assert getattr(scores, key) == pytest.approx([pair[key] for pair in pairs], abs=0.01)


def test_its_controls_and_its_report_give_the_figures_that_they_gave(expected):
    checked = textmi.sanity("run")
    # Training amplifies the rounding, which differs between processors.
    assert_entropies(checked.shuffled, expected["shuffled"], bits=0.3)
    assert_entropies(checked.mismatched, expected["mismatched"], bits=0.01)
    report = textmi.load("run").report()
    assert_entropies(report.estimate, read_json("run/result.json"), bits=0.01)
    assert checked.shuffled.figures[2] in report.path.read_text(encoding="utf-8")


def test_a_training_of_format_3_that_stopped_in_its_second_fold_resumes():
    os.chdir(shutil.copytree(FIXTURES / "format-3-unfinished", "old"))
    settings = {"width": 8, "epochs": 3, "batch_tokens": 200, "second_try": False, "dropout": 0.0}
    settings |= {"target_vocabulary": 300, "source_vocabulary": 300}
    run = textmi.train(
        "pairs.tsv", config="tiny", settings=settings, folds=3, out="folds", resume=True
    )
    assert textmi.load("folds/folds/2").resumed_from_step == 4
    assert run.estimate.pairs == 160
    assert_entropies(run.estimate, read_json("unbroken-folds.json"), bits=0.3)
