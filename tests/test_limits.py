"""Input past a stated limit is refused without exhausting memory first."""

import gzip
import subprocess
import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import workbook, zipped
from support import (
    COMMAND,
    corpus_of,
    new_pairs,
    read_pairs,
    write,
    write_jsonl,
    write_tsv,
)

from textmi import TextmiError
from textmi.data import vocabularies as subwords
from textmi.io import spreadsheet
from textmi.io.columns import MAX_NESTING
from textmi.io.lines import MAX_LINE_BYTES
from textmi.training.config import MAX_PAIR_TOKENS

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's ulimit -v")


def capped(*arguments, stdin=None):
    """Under 4 GB of address space. The time limit only ends a hang."""
    command = ["bash", "-c", 'ulimit -v 4000000; exec "$@"', "-", *COMMAND, *map(str, arguments)]
    return subprocess.run(command, stdin=stdin, capture_output=True, text=True, timeout=120)


def bomb(name, unit, start=b""):
    """A few megabytes that unpack to 8 GB."""
    member = gzip.compress(unit * ((1 << 23) // len(unit)))
    return write(name, gzip.compress(start) + member * 1024)


def huge_cell():
    table = pa.table({"source": ["a" * (200 << 20)], "target": ["b"]})
    pq.write_table(table, "p.parquet", compression="zstd", write_statistics=False)
    return "p.parquet"


@needs_linux
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: bomb("p.tsv.gz", b"a"), "line 1: longer than the limit"),
        (lambda: bomb("p.jsonl.gz", b"\n"), "blank lines"),
        (lambda: bomb("p.csv.gz", b"words\n", b'source,target\na,"'), "line 2: a quote opens"),
        (lambda: write("p.jsonl", '{"a":' * 100_000 + "1" + "}" * 100_000), "nested deeper"),
        (huge_cell, "over the limit"),
    ],
    ids=["no line ends", "only line ends", "open quote", "nesting", "parquet"],
)
def test_refused_within_the_cap(make, cause):
    result = capped("train", make())
    assert result.returncode == 2
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: [write("p.tmx", "<tmx>" + "<tu>" * 100_000)], "nested deeper"),
        (lambda: [write("p.json", "[" + '{"a":' * 100_000)], "nested deeper"),
        (lambda: [bomb("p.json.gz", b" ", b"[{}")], "blank for over the limit"),
        (lambda: [bomb("p.tmx.gz", b" ", b"<tmx>")], "between two, is over the limit"),
        (lambda: [bomb("p.sgm.gz", b"a" * 999 + b"\n", b"<seg>")] * 2, "within the limit"),
        (lambda: [bomb("p.sgm.gz", b"a" * 999 + b"\n")] * 2, "no <seg> within the limit"),
        (lambda: [write("p.zip", zipped({"p.tsv": (b"a" * 9999 + b"\tb\n") * 7000}))], "200 times"),
        (lambda: [bomb("p.tsv.gz", b"a\t" + b"b" * 9999 + b"\n")], "200 times its size"),
        (lambda: [bomb("p.json.gz", b"a", b'[{"source": "')], "over the limit"),
        (lambda: [bomb("p.tmx.gz", b"a", b"<tmx><body><tu><tuv><seg>")], "over the limit"),
    ],
)
def test_each_reader_stops_at_its_limit(make, cause):
    with pytest.raises(TextmiError, match=cause):
        read_pairs(*make())


@pytest.mark.parametrize("ending", ["tsv", "csv", "jsonl"])
def test_a_very_wide_table_is_refused_at_once(ending):
    names = [f"c{place}" for place in range(50_000)]
    record = dict.fromkeys(names, "a b")
    rows = [names, record.values(), record.values()]
    path = (
        write_jsonl("p.jsonl", [record] * 3)
        if ending == "jsonl"
        else write_tsv(f"p.{ending}", rows)
    )
    started = time.process_time()
    with pytest.raises(TextmiError, match="columns"):
        read_pairs(path)
    assert time.process_time() - started < 3


@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u0f73"])
def test_a_letter_with_too_many_marks_is_a_bad_row(marks):
    text = "a" + marks * 60_000
    aligned = [write("s", f"b\n{text}\n"), write("t", "B\nA\n")]
    for given in (aligned, write("p.tsv", f"b\tB\n{text}\tA\n"), [("b", "B"), (text, "A")]):
        with pytest.raises(TextmiError, match=r" 2: .*255 combining marks"):
            list(corpus_of(given))
        assert [row.skipped for row in corpus_of(given, skip_bad_rows=True)] == [None, "bad_row"]


def test_a_workbook_is_refused_by_its_unpacked_size(monkeypatch):
    monkeypatch.setattr(spreadsheet, "MAX_WORKBOOK_BYTES", 20_000)
    assert len(read_pairs(write("p.xlsx", workbook([("a 1", "b 1")])))) == 1
    with pytest.raises(TextmiError, match=r"limit of 20,000 bytes.*CSV"):
        read_pairs(write("p.xlsx", workbook([("a 1", "b 1")] * 200)))


def test_a_vocabulary_is_learned_from_an_even_sample_of_text_without_spaces(monkeypatch):
    monkeypatch.setitem(subwords.SAMPLE_CHARACTERS, 200, 5000)
    lines = [chr(0x4E00 + number) * 1000 for number in range(32)]
    learned = subwords.Subwords.learn([*lines, "a rare word"], 1000)
    assert {line[0] for line in lines} & {*learned.names} == {line[0] for line in lines[::8]}
    assert "w" in learned.names


@needs_linux
def test_endless_standard_input():
    with open("/dev/zero", "rb") as endless:  # noqa: PTH123
        result = capped("train", "-", stdin=endless)
    assert result.returncode == 2
    assert "longer than the limit" in result.stderr


@needs_linux
def test_pairs_at_and_past_the_token_limit(trained):
    rows = [("~" * 1000, "~" * 1000), ("a", "b " * (MAX_LINE_BYTES // 2 - 1))]
    result = capped("score", trained.path, write_tsv("p.tsv", new_pairs(5, seed=3) + rows))
    assert "1 over the length limit" in result.stdout
    assert "6 pairs" in result.stdout
    assert "higher max_tokens" in result.stderr


def test_input_at_the_limits_is_read(cli):
    text = "a" * (MAX_LINE_BYTES - 2)
    assert read_pairs(write("p.tsv", f"{text}\tb\r\n")) == [(text, "b")]
    nested = "x"
    for _ in range(MAX_NESTING - 1):
        nested = {"in": nested}
    record = {"source": "a", "target": "b", "more": nested}
    assert read_pairs(write_jsonl("p.jsonl", [record])) == [("a", "b")]
    deeper = write_jsonl("q.jsonl", [record | {"more": [nested]}])
    assert cli("train", deeper).refused(f"limit of {MAX_NESTING} levels")
    too_many = f"max_tokens={MAX_PAIR_TOKENS + 1}"
    assert cli("train", "p.tsv", "--set", too_many).refused(MAX_PAIR_TOKENS)
