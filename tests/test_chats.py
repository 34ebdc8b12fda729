"""No part of a conversation is dropped in silence, however its records spell it."""

import json

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import PAIRS, RECORDS
from support import corpus_of, read_pairs, write, write_jsonl

from textmi import TextmiError


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def said(speaker, value):
    return {"from": speaker, "value": value}


SYSTEM, HI, HELLO = turn("system", "Be kind."), turn("user", "Hi"), turn("assistant", "Hello")
ASK, REPLY, WRONG = turn("user", "A tree?"), turn("assistant", "An oak."), turn("assistant", "No.")
BEFORE = [SYSTEM, HI, HELLO, ASK]
SHARED = [said("human", "Hi"), said("gpt", "Hello"), said("human", "A tree?")]
SPELLINGS = {
    "messages": {"source": "web", "messages": [*BEFORE, REPLY]},
    "any name": {"id": 7, "dialogue": [*BEFORE, REPLY]},
    "system apart": {"system": "Be kind.", "conversations": [*SHARED, said("gpt", "An oak.")]},
    "system twice": {"system": "Be kind.", "messages": [*BEFORE, REPLY]},
    "chosen turn": {
        "conversations": [said("system", "Be kind."), *SHARED],
        "chosen": said("gpt", "An oak."),
        "rejected": said("gpt", "No."),
    },
    "chosen text": {"prompt": BEFORE, "chosen": "An oak.", "rejected": "No."},
    "chosen whole": {"rejected": [*BEFORE, WRONG], "chosen": [*BEFORE, REPLY]},
    "prompt restated": {"prompt": "Hi", "chosen": [*BEFORE, REPLY], "rejected": [*BEFORE, WRONG]},
    "all restated": {"prompt": "Hi", "messages": [*BEFORE, REPLY], "chosen": [*BEFORE, REPLY]},
    "completion": {"completion": [REPLY], "prompt": BEFORE},
    "long completion": {"prompt": BEFORE[:2], "completion": [HELLO, ASK, REPLY]},
    "answer apart": {"messages": BEFORE, "answer": "An oak."},
    "history": {
        "instruction": "A tree?",
        "output": "An oak.",
        "system": "Be kind.",
        "history": [["Hi", "Hello"]],
    },
    "history as turns": {"response": "An oak.", "query": "A tree?", "history": BEFORE[:3]},
    "parts": {
        "messages": [
            *(turn(t["role"], [{"type": "text", "text": t["content"]}]) for t in BEFORE),
            turn("assistant", [{"type": "text", "value": "An oak."}]),
        ]
    },
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_of_one_conversation(spelling):
    records = [SPELLINGS[spelling]]
    pq.write_table(pa.Table.from_pylist(records), "p.parquet")
    frame = pd.read_parquet("p.parquet")
    for given in (write_jsonl("p.jsonl", records), "p.parquet", frame):
        (row,) = corpus = corpus_of(given)
        assert row[:2] == ("Be kind.\n\nHi\n\nHello\n\nA tree?", "An oak.")
        assert json.loads(row.turns) == BEFORE
        assert corpus.notices == []


@pytest.mark.parametrize("spelling", ["chosen turn", "chosen whole", "prompt restated"])
def test_any_column_of_turns_can_be_the_target(spelling):
    (row,) = corpus_of([SPELLINGS[spelling]], target_column="rejected")
    assert (json.loads(row.turns), row.target) == (BEFORE, "No.")


def test_columns_of_turns_can_change_sides():
    record = {"prompt": [ASK], "completion": [REPLY]}
    (row,) = corpus_of([record], source_column="completion", target_column="prompt")
    assert row[:2] == ("An oak.", "A tree?")


def test_people_with_roles_are_no_conversation():
    records = [{"de": "Baum", "en": "tree", "by": [{"name": "Ann", "role": "editor"}]}]
    assert [row[:2] for row in corpus_of(records)] == [("Baum", "tree")]


def test_plain_texts_have_no_turns():
    records = [{"instruction": "Add.", "input": "1 2", "output": "3", "history": []}]
    assert [(row.source, row.turns) for row in corpus_of(records)] == [("Add.\n\n1 2", None)]
    scored = [{"source": "Hund", "target": "dog", "system": "online-B"}]
    assert [(row.source, row.turns) for row in corpus_of(scored)] == [("Hund", None)]


def test_a_system_column_opens_the_source_in_a_csv_and_where_it_comes_late():
    path = write("p.csv", "system,instruction,output\nBe kind.,A tree?,An oak.\n")
    assert read_pairs(path) == [("Be kind.\n\nA tree?", "An oak.")]
    plain = {"instruction": "A tree?", "output": "An oak."}
    path = write_jsonl("p.jsonl", [plain] * 60 + [plain | {"system": "Be kind."}])
    assert read_pairs(path)[59:] == [("A tree?", "An oak."), ("Be kind.\n\nA tree?", "An oak.")]


@pytest.mark.parametrize(
    "call",
    [
        {
            "tool_calls": [
                {"type": "function", "function": {"name": "age", "arguments": '{"n": 2}'}}
            ]
        },
        {"tool_calls": [{"id": "c1", "function": {"name": "age", "arguments": {"n": 2}}}]},
        {"function_call": {"name": "age", "arguments": '{"n": 2}'}},
        {"content": [{"type": "tool_use", "id": "c1", "name": "age", "input": {"n": 2}}]},
    ],
)
def test_a_tool_call_and_its_result_are_text(call):
    calling = turn("assistant", None) | call
    result = turn("tool", {"years": 300, "value": "old"}, name="age")
    chats = [[ASK, calling], [ASK, calling, result, REPLY]]
    first, second = corpus_of(write_jsonl("p.jsonl", [{"messages": chat} for chat in chats]))
    assert first[:2] == ("A tree?", 'age({"n": 2})')
    assert json.loads(second.turns)[1:] == [
        turn("assistant", 'age({"n": 2})'),
        turn("tool", '{"years": 300, "value": "old"}'),
    ]


def test_the_tools_on_offer_open_the_source():
    (row,) = corpus_of([{"tools": [{"name": "age"}], "messages": [ASK, REPLY]}])
    assert json.loads(row.turns) == [turn("system", '[{"name": "age"}]'), ASK]


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [turn("user", [{"type": "text", "text": "This?"}, part]), REPLY]}
        for part in (
            {"type": "image"},
            {"type": "image_url", "image_url": {"url": "oak.png"}},
            {"type": "input_audio", "input_audio": {"data": "AAAA"}},
            {"video": "oak.mp4"},
        )
    ]
    + [{"messages": [turn("user", "<image>This?"), REPLY], "images": ["oak.png"]}],
)
def test_a_row_with_an_image_or_a_sound_is_skipped(record):
    path = write_jsonl("p.jsonl", [record, {"messages": [ASK, REPLY]}])
    assert [row.skipped for row in corpus_of(path)] == ["not_text", None]


