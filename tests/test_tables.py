"""A table's header and columns, and a folder's splits."""

import json
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import PAIRS, RECORDS, workbook, zipped
from support import corpus_of, read_pairs, write, write_jsonl, write_tsv

from textmi import TextmiError
from textmi.io.kept_rows import RowWriter
from textmi.io.opening import open_splits
from textmi.io.options import ReadOptions

SENTENCES = [
    ("Der Hund schläft im Garten.", "The dog sleeps in the garden."),
    ("Wo ist der Bahnhof?", "Where is the station?"),
    ("Es regnet seit Montag.", "It has rained since Monday."),
]
WORDS = [("Hund", "dog"), ("Katze", "cat"), ("Maus", "mouse")]
LOWER = [("hund", "dog"), ("katze", "cat"), ("maus", "mouse")]
SYLLABLES = [("bo fa", "ki"), ("lu", "te mo ra"), ("fa", "ki te")]
RATED = [("Great fun for all.", "5"), ("Dull and long.", "1")]


def table(ending, rows):
    if ending == "xlsx":
        return write("p.xlsx", workbook(rows))
    delimiter = "," if ending == "csv" else "\t"
    return write(f"p.{ending}", "".join(delimiter.join(row) + "\n" for row in rows))


@pytest.mark.parametrize(
    ("first", "rest", "in_csv", "in_tsv"),
    [
        (("source", "target"), LOWER, "header", "header"),
        (("article", "headline"), SENTENCES, "header", "header"),
        (("de", "en"), SENTENCES, "header", "header"),
        (("Review", "Stars"), RATED, "header", "header"),
        (("Question", "Answer"), SENTENCES, "header", "asked"),
        (("German text", "English text"), SENTENCES, "header", "asked"),
        (("问题", "答案"), [("今天天气怎么样？", "今天天气很好。")] * 2, "header", "asked"),
        (("german", "english"), WORDS, "header", "asked"),
        (("de", "en"), LOWER, "asked", "asked"),
        (("Why?", "Reason"), [("Warum regnet es", "Weil es kalt ist")] * 2, "asked", "pair"),
        (("0", "1"), SENTENCES, "header", "pair"),
        (("Guten Morgen", "Good morning"), SENTENCES, "header", "pair"),
        (("vogel", "bird"), LOWER, "asked", "pair"),
        (("mo", "ra"), SYLLABLES, "asked", "asked"),
        (("mo lu", "ra"), SYLLABLES, "pair", "pair"),
        (("Vogel", "bird"), WORDS, "pair", "pair"),
        (("Ja.", "Yes."), SENTENCES, "pair", "pair"),
        (SENTENCES[0], SENTENCES[1:], "pair", "pair"),
    ],
)
@pytest.mark.parametrize("ending", ["csv", "xlsx", "tsv"])
def test_the_first_row(ending, first, rest, in_csv, in_tsv):
    path, expected = table(ending, [first, *rest]), in_tsv if ending == "tsv" else in_csv
    by_position = {"source_column": "1", "target_column": "2"}
    if first == ("0", "1"):  # a name comes before a position
        by_position = {}
    if expected == "asked":
        with pytest.raises(TextmiError, match="header=True or no_header=True"):
            read_pairs(path, **by_position)
    else:
        assert read_pairs(path, **by_position) == [first] * (expected == "pair") + rest
    assert read_pairs(path, header=True, **by_position) == rest
    assert read_pairs(path, no_header=True, **by_position) == [first, *rest]


def test_the_flags_for_the_first_row(cli):
    path = table("csv", LOWER)
    assert cli("train", path).refused("line 1", "'hund', 'dog'", "--header or --no-header")
    assert cli("train", path, "--header", "--no-header").refused("not both")


def test_a_title_of_two_cells_above_a_header_is_refused():
    with pytest.raises(TextmiError, match="line 2: this looks like the header"):
        read_pairs(table("csv", [("Made by", "Ann"), ("article", "headline"), *SENTENCES]))


