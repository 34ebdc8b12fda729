"""Rows come back as they went in, and no output replaces data."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import PAIRS, RECORDS, SAMPLES, SGM_SOURCE, SGM_TARGET, SOURCES, TARGETS, TMX
from support import corpus_of, read_jsonl, read_pairs, write, write_jsonl

from textmi import TextmiError
from textmi.filter.untranslated import is_copy
from textmi.io.files import atomic_paths, write_bytes
from textmi.io.kept_rows import RowWriter
from textmi.io.parquet import GROUP_ROWS
from textmi.io.writing import spreadsheet_cell, write_table
from textmi.runs.outputs import check_output


def filtered(given, kept, removed=None, drop=(1,), **options):
    """Writes as `filter` does, having removed the rows in `drop` and those that are skipped."""
    corpus = corpus_of(given, **options)
    paths = ([*map(Path, names.split())] if names else None for names in (kept, removed))
    writer = RowWriter(corpus, *paths)
    reasons = [row.skipped or "low_pmi" * (n in drop) for n, row in enumerate(corpus)]
    index, bits = np.arange(len(reasons)), np.arange(len(reasons), dtype=float)
    kept, reasons = [not reason for reason in reasons], [reason or None for reason in reasons]
    verdicts = {"index": index, "score": bits, "pmi_bits": bits, "kept": kept}
    writer.write(pa.table(verdicts | {"reason": pa.array(reasons, pa.string())}))
    return [notice.code for notice in writer.notices]


def typed_table():
    nanoseconds = [1_700_000_000_123_456_789, None, 1]
    return pa.table(
        {
            "source": SOURCES.splitlines(),
            "target": pa.array(TARGETS.splitlines()).dictionary_encode(),
            "id": pa.array([2**64 - 1, 1, 2**63], pa.uint64()),
            "seen": pa.array(nanoseconds, pa.timestamp("ns", "UTC")),
            "clock": pa.array([123_456_789, None, 1], pa.time64("ns")),
            "more": pa.array([{"a": [1]}, None, {"a": []}], pa.struct({"a": pa.list_(pa.int8())})),
        }
    )


def test_parquet_keeps_its_values_and_types():
    table = typed_table()
    pq.write_table(table[:2], "0.parquet")
    pq.write_table(table[2:], "1.parquet")
    filtered(["0.parquet", "1.parquet"], "k.parquet", "r.parquet")
    kept, removed = pq.read_table("k.parquet"), pq.read_table("r.parquet")
    assert kept.schema.types == pq.read_schema("0.parquet").types
    assert kept.drop_columns("target").equals(table.take([0, 2]).drop_columns("target"))
    assert removed.select(["id", "index", "reason"]).to_pylist() == [
        {"id": 1, "index": 1, "reason": "low_pmi"}
    ]


def test_a_data_frame_keeps_its_types():
    frame = typed_table().select(["source", "target", "id", "seen"]).to_pandas()
    filtered(frame, "k.parquet", drop=())
    pd.testing.assert_frame_equal(pd.read_parquet("k.parquet"), frame)


@pytest.mark.parametrize(
    ("column", "out"), [("seen", "k.jsonl"), ("more", "k.csv"), ("clock", "k.tsv")]
)
def test_a_format_that_cannot_hold_a_value_is_refused_at_once(column, out):
    pq.write_table(typed_table().select(["source", "target", column]), "p.parquet")
    with pytest.raises(TextmiError, match=rf"Cannot write {out}.*\.parquet"):
        RowWriter(corpus_of("p.parquet"), Path(out), None)
    assert [path.name for path in Path().iterdir()] == ["p.parquet"]


def test_json_numbers_stay_numbers():
    more = [{"id": 2**64 - 1, "n": 1, "in": {"a": [2]}}, {"id": 1, "n": 2.5, "in": {"a": [3]}}]
    records = [pair | extra for pair, extra in zip(RECORDS, more, strict=False)]
    path = write("p.json", json.dumps(records, indent=1).replace("2.5", "2.50"))
    filtered(path, "k.parquet", "r.jsonl")
    assert pq.read_table("k.parquet").to_pylist() == records[:1]
    assert read_jsonl("r.jsonl") == [records[1] | {"index": 1, "pmi_bits": 1, "reason": "low_pmi"}]
    assert '"n": 2.50' in Path("r.jsonl").read_text()
    filtered(path, "k.json", drop=())
    assert json.loads(Path("k.json").read_text()) == records


@pytest.mark.parametrize("late", ['"x"', "true", "1e999", str(2**70), "0.12345678901234567891"])
def test_a_late_value_that_parquet_cannot_hold_is_refused_at_once(late):
    line = '{"source": "a", "target": "b", "n": %s}\n'
    corpus = corpus_of(write("p.jsonl", line % "1.5" * GROUP_ROWS + line % late))
    with pytest.raises(TextmiError, match="the column 'n'"):
        RowWriter(corpus, Path("k.jsonl"), Path("r.parquet"))


@pytest.mark.parametrize("removed", ["r.jsonl", "r.tsv", "r.csv", "r.parquet"])
@pytest.mark.parametrize(
    ("name", "good", "bad", "shown"),
    [
        ("p.tsv", b"a 1\tA\n", b"b\tB\tstray\n", "stray"),
        ("p.tsv", b"a 1\tA\n", b"caf\xe9\tB\n", r"caf\xe9"),
        ("p.csv", b"a 1,A\n", b'"b"stray,B\n', '"b"stray,B'),
        ("p.jsonl", b'{"source": "a", "target": "A"}\n', b'{"source": "cut\n', '{"source": "cut'),
    ],
)
def test_an_unreadable_row_is_among_the_removed(name, good, bad, shown, removed):
    filtered(write(name, good + bad + good), "k.jsonl", removed, drop=(), skip_bad_rows=True)
    assert len(read_jsonl("k.jsonl")) == 2
    (row,) = corpus_of(removed, source_column="reason", target_column="raw")
    assert row.source == "bad_row"
    assert shown in row.target


def test_aligned_files_come_out_aligned_and_in_their_own_encodings():
    given = [write("a.de", f" {SOURCES}\n".encode("latin-1")), write("a.en", f"{TARGETS}x\n")]
    filtered(given, "k.de.gz k.en", "r.de r.en", drop=(0,), encoding=["latin-1", "utf-8"])
    assert gzip.decompress(Path("k.de.gz").read_bytes()) == b"\xc4pfel & Birnen\neins < zwei\n"
    assert Path("k.en").read_text() == "Apples & pears\n1 < 2\n"
    assert Path("r.de").read_text() == " Guten Tag\n\n"
    assert Path("r.en").read_text() == "Good day\nx\n"


@pytest.mark.parametrize("ending", ["tsv.gz", "jsonl.zst", "csv.bz2", "json.xz", "parquet.zip"])
def test_compression_follows_the_name(ending):
    filtered([write("a.de", SOURCES), write("a.en", TARGETS)], f"k.{ending}")
    assert read_pairs(f"k.{ending}") == PAIRS[::2]


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16"])
def test_tmx_comes_back_with_each_kept_unit_whole(encoding):
    text = TMX.replace("UTF-8", encoding)
    filtered(write("p.tmx", text.encode(encoding)), "k.tmx", "r.tmx.zip")
    second = text[text.index('<tu tuid="2"') : text.index('<tu tuid="3"')]
    assert Path("k.tmx").read_bytes() == text.replace(second, "").encode(encoding)
    assert read_pairs("r.tmx.zip") == PAIRS[1:2]


@pytest.mark.parametrize("name", ["p.xlf", "p.de-en"])
def test_other_formats_come_back_as_themselves(name):
    filtered(write(name, SAMPLES[name]), f"all.{name}", drop=())
    assert Path(f"all.{name}").read_bytes() == SAMPLES[name]
    filtered(name, f"k.{name}")
    assert read_pairs(f"k.{name}") == PAIRS[::2]


def test_segment_files_come_back_with_their_markup():
    filtered([write("de.sgm", SGM_SOURCE), write("en.sgm", SGM_TARGET)], "k.de.sgm k.en.sgm")
    second = '<seg id="2">&Auml;pfel & Birnen</seg>\n'
    assert Path("k.de.sgm").read_text() == SGM_SOURCE.replace(second, "")
    assert read_pairs("k.de.sgm", "k.en.sgm") == PAIRS[::2]


@pytest.mark.parametrize(
    ("name", "out"), [("p.json", "k.tmx"), ("p.json", "k.de k.en"), ("p.xliff", "k.xliff")]
)
def test_a_format_that_the_input_cannot_fill_is_refused(name, out):
    with pytest.raises(TextmiError, match="Name one table"):
        filtered(write(name, SAMPLES[name]), out)


def test_a_formula_in_a_tsv_is_guarded_or_warned_of():
    write_table(Path("p.tsv"), {"a": str, "b": float}, [{"a": "=1+1", "b": -2.5}])
    assert Path("p.tsv").read_text() == "a\tb\n'=1+1\t-2.5\n"
    assert filtered(write("q.tsv", "=1+1\ttwo\n"), "k.tsv", drop=()) == ["formula_cells"]
    assert Path("k.tsv").read_text() == "=1+1\ttwo\n"


@pytest.mark.parametrize("number", ["-1,50", "-.5", "+1.234,5", "-1e-3", "-12%", "-1 000"])
def test_a_number_is_no_formula(number):
    assert spreadsheet_cell(number) == number
    assert spreadsheet_cell(f"{number}+A1") == f"'{number}+A1"


@pytest.mark.parametrize("ending", ["csv", "tsv"])
def test_a_converted_table_guards_its_formulas(ending):
    path = write_jsonl("p.jsonl", [{"source": "=1+1", "target": "-1,50"}])
    assert filtered(path, f"k.{ending}", drop=()) == ["formula_cells"]
    assert read_pairs(f"k.{ending}") == [("'=1+1", "-1,50")]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "written", "named"),
    [("\ufeff", "utf-8", None), ("", "cp1252", "cp1252"), ("\ufeff", "utf-16-be", "utf-16")],
)
@pytest.mark.parametrize(
    ("ending", "top", "rows"),
    [
        ("csv", ["Meine Sätze", 'Source;"Target"'], ['"a;\n\nä"; A', '"b\nb";B', "- A dog.;=1+1"]),
        ("tsv", [], ['"ä 1\t A', "b 2\tB", "- A dog.\t=1+1"]),
    ],
)
def test_kept_rows_are_their_own_bytes(ending, top, rows, mark, written, named, line_end):
    def saved(lines):
        return (mark + "".join(line + line_end for line in top + lines)).encode(written)

    path = write(f"p.{ending}", saved(rows))
    for drop in (0, 1):
        warnings = filtered(path, f"k.{ending}", "r.csv", drop=(drop,), encoding=named)
        assert Path(f"k.{ending}").read_bytes() == saved(rows[:drop] + rows[drop + 1 :])
        assert warnings == ["formula_cells"]
        assert pd.read_csv("r.csv")["index"].tolist() == [drop]


def test_shards_come_out_as_one_file_under_one_header():
    paths = [write(f"{n}.csv", f'\ufeffsource;target\n"a{n}";A\nb{n};B') for n in range(2)]
    filtered(paths, "k.csv", drop=(3,))
    assert Path("k.csv").read_text() == '\ufeffsource;target\n"a0";A\nb0;B\n"a1";A\n'


@pytest.mark.parametrize(
    ("more", "out", "cause"),
    [
        ("a\tb", "k.tsv", "line 2 of the input holds a tab"),
        ("\ud800", "k.csv", "half of a surrogate pair"),
        ("\ud800", "k.parquet", "the column 'more'"),
        ({}, "k.parquet", "objects with no fields"),
    ],
)
def test_a_value_that_cannot_be_written_is_refused_at_once(more, out, cause):
    path = write_jsonl("p.jsonl", [RECORDS[0], RECORDS[1] | {"more": more}])
    with pytest.raises(TextmiError, match=cause):
        RowWriter(corpus_of(path, source_column="source"), out, None)


def test_shards_of_different_types_cannot_become_one_parquet_file():
    for number, extra in enumerate([1, "one"]):
        pq.write_table(pa.Table.from_pylist([RECORDS[0] | {"n": extra}]), f"{number}.parquet")
    with pytest.raises(TextmiError, match="the shards differ"):
        RowWriter(corpus_of(["0.parquet", "1.parquet"]), "k.parquet", None)


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o400])
def test_a_replaced_file_keeps_its_mode(mode):
    path = write("k.tsv", "old")
    path.chmod(mode)
    write_bytes(path, b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode)


@pytest.mark.skipif(sys.platform != "linux", reason="the full disk is Linux's file size limit")
@pytest.mark.parametrize("long_side", [0, 1])
def test_aligned_outputs_stay_old_if_the_disk_fills_in_the_last_buffer(long_side):
    for side, name in enumerate(["a.de", "a.en"]):
        write(name, "word " * (400 if side == long_side else 1) + "\n")
    outputs = [write(name, "old") for name in ("k.de", "k.en", "r.jsonl")]
    program = """
