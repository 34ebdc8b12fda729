"""No command destroys a user's data, mixes two jobs, or hides a failure behind a closed pipe."""

import io
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from support import generated_pairs, read_jsonl, write, write_jsonl, write_tsv

import textmi
from textmi.cli import main
from textmi.jobs import score

PAIRS = generated_pairs(40, seed=3)


NAMES = ["notes.md", "plots/a.svg", "my.safetensors", "folds/mine.tsv", "source-tokens.txt"]
NAMES += ["splits/mine.tsv", "controls/notes.json", "labels.json"]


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


@pytest.mark.parametrize("damaged", ["result.json", "run.json", "history.json"])
def test_overwriting_a_run_keeps_what_its_user_added(cli, trained, damaged):
    shutil.copytree(trained.path, "run")
    write("run/run.json", "{") if damaged == "run.json" else Path("run", damaged).unlink()
    write("run/sanity.json", "{}")
    for folder in ("plots", "folds", "controls"):
        Path("run", folder).mkdir(exist_ok=True)
    added = [write(f"run/{name}", name) for name in NAMES]
    Path("run/latest").symlink_to("plots")
    flags = ("--config=tiny", "--epochs=1", "--out=run", "--overwrite")
    assert cli("train", write_tsv("p.tsv", PAIRS), *flags).status == 0
    assert [path.read_text() for path in added] == NAMES
    assert Path("run/latest").readlink() == Path("plots")
    assert textmi.load("run").estimate.pairs < 40
    assert not Path("run/sanity.json").exists() and not [*Path("run").rglob("*.old")]


def while_scoring(monkeypatch, action):
    """`action` runs once, in the middle of the next job's first batch."""
    plain = score.score_batch

    def interrupted(*arguments, **keywords):
        monkeypatch.setattr(score, "score_batch", plain)
        action()
        return plain(*arguments, **keywords)

    monkeypatch.setattr(score, "score_batch", interrupted)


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
    command = "score", trained.path, "p.tsv", "--pairs=s.jsonl"
    write_tsv("p.tsv", PAIRS)
    assert cli(*command, "--shard=1/1").status == 0
    write_tsv("p.tsv", PAIRS[::-1])
    assert cli(*command, "--resume").refused("has changed")
    assert cli(*command).status == 0
    found = [row["pmi_bits"] for row in read_jsonl("s.jsonl")]
    assert found == pytest.approx(trained.score(PAIRS[::-1]).pmi_bits)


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
    "words",
    [
        "a b --out c d --encoding utf-8 latin-1",
        "--out c --out d --encoding utf-8,latin-1 a b",
        "a b --out=c --out=d --encoding utf-8 --encoding latin-1",
    ],
)
def test_a_flag_takes_one_value_a_file_and_swallows_no_corpus(cli, trained, words):
    write("a", "bär\n"), write("b", "café\n".encode("latin-1"))
    assert cli("filter", *words.split(), "--model", trained.path, "--min-bits=-9999").status == 0
    assert [Path(name).read_bytes() for name in "cd"] == [Path(name).read_bytes() for name in "ab"]


@pytest.mark.parametrize(
    "command",
    [
        "translate run p.tsv --out mine.tsv",
        "score run p.tsv --pairs mine.tsv",
        "filter p.tsv --model run --out mine.tsv",
        "filter p.tsv --model run --out k.tsv --removed mine.tsv",
        "filter p.tsv --model run --scores mine.tsv",
        "filter p.tsv --model run --report mine.html",
        "report run --out mine.html",
        "table run --plot mine.svg",
    ],
)
def test_a_file_that_exists_is_replaced_only_when_asked(cli, trained, command):
    shutil.copytree(trained.path, "run"), write_tsv("p.tsv", PAIRS)
    mine = write(command.split()[-1], "index\tpmi_bits\tmy note\n0\t1.5\tcheck this\n")
    before = contents()
    assert cli(*command.split()).refused(f"{mine} exists", "--overwrite")
    assert contents() == before
    assert cli(*command.split(), "--overwrite").status == 0
    assert mine.read_bytes() != before[mine]


@pytest.mark.parametrize(
    "command",
    [
        *(f"score run p.tsv --words --pairs s.{end}" for end in ("jsonl.gz", "csv", "parquet")),
        "filter p.tsv --model run --scores s.tsv --report r.html",
        "report run",
    ],
)
def test_earlier_scores_and_reports_are_replaced_unasked(cli, trained, command):
    shutil.copytree(trained.path, "run"), write_tsv("p.tsv", [("", "skipped"), *PAIRS])
    assert [cli(*command.split()).status for _ in range(2)] == [0, 0]


def test_a_pipe_cannot_replace_the_file_that_feeds_it(cli, trained, monkeypatch):
    before = write_tsv("x.tsv", PAIRS).read_bytes()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(before)))
    assert cli("filter", "-", "--model", trained.path, "--out", "x.tsv").refused("x.tsv exists")
    assert Path("x.tsv").read_bytes() == before


def test_a_report_is_never_written_over_a_table(cli, trained):
    corpus = write_tsv("corpus.tsv", PAIRS)
    assert cli("report", trained.path, "--out", corpus, "--overwrite").refused(".html")


@pytest.mark.parametrize("name", ["notes.md", "splits/mine.tsv"])
def test_a_users_own_folder_called_partial_is_left_alone(cli, name):
    Path("run.partial/splits").mkdir(parents=True)
    mine = write(f"run.partial/{name}", "mine")
    train = ("train", write_tsv("p.tsv", PAIRS), "--config=tiny", "--out=run", "--overwrite")
    assert cli(*train).refused("in the way") and mine.read_text() == "mine"