def test_a_header_is_found_again_in_later_shards():
    first = write("0.csv", table("csv", [("Question", "Answer"), *SENTENCES]).read_bytes())
    bare = write("1.csv", table("csv", LOWER).read_bytes())
    assert read_pairs(first, bare, first) == SENTENCES + LOWER + SENTENCES


@pytest.mark.parametrize(
    ("name", "ids"),
    [("id", "123"), ("row", "123"), ("doc_id", "abc"), ("key", ["d-1", "d-2", "9f3a"])],
)
def test_a_column_of_ids_is_no_text(name, ids):
    rows = [(id_, *pair) for id_, pair in zip(ids, SENTENCES, strict=True)]
    records = [{name: id_, "target": target} for id_, _, target in rows]
    for path in (
        table("csv", [(name, "target"), *(row[::2] for row in rows)]),
        write_jsonl("p.jsonl", records),
    ):
        with pytest.raises(TextmiError, match="It has one column of text"):
            read_pairs(path)
        assert read_pairs(path, source_column=name) == [row[::2] for row in rows]
    assert read_pairs(table("csv", [(name, "de", "en"), *rows])) == SENTENCES


def test_row_numbers_in_a_table_without_a_header():
    rows = [(str(number), *pair) for number, pair in enumerate(SENTENCES)]
    assert read_pairs(write_tsv("p.tsv", rows)) == SENTENCES
    assert read_pairs(write_tsv("p.tsv", [("#", "German", "English"), *rows])) == SENTENCES
    with pytest.raises(TextmiError, match="It has one column of text"):
        read_pairs(write_tsv("p.tsv", [row[:2] for row in rows]))


def test_a_category_does_not_stand_in_for_a_target_of_numbers():
    rows = [(f"What is {n} and 1?", str(n + 1), "sums") for n in range(3)]
    with pytest.raises(TextmiError, match="'topic' has too few distinct values"):
        read_pairs(table("csv", [("task", "result", "topic"), *rows]))


def test_an_instruction_as_the_given_text_leaves_the_input_as_the_source():
    record = {"instruction": "Add.", "output": "3"}
    (row,) = corpus_of([record | {"input": "1 2"}], given_column="instruction")
    assert row.example[:3] == ("1 2", "3", "Add.")
    with pytest.raises(TextmiError, match="Cannot tell which two"):
        corpus_of([record], given_column="instruction")


def test_of_two_columns_the_reply_is_the_target():
    corpus = corpus_of([{"answer": "An oak.", "question": "A tree?"}])
    assert ([row[:2] for row in corpus], corpus.notices) == ([("A tree?", "An oak.")], [])


def test_a_control_character_in_a_name_is_shown_escaped():
    name = "x\x1b[2J"
    shards = [
        write_jsonl(f"{n}.jsonl", [{"de": "a", key: "b"}]) for n, key in enumerate([name, "c"])
    ]
    three = write_jsonl("p.jsonl", [{"de": "a", "en": "b", name: "c"}])
    for paths in (shards, [three], [write("p.zip", zipped({f"{name}.tsv": "alone"}))]):
        with pytest.raises(TextmiError, match=r"x\\x1b\[2J") as caught:
            read_pairs(*paths)
        assert "\x1b" not in str(caught.value)


def folder(*names):
    """Each file holds its own name."""
    for name in names:
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        write_jsonl(Path("set", name), [{"source": name, "target": "x"}])
    return "set"


def sources_by_split(given):
    splits = open_splits(given, ReadOptions())
    return {name: [row.source for row in corpus] for name, corpus in splits.items()}


@pytest.mark.parametrize(
    "names",
    [
        ("train.jsonl", "validation.jsonl", "test.jsonl"),
        ("train.jsonl", "dev.jsonl", "eval.jsonl"),
        ("training.json", "val.json", "testing.json"),
        ("news_train1.jsonl", "news.Valid.jsonl", "news-test.jsonl"),
        ("train/0.jsonl", "dev/0.jsonl", "test/0.jsonl"),
        tuple(f"data/{name}-00000-of-00001.jsonl" for name in ("train", "validation", "test")),
    ],
)
def test_splits_are_named_as_datasets_names_them(names):
    expected = {"train": [names[0]], "valid": [names[1]], "test": [names[2]]}
    assert sources_by_split(folder(*names)) == expected
    assert corpus_of("set").notices == []


