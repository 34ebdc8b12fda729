"""What a Python caller holds is a corpus, and only text is taken as text."""

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import corpus_of, write

from textmi import TextmiError

COLUMNS = {"talk": [7, 8], "de": ["eins", "zwei"], "en": ["one", "two"]}


def polars_frame(columns):
    return pytest.importorskip("polars").DataFrame(columns)


@pytest.mark.parametrize("make", [pd.DataFrame, pa.table, polars_frame, datasets.Dataset.from_dict])
def test_each_kind_of_table(make):
    rows = corpus_of(make(COLUMNS), source_column="en", target_column="de", group="talk")
    assert [(*row[:2], row.group) for row in rows] == [("one", "eins", "7"), ("two", "zwei", "8")]
    with pytest.raises(TextmiError, match=r"row 1.*'talk' holds 7 \(int\), not text"):
        list(corpus_of(make(COLUMNS), source_column="de", target_column="talk"))


def test_a_frame_with_numbered_columns_and_a_repeated_index():
    frame = pd.DataFrame([["eins", "one"], ["zwei", "two"]], index=["x", "x"])
    assert [row[:2] for row in corpus_of(frame)] == [("eins", "one"), ("zwei", "two")]
    corpus = corpus_of(frame, source_column=np.int64(1), target_column=0)
    assert [row[:2] for row in corpus] == [("one", "eins"), ("two", "zwei")]
    assert corpus.index.tolist() == ["x", "x"]
    assert corpus_of([("a", "b")]).index is None


def test_two_columns_of_one_name_are_refused():
    with pytest.raises(TextmiError, match="are 'de'"):
        corpus_of(pd.DataFrame([["a", "b", "c"]], columns=["de", "de", "en"]))


@pytest.mark.parametrize("missing", [None, pd.NA, pd.NaT, np.nan, np.float32("nan")])
def test_a_missing_text_is_empty(missing):
    pairs = [(np.str_("eins"), np.str_("one")), ("zwei", missing)]
    for given in (pairs, pd.DataFrame(pairs, dtype=object)):
        assert [row.skipped for row in corpus_of(given)] == [None, "empty"]


@pytest.mark.parametrize("value", [3, 2.5, True, [2], np.array([2, 3]), b"two"])
def test_what_is_not_text_is_refused_by_its_row(value):
    pairs = [("eins", "one"), ("zwei", value)]
    with pytest.raises(TextmiError, match=r"row 2: 'target' holds .*not text"):
        list(corpus_of(pairs))
    with pytest.raises(TextmiError, match=r"row 2 \(index 20\).*skip_bad_rows=True"):
        list(corpus_of(pd.DataFrame(pairs, index=[10, 20])))


def test_an_error_in_python_names_the_keyword():
    with pytest.raises(TextmiError, match="with `source_column` and `target_column`"):
        corpus_of(write("p.tsv", "a\tb\tc\n"))
