"""Scores for a user's own columns: in a batch of a pipeline, and in an Excel workbook."""

import math
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import generated_pairs, read_jsonl, read_pairs, write_jsonl, write_tsv

import textmi
from textmi import TextmiError
from textmi.io import workbook

PAIRS = generated_pairs(12, seed=8)


@pytest.mark.parametrize("missing", [math.nan, np.float32("nan"), pd.NA, None])
@pytest.mark.parametrize("column", [list, lambda cells: np.array(cells, object), pd.Series])
def test_a_missing_text_in_a_batch_is_empty(trained, missing, column):
    (source, target), scorer = PAIRS[0], textmi.batch_scorer(trained)
    batch = {"source": [missing, source, source], "target": [target, missing, target]}
    table = scorer({name: column(cells) for name, cells in batch.items()} | {"w": [math.nan] * 3})
    assert table["skipped"].to_pylist() == ["empty", "empty", None]
    assert math.isnan(table["w"][0].as_py())
    alone = scorer({"source": column([missing]), "target": column([target])})
    assert alone["skipped"].to_pylist() == ["empty"]


def test_a_batch_that_is_no_table(trained):
    for batch in ({"source": ["a", 3], "target": ["b", "c"]}, {"source": ["a"], "target": []}):
        with pytest.raises(TextmiError, match="The batch is no table"):
            textmi.batch_scorer(trained)(batch)


def test_scores_in_a_workbook(cli, trained):
    score = "score", trained.path, write_tsv("p.tsv", [*PAIRS, ("", "alone")]), "--pairs"
    for name in ("s.jsonl", "s.xlsx", "s.xlsx"):  # an earlier file of scores is replaced
        assert cli(*score, name).status == 0
    header, *rows = openpyxl.load_workbook("s.xlsx").active.values
    assert [dict(zip(header, row, strict=True)) for row in rows] == [
        pytest.approx(row) for row in read_jsonl("s.jsonl")
    ]


def test_a_workbook_keeps_each_value(trained):
    texts = ["=1+1", "#N/A", "007", "a\rb\x07", "_x0041_"]
    frame = pd.DataFrame(zip(texts, texts[::-1], strict=True), columns=["source", "target"])
    frame = frame.assign(id=2**60 + 1, day=pd.Series([datetime(2020, 5, 17)] * 5, dtype=object))
    textmi.filter_pairs(frame, model=trained, min_bits=-9999, out="k.xlsx")
    assert read_pairs("k.xlsx") == list(zip(texts, texts[::-1], strict=True))
    first = openpyxl.load_workbook("k.xlsx").active[2]
    assert first[0].data_type == "s"
    assert [cell.value for cell in first[2:]] == [str(2**60 + 1), datetime(2020, 5, 17)]


def test_what_a_sheet_cannot_hold_is_refused_before_scoring(cli, trained, monkeypatch):
    monkeypatch.delattr("textmi.jobs.unfinished.Results.fill")
    monkeypatch.setattr(workbook, "MAX_SHEET_ROWS", 12)
    score = "score", trained.path, "--pairs=s.xlsx"
    assert cli(*score, write_tsv("p.tsv", PAIRS)).refused("no room for 12 rows", ".parquet")
    long = write_jsonl("p.jsonl", [{"source": "a", "target": "b", "page": "c" * 40_000}])
    assert cli(*score, long, "--with-columns").refused("line 1", "32,767")