def test_a_hub_folders_own_split_names_stay_apart():
    names = [f"data/test_{kind}-00000-of-00001.jsonl" for kind in ("easy", "hard")]
    assert sources_by_split(folder(*names)) == {"test_easy": names[:1], "test_hard": names[1:]}


def test_no_table_of_a_folder_is_passed_over_in_silence():
    corpus = corpus_of(folder("test.jsonl", "contest.jsonl", "old/test.jsonl", ".git/x.json"))
    assert [row.source for row in corpus] == ["test.jsonl"]
    (notice,) = corpus.notices
    assert notice.code == "unread_files"
    assert "'contest.jsonl', 'old/test.jsonl'." in notice.message


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (("de/test.jsonl", "fr/test.jsonl"), "in several folders"),
        (("test.jsonl", "test.json"), "several formats"),
        (("train_test.jsonl",), "two splits"),
    ],
)
def test_an_ambiguous_folder_is_refused(names, cause):
    with pytest.raises(TextmiError, match=cause):
        corpus_of(folder(*names))


def test_a_folder_from_save_to_disk():
    dataset = datasets.Dataset.from_list(RECORDS)
    dataset.save_to_disk("one")
    assert read_pairs("one") == PAIRS
    datasets.DatasetDict(train=dataset, validation=dataset.select([2])).save_to_disk("both")
    sources = [source for source, _ in PAIRS]
    assert sources_by_split("both") == {"train": sources, "valid": sources[2:]}


@pytest.mark.parametrize("options", [{"labels": True}, {"target_column": "label"}])
def test_class_labels_are_read_by_name(options):
    kinds = {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=["bad", "good"])}
    columns = {"text": ["a", "b", "c"], "label": [1, -1, 0]}
    dataset = datasets.Dataset.from_dict(columns, datasets.Features(kinds))
    dataset.to_parquet("p.parquet")
    for given in (dataset, "p.parquet"):
        rows = corpus_of(given, **options)
        assert [row.skipped or row.target for row in rows] == ["good", "empty", "bad"]


def test_columns_that_hold_no_text_are_not_decoded():
    sound = {"bytes": b"no sound", "path": "a.wav"}
    more = {
        "blob": [bytes([number]) * (5 << 20) for number in range(3)],
        "tags": pa.array([[("a", 1), ("a", 2)]] * 3, pa.map_(pa.string(), pa.int8())),
        "audio": [sound] * 3,
    }
    stored = pa.table(pa.Table.from_pylist(RECORDS).to_pydict() | more)
    pq.write_table(stored, "p.parquet")
    kinds = {"source": {"dtype": "string", "_type": "Value"}, "audio": {"_type": "Audio"}}
    about = {"huggingface": json.dumps({"info": {"features": kinds}})}
    dataset = datasets.Dataset(stored.drop_columns("tags").replace_schema_metadata(about))
    assert isinstance(dataset.features["audio"], datasets.Audio)
    for given in ("p.parquet", stored, dataset):
        assert [row[:2] for row in corpus_of(given)] == PAIRS
    with pytest.raises(TextmiError, match=r"'blob'.*\.parquet"):
        RowWriter(corpus_of("p.parquet"), "k.jsonl", None)
    verdicts = pa.table({"kept": [False, True, False]})
    RowWriter(corpus_of("p.parquet"), "k.parquet", None).write(verdicts)
    assert pq.read_table("k.parquet").equals(pq.read_table("p.parquet")[1:2])


@pytest.mark.parametrize("names", ["a.de a.en", "p.tsv", "p.parquet", "p.jsonl.gz", "p.zip"])
def test_git_lfs_pointers_are_named(names):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12\n"
    members = dict.fromkeys(names.split(), pointer)
    for paths in (
        [write(*member) for member in members.items()],
        [write("z.zip", zipped(members))],
    ):
        with pytest.raises(TextmiError, match=r"Git LFS pointer.*git lfs pull"):
            read_pairs(*paths)
