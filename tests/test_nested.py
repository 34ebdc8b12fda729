"""Pairs and texts inside a record's lists."""

import io
import json

import datasets
import pandas as pd
import pytest
from support import corpus_of, generated_pairs, read_jsonl, read_pairs, write, write_jsonl

import textmi
from textmi import TextmiError

TALKS = [
    {"title": "Pets", "lines": [{"de": "Ein Hund.", "en": "A dog."}, {"de": "Ja.", "en": "Yes."}]},
    {"title": "Nothing", "lines": []},
    {"title": "Rain", "lines": [{"de": "Es regnet.", "en": "It rains."}]},
]
LINES = {"source_column": "lines.de", "target_column": "lines.en"}
PAIRS = [("Ein Hund.", "A dog."), ("Ja.", "Yes."), ("Es regnet.", "It rains.")]


def as_parquet(records):
    pd.DataFrame(records).to_parquet("p.parquet")
    return "p.parquet"


FORMS = {
    "array": lambda records: write("p.json", json.dumps(records)),
    "lines": lambda records: write_jsonl("p.jsonl", records),
    "wrapped": lambda records: write("p.json", json.dumps({"v": 1, "data": records}, indent=1)),
    "parquet": as_parquet,
    "frame": lambda records: pd.read_parquet(as_parquet(records)),
    "dataset": datasets.Dataset.from_list,
    "mappings": list,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_pair_for_each_inner_record_and_a_group_for_each_outer_one(form):
    given = FORMS[form](TALKS)
    dog, yes, nothing, rain = corpus_of(given, **LINES)
    assert [row[:2] for row in (dog, yes, rain)] == PAIRS and nothing.skipped == "empty"
    assert dog.group == yes.group != rain.group and rain.group
    titled = corpus_of(given, source_column="title", target_column="lines.en", group="lines.de")
    assert [(row.source, row.target, row.group) for row in titled][:2] == [
        ("Pets", "A dog.", "Ein Hund."),
        ("Pets", "Yes.", "Ja."),
    ]
    with pytest.raises(TextmiError, match=r"columns are 'title', 'lines\.de', 'lines\.en'"):
        corpus_of(given, source_column="lines.fr", target_column="lines.en")


def test_the_first_records_of_two_shards_are_two_groups():
    shards = [write_jsonl(f"{n}.jsonl", [TALKS[n]]) for n in (0, 2)]
    assert len({row.group for row in corpus_of(shards, **LINES)}) == 2
    assert {row.group for row in corpus_of(shards, **LINES, group="none")} == {None}


@pytest.mark.parametrize("top", ["", "data."])
def test_two_lists_deep(top):
    def asked(question, *answers):
        return {"question": question, "answers": [{"text": text, "start": 3} for text in answers]}

    oak = {"context": "An oak grew.", "qas": [asked("What grew?", "An oak", "oak"), asked("Why?")]}
    elm = {"context": "An elm fell.", "qas": [asked("What fell?", "An elm")]}
    path = write("p.json", json.dumps({"data": [{"title": "Trees", "paragraphs": [oak, elm]}]}))
    rows = corpus_of(
        path,
        source_column=f"{top}paragraphs.qas.question",
        target_column=f"{top}paragraphs.qas.answers.0.text",
        given_column=f"{top}paragraphs.context",
    )
    assert [(row.source, row.target, row.given, row.skipped) for row in rows] == [
        ("What grew?", "An oak", "An oak grew.", None),
        ("Why?", "", "", "empty"),
        ("What fell?", "An elm", "An elm fell.", None),
    ]
    every = {"source_column": "title", "target_column": "paragraphs.qas.answers.text"}
    assert [target for _, target in read_pairs(path, **every)] == ["An oak", "oak", "An elm"]


def test_a_file_of_one_record():
    path = write("p.json", json.dumps(TALKS[0]))
    assert read_pairs(path, **LINES) == PAIRS[:2]
    assert read_pairs(path, source_column="title", target_column="lines.en")[1] == ("Pets", "Yes.")


def test_a_list_that_is_empty_in_the_first_records():
    assert read_pairs(write_jsonl("p.jsonl", [TALKS[1]] * 70 + TALKS), **LINES) == PAIRS


def test_two_lists_are_not_crossed():
    records = [{"asked": [{"text": "Who?"}], "said": [{"text": "Me."}, {"text": "You."}]}]
    with pytest.raises(TextmiError, match="different lists, 'asked', 'said'"):
        corpus_of(records, source_column="asked.text", target_column="said.text")
    rows = corpus_of(records, source_column="asked.0.text", target_column="said.text")
    assert [row[:2] for row in rows] == [("Who?", "Me."), ("Who?", "You.")]


def test_a_bad_inner_record_is_one_bad_row():
    lines = [{"de": "Ja.", "en": "Yes."}, {"de": [1], "en": "One."}, {"de": "So.", "en": "So."}]
    path = write_jsonl("p.jsonl", [{"lines": lines}])
    with pytest.raises(TextmiError, match=r"line 1: 'lines\.de' holds"):
        read_pairs(path, **LINES)
    rows = corpus_of(path, **LINES, skip_bad_rows=True)
    assert [row.skipped for row in rows] == [None, "bad_row", None]


def test_a_tasks_name_is_not_scored_against_its_instruction():
    instances = [{"input": "", "output": "A robin."}]
    path = write_jsonl(
        "p.jsonl", [{"name": "bird", "instruction": "Name one.", "tries": instances}]
    )
    with pytest.raises(TextmiError, match=r"'tries' hold texts too.*'tries\.output'"):
        read_pairs(path)
    columns = {"source_column": ["instruction", "tries.input"], "target_column": "tries.output"}
    assert read_pairs(path, **columns) == [("Name one.", "A robin.")]
    with pytest.raises(TextmiError, match="'lines' hold texts too"):
        corpus_of([talk | {"speaker": "Ann Lee"} for talk in TALKS])
    marked = [{"de": "Ein Hund.", "en": "A dog.", "spans": [{"start": 2, "kind": "noun"}]}]
    assert read_pairs(write_jsonl("p.jsonl", marked)) == PAIRS[:1]


@pytest.mark.parametrize("form", ["lines", "parquet", "frame"])
def test_a_target_that_is_a_list_of_texts(form):
    records = [
        {"source": ["It rained.", "We left."], "target": ["Rain."]},
        {"source": ["It snowed."], "target": ["Snow.", "A white day."]},
    ]
    given = FORMS[form](records)

    def targets(column):
        return [row.target for row in corpus_of(given, target_column=column, skip_bad_rows=True)]

    with pytest.raises(TextmiError, match=r" 2\b.*list of 2 texts.*'target\.0'.*'target\.\*'"):
        targets(None)
    assert targets("target.0") == ["Rain.", "Snow."]
    assert targets("target.1") == ["", "A white day."]
    assert targets("target.*") == ["Rain.", "Snow. A white day."]
    third = corpus_of(given, target_column="target.0", given_column="source.1")
    assert [row.given for row in third] == ["We left.", ""]


@pytest.fixture
def talks():
    lines = [{"de": source, "en": target} for source, target in generated_pairs(40, seed=9)]
    return [{"id": n, "lines": lines[n : n + 4]} for n in range(0, 40, 4)]


def test_scores_follow_a_frames_index(trained, talks):
    frame = pd.DataFrame(talks, index=list("abcdefghij"))
    scores = trained.score(frame, **LINES).to_pandas()
    assert scores.index.equals(frame.explode("lines").index)
    assert scores.pmi_bits.tolist() == trained.score(generated_pairs(40, seed=9)).pmi_bits.tolist()


@pytest.mark.parametrize("out", ["k.jsonl", "k.parquet", "k.tsv"])
@pytest.mark.parametrize("form", ["lines", "parquet"])
def test_filter_writes_a_row_for_each_inner_record(trained, talks, form, out):
    given = FORMS[form](talks)
    keep = textmi.filter_pairs(
        given, **LINES, model=trained, rank_by="pmi_bits", keep_share=0.5, out=out
    ).keep
    rows = [
        {"id": talk["id"], "lines.de": line["de"], "lines.en": line["en"]}
        for talk in talks
        for line in talk["lines"]
    ]
    kept = [row for row, is_kept in zip(rows, keep, strict=True) if is_kept]
    assert read_pairs(out, **LINES) == [(row["lines.de"], row["lines.en"]) for row in kept]
    assert len(kept) == 20 and (out != "k.jsonl" or read_jsonl(out) == kept)


def test_what_has_one_row_a_record_refuses_inner_records(cli, trained, talks, monkeypatch):
    with pytest.raises(TextmiError, match="a row of its own"):
        textmi.batch_scorer(trained, **LINES)({"lines": [talk["lines"] for talk in talks]})
    with pytest.raises(TextmiError, match="'audio' holds no text"):
        given = as_parquet([talk | {"audio": b"RIFF"} for talk in talks])
        textmi.filter_pairs(given, **LINES, model=trained, min_bits=0, out="k.parquet")
    piped = io.BufferedReader(io.BytesIO(write_jsonl("p.jsonl", talks).read_bytes()))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(piped))
    flags = "--source-column=lines.de", "--target-column=lines.en", "--format=jsonl"
    assert cli("filter", "-", "--model", trained.path, *flags).refused("whole lines", "--out")
