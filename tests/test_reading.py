"""A file as people save it gives the clean file's pairs, or a message that names the cause."""

import bz2
import gzip
import io
import lzma
import sys
from pathlib import Path

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import corpus_of, read_pairs, write, write_jsonl

from textmi import TextmiError

PAIRS = [("größer", "bigger"), ("zwei, drei", "two, three"), ("vier", "four")]
SOURCES, TARGETS = ("".join(f"{pair[side]}\n" for pair in PAIRS) for side in (0, 1))
TSV = "".join(f"{source}\t{target}\n" for source, target in PAIRS)
CSV = 'source,target\ngrößer,bigger\n"zwei, drei","two, three"\nvier,four\n'
JSONL = "".join(f'{{"source": "{source}", "target": "{target}"}}\n' for source, target in PAIRS)
SAVINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "no final newline": str.rstrip,
    "blank lines at the end": lambda text: text + "\n \n\n",
    "decomposed": lambda text: text.replace("ö", "o\u0308"),
}


@pytest.mark.parametrize("inside", ["\u2028", "\x85", "\f", "\r"])
def test_only_lf_and_crlf_end_a_line(inside):
    expected = [(f"a{inside}b", "A"), ("c", "C")]
    assert read_pairs(write("s", f"a{inside}b\nc\n"), write("t", "A\nC\n")) == expected
    assert read_pairs(write("p.tsv", f"a{inside}b\tA\nc\tC\n")) == expected
    assert read_pairs(write("p.csv", f"source,target\na{inside}b,A\nc,C\n")) == expected


@pytest.mark.parametrize("saving", SAVINGS)
def test_ways_of_saving_change_nothing(saving):
    save = SAVINGS[saving]
    inputs = [[write("s", save(SOURCES)), write("t", TARGETS)]]
    tables = {"p.tsv": TSV, "p.csv": CSV, "p.jsonl": JSONL}
    inputs += [[write(name, save(text))] for name, text in tables.items()]
    for paths in inputs:
        assert [row[:2] for row in corpus_of(paths)] == PAIRS


@pytest.mark.parametrize(("ending", "library"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compression(ending, library):
    packed = library.compress(TSV.encode())
    assert read_pairs(write(f"p.tsv.{ending}", packed)) == PAIRS
    with pytest.raises(TextmiError, match="cut short"):
        read_pairs(write(f"cut.tsv.{ending}", packed[:-9]))


def test_unequal_files_are_refused_before_training(cli):
    result = cli("train", write("a.de", "a\nb\nc\n"), write("a.en", "A\nB\n"), "--out", "run")
    assert result.refused("a.de has 3 lines", "a.en has 2")
    assert not list(Path().glob("run*"))


def test_an_empty_line_shifts_nothing():
    rows = list(corpus_of([write("s", "a\n\nc\n"), write("t", "A\nB\nC\n")]))
    assert [row.skipped for row in rows] == [None, "empty", None]
    assert rows[2][:2] == ("c", "C")


@pytest.mark.parametrize(("encoding", "line"), [("latin-1", 2), ("utf-16", 1), ("utf-16-le", 1)])
def test_other_encodings_are_named_not_guessed(cli, encoding, line):
    path = write("p.tsv", f"eins\tone\n{TSV}".encode(encoding))
    assert cli("train", path).refused(f"p.tsv, line {line}", "--encoding")
    assert read_pairs(path, encoding=encoding)[1:] == PAIRS


def test_quotes_in_a_tsv_are_text():
    path = write("p.tsv", '"Stop\tHalt\nGo\tLos\nNow"\tJetzt\n')
    assert read_pairs(path) == [('"Stop', "Halt"), ("Go", "Los"), ('Now"', "Jetzt")]


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("p.tsv", "a 1\tA\n", b"b\tB\textra\n"),
        ("p.tsv", "a 1\tA\n", b"b\xe9\tB\n"),
        ("p.csv", "a 1,A\n", b'"b"c,B\n'),
        ("p.jsonl", '{"source": "a 1", "target": "A"}\n', b'{"source": "b"\n'),
        ("p.jsonl", '{"source": "a 1", "target": "A"}\n', b'{"source": "b"}\n'),
        (
            "p.jsonl",
            '{"source": "a 1", "target": "A"}\n',
            b'{"source": "\\ud800", "target": "B"}\n',
        ),
    ],
)
def test_an_unreadable_row_is_an_error_or_a_counted_skip(cli, trained, name, good, bad):
    path = write(name, good.encode() * 2 + bad + good.encode())
    assert cli("score", trained.path, path).refused(f"{name}, line 3", "--skip-bad-rows")
    result = cli("score", trained.path, path, "--skip-bad-rows", "--json").json
    assert (result["pairs"], result["skipped"]) == (3, {"bad_row": 1})


@pytest.mark.parametrize(
    "text",
    [
        "Source;TARGET\ngrößer;bigger\nzwei, drei;two, three\nvier;four\n",
        CSV.replace("vier", ",\n\nvier"),
        "My corpus,\n,\n" + CSV,
        "My corpus\n" + CSV,
        'id,target,source\n1,bigger,größer\n2,"two, three","zwei, drei"\n3,four,vier\n',
        CSV.replace("\n", ",,\n"),
    ],
)
def test_csv_from_a_spreadsheet(text):
    assert [row[:2] for row in corpus_of(write("p.csv", text))] == PAIRS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('source,target\na,"open\nb,B\nc,C\n', "line 2: a quote opens"),
        ("made by,me\nsource,target\na,A\n", "above the header"),
        ("a,b;c\nd,e;f\n", "`delimiter`"),
        ("source,target,target\na,b,c\n", "two columns are 'target'"),
    ],
)
def test_an_ambiguous_csv_names_the_cause(text, cause):
    with pytest.raises(TextmiError, match=cause):
        read_pairs(write("p.csv", text))


