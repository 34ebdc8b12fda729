"""No command destroys a user's data, mixes two jobs, or hides a failure behind a closed pipe."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from support import generated_pairs, read_jsonl, write, write_jsonl, write_tsv

import textmi
from textmi.cli import main, parse
from textmi.estimate import journal

PAIRS = generated_pairs(40, seed=3)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "score run set --pairs set/train.jsonl",
        "filter set --model run --out set/test.jsonl",
        "filter set --model run --out k.jsonl --removed set/../k.jsonl",
        "report run --out run/result.json",
        "report run set --out other/target-tokens.model",
        "translate run set --out run/splits/test.arrow",
        "translate run set --out other/config.toml",
    ],
)
def test_an_output_that_would_replace_data_is_refused(cli, trained, command):
    shutil.copytree(trained.path, "run")
    shutil.copytree(trained.path, "other")
    Path("set").mkdir()
    for split in ("train", "test"):
        write_jsonl(f"set/{split}.jsonl", ({"source": s, "target": t} for s, t in PAIRS))
    before = contents()
    assert cli(*command.split()).refused("Name a new file")
    assert contents() == before


def test_overwriting_a_run_keeps_what_its_user_added(cli, trained):
    shutil.copytree(trained.path, "run")
    write("run/sanity.json", "{}")
    Path("run/plots").mkdir()
    added = [write(f"run/{name}", name) for name in ("notes.md", "plots/a.svg", "my.safetensors")]
    Path("run/latest").symlink_to("plots")
    flags = ("--config=tiny", "--epochs=1", "--out=run", "--overwrite")
    assert cli("train", write_tsv("p.tsv", PAIRS), *flags).status == 0
    assert [path.read_text() for path in added] == ["notes.md", "plots/a.svg", "my.safetensors"]
    assert Path("run/latest").readlink() == Path("plots")
    assert textmi.load("run").estimate.pairs < 40
    assert not Path("run/sanity.json").exists()


def while_scoring(monkeypatch, action):
    """`action` runs once, in the middle of the next job's first chunk."""
    row_bits = journal.row_bits

    def interrupted(*arguments):
        monkeypatch.setattr(journal, "row_bits", row_bits)
        action()
        return row_bits(*arguments)

    monkeypatch.setattr(journal, "row_bits", interrupted)


@pytest.mark.parametrize(
    ("first", "second"),
    [("", ""), ("", "--resume"), ("", "--shard=1/2"), ("--shard=1/2", ""), ("--shard=1/2",) * 2],
)
def test_a_second_job_with_the_same_output_is_refused(cli, trained, monkeypatch, first, second):
    command = ("score", trained.path, write_tsv("p.tsv", PAIRS), "--pairs", "s.jsonl")
    outcomes = []
    while_scoring(monkeypatch, lambda: outcomes.append(cli(*command, *second.split())))
    assert cli(*command, *first.split()).status == 0
    assert outcomes[0].refused("Another job is writing s.jsonl")


def test_other_shards_may_run_at_once(cli, trained, monkeypatch):
    command = ("score", trained.path, write_tsv("p.tsv", PAIRS), "--pairs", "s.jsonl")
    outcomes = []
    while_scoring(monkeypatch, lambda: outcomes.append(cli(*command, "--shard=2/2")))
    assert cli(*command, "--shard=1/2").status == outcomes[0].status == 0
    assert cli(*command, "--resume").status == 0
    found = [row["pmi_bits"] for row in read_jsonl("s.jsonl")]
    assert found == pytest.approx(trained.score(PAIRS).pmi_bits)
    assert {path.name for path in Path().iterdir()} == {"p.tsv", "s.jsonl"}


def test_a_chunk_of_another_job_is_never_used(cli, trained):
    for name, pairs in (("a", PAIRS), ("b", PAIRS[::-1])):
        cli("score", trained.path, write_tsv("p.tsv", pairs), f"--pairs={name}.tsv", "--shard=1/1")
    (chunk,) = Path("a.tsv.parts").glob("*.safetensors")
    shutil.copy(chunk, "b.tsv.parts")
    assert cli("score", trained.path, "p.tsv", "--pairs=b.tsv", "--resume").refused("Another job")


def into_closed_pipe(monkeypatch, *arguments):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w", buffering=1) as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        patch.setattr(sys, "stderr", pipe)
        return main([*map(str, arguments)])


def test_a_closed_pipe_hides_no_failure_and_loses_no_training(trained, monkeypatch):
    controls = Path(shutil.copytree(trained.path, "leaky"), "controls")
    controls.mkdir()
    write(controls / "intact-0.json", json.dumps(trained.estimate.to_dict()))
    path = write_tsv("p.tsv", PAIRS)
    assert into_closed_pipe(monkeypatch, "sanity", "leaky") == 1
    assert into_closed_pipe(monkeypatch, "score", trained.path, "missing.tsv") == 2
    flags = ("--config=tiny", "--epochs=2", "--out=run")
    assert into_closed_pipe(monkeypatch, "train", path, *flags) == 0
    assert textmi.load("run").estimate.pairs > 0


@pytest.mark.parametrize(
    ("words", "corpus", "out", "encoding"),
    [
        ("a b --out c d --encoding e f", "a b", "c d", "e f"),
        ("--out c --encoding e a b", "a b", "c", "e"),
        ("--out c --out d a b --encoding e --encoding f", "a b", "c d", "e f"),
    ],
)
def test_a_flag_takes_one_value_a_file_and_swallows_no_corpus(words, corpus, out, encoding):
    found = parse(["filter", *words.split()])
    assert [" ".join(map(str, given)) for given in (found.corpus, found.out, found.encoding)] == [
        corpus,
        out,
        encoding,
    ]
