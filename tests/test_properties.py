"""Seeded properties. `--hypothesis-profile=fuzz` runs them at length, with fresh seeds."""

import csv
import gzip
import io
import json
import tempfile
import unicodedata
import zipfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import sentencepiece
from gigaword import body_text
from hypothesis import given
from hypothesis import strategies as st
from samples import SAMPLES, zipped
from support import corpus_of, generated_pairs, write

from textmi import TextmiError
from textmi.data.shuffling import new_partners
from textmi.data.vocabularies import Subwords
from textmi.io import json_files
from textmi.io.kept_rows import RowWriter
from textmi.io.writing import spreadsheet_cell, write_table
from textmi.jobs.options import parse_setting
from textmi.runs.recipes import Recipe
from textmi.training.batch import batches_by_length

AWKWARD = " \t\r\n\"',;\\\u2028\x85\u2581\u2585\ufeff<>/=0"
CHARACTERS = st.characters(codec="utf-8") | st.sampled_from(AWKWARD)
TEXT = st.text(CHARACTERS, max_size=30)
SUBWORDS = Subwords.learn([target for _, target in generated_pairs(200)] + ["größer 大"], 400)


def cleaned(text):
    return unicodedata.normalize("NFC", text).strip()


@given(TEXT)
def test_any_text_survives_tokenising(text):
    (ids,) = SUBWORDS.encode([text])
    assert SUBWORDS.decode(ids) == text
    assert not {0, 1} & {*ids}
    assert SUBWORDS.ends(text, ids)[-1] == len(text)


@given(st.lists(st.text("ab  \n\u00a0大", min_size=1, max_size=30), min_size=1, max_size=5))
def test_words_cut_one_by_one_get_the_tokens_that_sentencepiece_gives_the_whole_text(texts):
    subwords = Subwords.learn(texts * 3, 300)
    whole = sentencepiece.SentencePieceProcessor(model_proto=subwords.to_bytes())
    assert subwords.encode(texts) == whole.encode([f" {text}" for text in texts])


@given(st.lists(st.text(CHARACTERS, min_size=1, max_size=30), min_size=1, max_size=5))
def test_subwords_can_be_learned_from_any_text(texts):
    subwords = Subwords.learn(texts, 300)
    assert [subwords.decode(ids) for ids in subwords.encode(texts)] == texts


@pytest.mark.parametrize("kind", ["aligned", "tsv", "csv", "jsonl", "parquet"])
@given(st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=4))
def test_any_text_survives_each_format(kind, pairs):
    # What each format cannot hold. In plain text a NUL is the mark of UTF-16.
    cannot = {"aligned": ["\n", "\0"], "tsv": ["\n", "\t", "\0"], "csv": ["\r\n", "\0"]}
    if kind == "tsv":  # written with a guard against formulas, which is tested below
        pairs = [[f"a{text}" for text in pair] for pair in pairs]
    for banned in cannot.get(kind, []):
        pairs = [[text.replace(banned, "?") for text in pair] for pair in pairs]
    pairs = [("first", "pair"), *map(tuple, pairs)]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"p.{kind}")]
        if kind == "aligned":
            texts = ("".join(f"{pair[side]}\n" for pair in pairs) for side in (0, 1))
            paths = [write(Path(folder, str(side)), text) for side, text in enumerate(texts)]
        elif kind == "csv":
            with paths[0].open("w", encoding="utf-8", newline="") as out:
                csv.writer(out).writerows([("source", "target"), *pairs])
        else:
            rows = [{"source": source, "target": target} for source, target in pairs]
            write_table(paths[0], {"source": str, "target": str}, rows)
        found = list(corpus_of(paths))
    expected = [tuple(map(cleaned, raw)) for raw in pairs]
    assert [row[:2] for row in found if any(row[:2])] == [pair for pair in expected if any(pair)]


PIECES = [b"source", b"target", b"a", b"1", b"\n", b"\r", b"\t", b",", b";", b'"', b" ", b"\xff"]
PIECES += [b"\0", b"\xef\xbb\xbf", b"{", b"}", b"[", b"]", b":", b"null", b'"\\ud800"', b"group"]
PIECES += [b'{"source":', b',"target":', b'"a"', b'{"a":"b","c":"d"}\n', b"a\tb\n", b"a,b\n"]
MARKUP = [
    b"<",
    b">",
    b"&",
    b"&#0;",
    b"&x;",
    b"<seg>",
    b"</seg>",
    b"<tu/>",
    b"<tuv>",
    b"<!--",
    b"|||",
]
MARKUP += [b"<![CDATA[", b'<cp hex="d800"/>', b"<doc/>", b"<unit/>", b"1e999999", b"true", b"{}"]
WORKBOOK_PARTS = ["xl/worksheets/sheet1.xml", "xl/workbook.xml", "xl/styles.xml"]
JUNK = st.lists(st.sampled_from(PIECES), max_size=25).map(b"".join)