import resource, pyarrow
from textmi.io.kept_rows import RowWriter
from textmi.io.opening import open_reader
from textmi.io.options import ReadOptions
writer = RowWriter(open_reader(["a.de", "a.en"], ReadOptions()), ["k.de", "k.en"], "r.jsonl")
verdicts = pyarrow.table({"kept": [True]})
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
writer.write(verdicts)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "File too large" in result.stderr
    assert [path.read_text() for path in outputs] == ["old"] * 3
    assert len([*Path().iterdir()]) == 5


def test_files_stay_old_if_a_later_one_cannot_take_its_name():
    paths = [write("first", "old"), Path("second"), Path("third")]
    with pytest.raises(IsADirectoryError), atomic_paths(paths) as scratches:
        for scratch in scratches:
            scratch.write_text("new")
        paths[2].mkdir()
    assert paths[0].read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["first", "third"]


def test_vowel_signs_tell_words_apart():
    pairs = [("काम", "कम"), ("ไม้", "ไม่"), ("काम।", "काम"), ("Same_text!", "same  text")]
    assert [is_copy(*pair) for pair in pairs] == [False, False, True, True]


def test_no_spelling_of_an_input_folders_file_can_be_an_output():
    Path("set").mkdir()
    write_jsonl("set/train.jsonl", RECORDS)
    write_jsonl("set/test.jsonl", RECORDS)
    Path("soft.jsonl").symlink_to("set/train.jsonl")
    Path("door").symlink_to("set")
    os.link("set/train.jsonl", "hard.jsonl")
    inputs = corpus_of("set").paths
    spellings = ["set/../set/train.jsonl", "door/train.jsonl", "soft.jsonl", "hard.jsonl"]
    for output in [*spellings, "set/valid.jsonl"]:
        with pytest.raises(TextmiError, match="also an input"):
            check_output(Path(output), inputs)
    check_output(Path("set/scores.jsonl"), inputs)


def test_an_output_cannot_become_a_shard_of_its_input():
    Path("set").mkdir()
    write_jsonl("set/0.jsonl", RECORDS)
    with pytest.raises(TextmiError, match="lies in the input folder"):
        check_output(Path("set/kept.jsonl"), corpus_of("set").paths, overwrite=True)


def test_what_standard_input_reads_cannot_be_an_output(monkeypatch):
    with write("x.tsv", "a\tb\n").open() as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        with pytest.raises(TextmiError, match="also an input"):
            check_output(Path("x.tsv"), corpus_of("-").paths, overwrite=True)


def test_no_file_of_a_run_can_be_an_output_even_if_the_run_is_no_input(trained):
    own = [path for path in trained.path.rglob("*") if path.is_file()]
    assert len(own) > 8
    for path in [*own, trained.path / "sanity.json"]:
        with pytest.raises(TextmiError, match="a file of the run"):
            check_output(path, [])
    check_output(trained.path / "report.html", [])