@pytest.mark.parametrize("cell", ["NA", "null", "007", "1e3", "TRUE"])
def test_no_cell_is_retyped(cell):
    assert read_pairs(write("p.csv", f"source,target\n{cell},{cell}\n")) == [(cell, cell)]
    assert read_pairs(write("p.tsv", f"source\ttarget\n{cell}\t{cell}\n")) == [(cell, cell)]


def test_a_json_number_stays_as_typed():
    assert read_pairs(write("p.jsonl", '{"source": 1e3, "target": 1.50}')) == [("1e3", "1.50")]


def test_a_line_break_inside_a_text():
    assert read_pairs(write_jsonl("p.jsonl", [{"source": "a\nb", "target": "A"}])) == [
        ("a\nb", "A")
    ]
    assert read_pairs(write("p.csv", 'source,target\r\n"a\r\nb",A\r\n')) == [("a\nb", "A")]


def test_nested_fields_in_every_kind_of_record():
    records = [{"id": "x", "translation": {"de": de, "en": en}} for de, en in PAIRS]
    pq.write_table(pa.Table.from_pylist(records), "p.parquet")
    swap = {"source_column": "translation.en", "target_column": "translation.de"}
    for given in (
        write_jsonl("p.jsonl", records),
        "p.parquet",
        datasets.Dataset.from_list(records),
    ):
        assert [row[:2] for row in corpus_of(given)] == PAIRS
        assert [row[1::-1] for row in corpus_of(given, **swap)] == PAIRS


def test_columns_that_cannot_be_told_are_listed(cli):
    path = write_jsonl("p.jsonl", [{"de": "a", "en": "b", "fr": "c"}])
    assert cli("train", path).refused("'de', 'en', 'fr'", "--source-column", "--target-column")
    assert read_pairs(path, source_column="3", target_column="de") == [("c", "a")]


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TSV.encode())))
    corpus = corpus_of("-")
    assert [row[:2] for row in corpus] == [row[:2] for row in corpus] == PAIRS


def test_a_hub_dataset_with_its_configuration_and_split(cli, trained, monkeypatch, tmp_path):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    Path("set").mkdir()
    write("set/two.jsonl", JSONL.split("\n", 1)[1])
    write("set/three.jsonl", JSONL)
    files = "[{split: test, path: two.jsonl}, {split: validation, path: three.jsonl}]"
    write("set/README.md", f"---\nconfigs:\n- config_name: de-en\n  data_files: {files}\n---\n")
    score = ("score", trained.path, "hf:set", "--hf-config", "de-en", "--json")
    assert cli(*score).json["pairs"] == 2
    assert cli(*score, "--split", "valid").json["pairs"] == 3
    assert cli(*score, "--split", "train").refused("test, valid")


@pytest.mark.parametrize("last", ["\r", "", "\n"])
def test_a_table_whose_lines_end_in_cr(last):
    for name, text in {"p.csv": CSV, "p.tsv": TSV, "p.jsonl": JSONL}.items():
        assert read_pairs(write(name, text.rstrip().replace("\n", "\r") + last)) == PAIRS
    path = write("p.csv", f'source,target\r"a\nb\nc\nd",A\re,E{last}')
    assert read_pairs(path) == [("a\nb\nc\nd", "A"), ("e", "E")]


def test_aligned_files_whose_lines_end_in_cr_are_refused():
    with pytest.raises(TextmiError, match="CR alone"):
        read_pairs(write("s", SOURCES.replace("\n", "\r")), write("t", TARGETS.replace("\n", "\r")))


def test_a_tsv_with_a_quoted_header_is_quoted_throughout():
    path = write("p.tsv", '"source"\t"target"\n"Er sagte ""ja"""\t"a\tb"\n')
    assert read_pairs(path) == [('Er sagte "ja"', "a\tb")]


def test_a_tsv_that_pandas_wrote_loses_its_quoting():
    pairs = [*PAIRS, ('Er sagte "ja".', "He said yes.")]
    pd.DataFrame(pairs).to_csv("p.tsv", sep="\t", index=False, header=False)
    assert read_pairs("p.tsv") == pairs
    assert read_pairs("p.tsv", format="tsv")[-1][0] == '"Er sagte ""ja""."'
    assert read_pairs(write("q.tsv", f'{TSV}"Ja, gut."\t"Yes, fine."\n'))[-1][0] == '"Ja, gut."'


def test_a_tsv_of_one_empty_quoted_cell_is_refused():
    with pytest.raises(TextmiError, match="only one column"):
        read_pairs(write("p.tsv", '""\n'))


def test_quoting_that_starts_late_in_a_tsv_is_asked_about():
    path = write("p.tsv", TSV * 20 + '"Er sagte ""ja""."\tHe said yes.\n')
    with pytest.raises(TextmiError, match=r"line 61 is quoted.*format='csv'.*format='tsv'"):
        read_pairs(path)
    assert read_pairs(path, format="csv", no_header=True)[-1][0] == 'Er sagte "ja".'