@pytest.mark.parametrize("ending", ["tsv", "csv", "jsonl", "parquet", "tsv.gz"])
@given(JUNK, st.booleans(), st.booleans())
def test_junk_gives_clean_rows_or_a_message(ending, content, skip, header):
    content = gzip.compress(content)[: 10 + len(content)] if ending.endswith("gz") else content
    with tempfile.TemporaryDirectory() as folder, suppress(TextmiError):
        path = write(Path(folder, f"p.{ending}"), content)
        rows = list(corpus_of(path, skip_bad_rows=skip, header=header))
        assert [row.line for row in rows] == sorted({row.line for row in rows})
        assert_clean(rows)


def assert_clean(rows):
    for row in rows:
        assert row.skipped or (row.source.encode() and row.target == cleaned(row.target) != "")


EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from([b"", *PIECES, *MARKUP])),
    max_size=4,
)


def damaged(content, edits):
    for share, length, piece in edits:
        place = int(share * len(content))
        content = content[:place] + piece + content[place + length :]
    return content


@pytest.mark.parametrize("name", SAMPLES)
@given(EDITS, st.booleans())
def test_a_damaged_file_gives_clean_rows_or_a_message(name, edits, skip):
    with tempfile.TemporaryDirectory() as folder, suppress(TextmiError):
        paths = [write(Path(folder, name), damaged(SAMPLES[name], edits))]
        if name.endswith("sgm"):
            paths.append(write(Path(folder, "whole.sgm"), SAMPLES[name]))
        corpus = corpus_of(paths, skip_bad_rows=skip)
        assert_clean(corpus)
        same_kind = [Path(folder, f"{side}.{name}") for side in range(len(paths))]
        RowWriter(corpus, same_kind, Path(folder, "removed.parquet"))


@given(st.sampled_from(WORKBOOK_PARTS), EDITS)
def test_a_workbook_damaged_inside_gives_clean_rows_or_a_message(part, edits):
    with zipfile.ZipFile(io.BytesIO(SAMPLES["p.xlsx"])) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    parts[part] = damaged(parts[part], edits)
    with tempfile.TemporaryDirectory() as folder, suppress(TextmiError):
        assert_clean(corpus_of(write(Path(folder, "p.xlsx"), zipped(parts))))


@given(st.lists(st.tuples(TEXT, TEXT, st.floats(0, 9)), min_size=1), st.sampled_from([None, 1]))
def test_a_json_array_reads_as_its_lines_do_wherever_the_window_ends(triples, indent):
    records = [{"source": s, "target": t, "n": n} for s, t, n in triples]
    with tempfile.TemporaryDirectory() as folder, patch.object(json_files, "BLOCK_BYTES", 7):
        path = write(Path(folder, "p.json"), json.dumps(records, indent=indent))
        rows = list(corpus_of(path))
    assert [row[:2] for row in rows] == [(cleaned(s), cleaned(t)) for s, t, _ in triples]
    assert [json.loads(row.json_line) for row in rows] == records


@given(st.sampled_from(["width", "tokens", "dropout", "extends", "by_size", "x.y", ""]), TEXT)
def test_any_setting_gives_a_config_or_a_message(key, value):
    with suppress(TextmiError):
        assert Recipe("tiny", dict([parse_setting(f"{key}={value}")])).config_for(0).width >= 1


@given(st.lists(st.sampled_from(["<TEXT>", "</TEXT>", "<P>", "&", "&amp;", "&#0;", "\n", "a"])))
def test_any_gigaword_document_gives_one_line_without_paragraph_tags(pieces):
    text = body_text("".join(pieces))
    assert "\n" not in text
    assert "<P>" not in text


@given(TEXT)
def test_no_cell_starts_a_formula(text):
    cell = spreadsheet_cell(text)
    assert cell in (text, f"'{text}")
    if cell.lstrip()[:1] in ("=", "+", "-", "@"):
        assert not {*cell.lstrip()[1:].lower()} & {*"=@()!|abcdfghijklmnopqrstuvwxyz"}


@given(st.permutations(range(12)), st.integers(1, 12))
def test_order_and_batching_change_no_score(trained, order, count):
    pairs = [*generated_pairs(11, seed=5), ("bo " * 80, "fa " * 90)]
    together = trained.score(pairs).pmi_bits
    apart = trained.score([pairs[row] for row in order[:count]]).pmi_bits
    assert apart == pytest.approx(together[order[:count]], abs=1e-3)


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60)), min_size=1), st.integers(1, 200))
@pytest.mark.parametrize("in_bands", [False, True])
def test_batches_hold_each_pair_once_within_their_ceiling(in_bands, lengths, ceiling):
    sources, targets = np.array(lengths).T
    batches = batches_by_length(
        sources, targets, max_tokens=ceiling, max_pairs=5, in_bands=in_bands
    )
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    for rows in batches:
        assert len(rows) <= 5
        assert len(rows) == 1 or len(rows) * (targets[rows].max() + 1) <= ceiling


@given(st.integers(2, 30), st.integers(1, 5), st.integers(0, 1000))
def test_shuffling_leaves_no_pair_with_its_partner_or_a_copy_of_it(distinct, copies, seed):
    hashes = np.repeat(np.arange(distinct, dtype=np.uint64), copies)
    partners = new_partners(hashes, hashes, ~hashes, np.random.default_rng(seed))
    assert sorted(partners) == list(range(len(hashes)))
    assert (hashes[partners] != hashes).all()
