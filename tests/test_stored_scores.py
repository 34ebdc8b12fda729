"""A run keeps its held-out scores, so that what is said of it later needs no model."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from bigram import BIGRAM, BigramScorer
from support import ROOT, new_pairs, open_run, write_tsv
from tiny_models import saved_model

import textmi
from textmi.models import FAMILIES
from textmi.models.pretrained.base import Base
from textmi.scorer import Example

PAIRS = new_pairs(500, seed=1)
COUNTING = {"family": "bigram"}


@pytest.fixture(autouse=True)
def named(monkeypatch):
    monkeypatch.setitem(FAMILIES, "bigram", "bigram:BIGRAM")


@pytest.fixture
def scored(monkeypatch):
    """The pairs of each call that is made to a model."""
    calls, token_bits = [], BigramScorer.token_bits

    def recording(self, examples):
        calls.append([example[:2] for example in examples])
        return token_bits(self, examples)

    monkeypatch.setattr(BigramScorer, "token_bits", recording)
    return calls


def test_the_table_has_each_tokens_bits_and_a_bounded_mismatched_sample(scored):
    test = [("", "skipped"), *PAIRS[100:]]
    run = open_run(textmi.train(PAIRS[:90], valid=PAIRS[90:100], test=test, settings=COUNTING))
    valid_call, test_call = scored
    assert (valid_call, test_call[:400]) == (PAIRS[90:100], PAIRS[100:])
    mismatched = test_call[400:]
    assert len(mismatched) == 300 and not set(mismatched) & set(PAIRS)
    table, model = run.test_scores(run.split("test")), BIGRAM.load(run.folder, run.config, "cpu")
    assert table.token_bits("real")[0] is None
    for pairing, pairs in (("real", PAIRS[100:]), ("mismatched", mismatched)):
        expected = model.token_bits([Example(*pair) for pair in pairs])
        for stored, bits in zip(filter(None, table.token_bits(pairing)), expected, strict=True):
            for part in ("marginal", "conditional", "ends"):
                assert np.array_equal(getattr(stored, part), getattr(bits, part))


@pytest.mark.parametrize("options", [{}, {"folds": 3}, {"folds": 2, "seeds": 2}])
def test_reports_and_comparisons_need_no_model_and_agree_with_one(cli, monkeypatch, options):
    first = textmi.train(PAIRS, settings=COUNTING, out="first", **options)
    textmi.train(PAIRS, settings=COUNTING | {"smoothing": 2.0}, out="second", **options)
    mismatched_bits = textmi.sanity(first).mismatched.mi_bits
    commands = [("report", "first", "--beside", "second"), ("compare", "first", "second")]
    with monkeypatch.context() as patch:
        patch.setattr(BIGRAM, "load", lambda *_: pytest.fail("a model was loaded"))
        from_tables = [cli(*command, "--json").json for command in commands]
        assert cli("table", "first", "second").status == 0
        assert cli("sanity", "first", "--json").json["mismatched"]["mi_bits"] == mismatched_bits
    page = Path("report.html").read_bytes()
    for table in Path().rglob("scores.arrow"):
        table.unlink()
    assert [cli(*command, "--json").json for command in commands] == from_tables
    assert Path("report.html").read_bytes() == page


def test_a_saved_filter_leaves_the_table_out():
    run = textmi.train(PAIRS, settings=COUNTING, folds=2)
    textmi.filter_pairs(PAIRS, model=run, min_bits=0, save="saved")
    assert list(run.path.rglob("*.arrow")) and not list(Path("saved").rglob("*.arrow"))


def test_a_run_that_is_moved_or_replaced_after_loading_says_so():
    run = textmi.train(PAIRS, settings=COUNTING, out="run")
    shutil.move("run", "elsewhere")
    with pytest.raises(textmi.TextmiError, match="moved or deleted"):
        run.score(PAIRS)
    run = textmi.load("elsewhere")
    textmi.train(PAIRS[:400], settings=COUNTING, out="elsewhere", overwrite=True)
    with pytest.raises(textmi.TextmiError, match="has been replaced"):
        run.score(PAIRS)


def test_a_run_in_folds_has_each_folds_history():
    history = textmi.load(ROOT / "tests/format-3-runs/joined-folds/run").history
    assert [(e["fold"], e["epoch"]) for e in history] == [(f, n) for f in (1, 2) for n in (1, 2, 3)]


def test_a_pretrained_model_is_loaded_once_a_job_and_not_for_a_report(monkeypatch):
    base, loads, load = saved_model("llama")[3:], [], Base.load
    monkeypatch.setattr(Base, "load", lambda *given: loads.append(given) or load(*given))
    settings = {"base": base, "epochs": 1, "width": 8, "family": "joined"}
    run = textmi.train(write_tsv("p.tsv", PAIRS[:60]), settings=settings, folds=2, out="run")
    assert len(loads) == 1
    textmi.sanity(run)
    assert len(loads) <= 2
    code = "import sys, textmi; textmi.load('run').report(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "matplotlib" in modules and not {"transformers", "peft"} & set(modules)