def test_turns_after_the_last_reply_are_warned_of():
    chats = [[ASK, REPLY], [ASK, REPLY, turn("user", "Thanks")], [ASK]]
    corpus = corpus_of([{"messages": chat} for chat in chats])
    assert [row.skipped or row.target for row in corpus] == ["An oak.", "An oak.", "empty"]
    (notice,) = corpus.notices
    assert (notice.code, "row 2" in notice.message) == ("unanswered_turns", True)


def test_a_reply_under_an_unknown_name_is_asked_about():
    records = [{"messages": BEFORE, "gold": "An oak."}]
    with pytest.raises(TextmiError, match=r"end without a reply.*'gold'"):
        corpus_of(records)
    assert [row.target for row in corpus_of(records, target_column="gold")] == ["An oak."]


def test_a_dataset_of_chats_with_mixed_content():
    records = [SPELLINGS["parts"], {"messages": [*BEFORE, REPLY]}]
    if not hasattr(datasets, "Json"):
        pytest.skip("this version of datasets cannot hold values of mixed types")
    dataset = datasets.load_dataset(
        "json", data_files=str(write_jsonl("p.jsonl", records)), split="train", cache_dir="cache"
    )
    dataset.to_parquet("p.parquet")
    for given in (dataset, "p.parquet"):
        assert [json.loads(row.turns) for row in corpus_of(given)] == [BEFORE] * 2


def test_a_field_that_first_appears_late():
    early = {"source": "a", "target": "b"}
    path = write_jsonl("p.jsonl", [early] * 60 + [early | {"note": "c"}, early])
    rows = corpus_of(path, target_column="note")
    assert [row.skipped or row.target for row in rows][59:] == ["empty", "c", "empty"]
    assert [row.given for row in corpus_of(path, given_column="note")][59:] == ["", "c", ""]
    assert [row.group for row in corpus_of(path, group="note")][59:] == [None, "c", None]
    assert read_pairs(write_jsonl("q.jsonl", [{"source": "a"}] * 60 + [early])) == [("a", "b")]
    with pytest.raises(TextmiError, match=r"no column 'nope'.*'note'"):
        corpus_of(path, target_column="nope")


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_records_inside_an_object(indent):
    document = {
        "source": "de",
        "target": "en",
        "tags": ["a", "b"],
        "data": RECORDS,
        "by": {"name": "me"},
    }
    assert read_pairs(write("p.json", json.dumps(document, indent=indent))) == PAIRS
    with pytest.raises(TextmiError, match="several lists of records: 'data', 'more'"):
        read_pairs(write("p.json", json.dumps(document | {"more": RECORDS}, indent=indent)))


def test_records_that_only_look_like_such_an_object():
    indented = "\n".join(json.dumps(record | {"spans": [{}]}, indent=2) for record in RECORDS)
    assert read_pairs(write("p.json", indented)) == PAIRS
    alone = json.dumps({"messages": [ASK, REPLY]}, indent=2)
    assert read_pairs(write("p.json", alone)) == [("A tree?", "An oak.")]
    with pytest.raises(TextmiError, match="a list for each of 'source', 'target'"):
        read_pairs(write("p.json", json.dumps(pd.DataFrame(RECORDS).to_dict("list"))))


def test_a_list_of_sentences_is_one_text():
    records = [{"text": ["It rained.", "We left."], "gist": "Rain came.", "tags": ["wet", "sad"]}]
    for given in (write_jsonl("p.jsonl", records), pd.DataFrame(records)):
        assert [row[:2] for row in corpus_of(given)] == [("It rained. We left.", "Rain came.")]
