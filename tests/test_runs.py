"""A run folder survives moves, kills and full disks, and says so when it is damaged."""

import errno
import json
import math
import shutil
import signal
from pathlib import Path

import pytest
from support import ROOT, generated_pairs, new_pairs, write, write_tsv

import textmi
from benchmarks.survival.training import train_with_kills
from textmi.data.shuffling import shuffled
from textmi.estimate.bounds import BOUND_KEYS
from textmi.models.family import CHECKPOINT
from textmi.runs import staging
from textmi.training import tensors


@pytest.fixture
def train():
    corpus = write_tsv("p.tsv", generated_pairs(300))
    return ("train", corpus, "--config", "tiny", "--set", "dropout=0.1", "--json", "--out")


def weights(folder):
    return [path.read_bytes() for path in sorted(Path(folder).glob("*al.safetensors"))]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("optimiser", ["soap", "adamw", "sgd"])
def test_interrupted_in_the_second_epoch_and_resumed(cli, train, signal_at, number, optimiser):
    flags = ("--set", f"optimiser={optimiser}", "--resume")
    whole = cli(*train, "whole", *flags).json
    signal_at(7, number)
    assert cli(*train, "broken", *flags).status == 130
    assert cli("score", "broken", "p.tsv").refused("--resume")
    assert cli("score", "broken.partial", "p.tsv").refused("broken has not finished", "--resume")
    assert cli("sanity", "broken.partial").refused("broken has not finished")
    assert cli(*train, "broken").refused("unfinished")
    resumed = cli(*train, "broken", *flags).json
    assert (whole["resumed_from_step"], resumed["resumed_from_step"]) == (0, 7)
    assert weights("whole") == weights("broken") != []
    assert Path("whole/history.json").read_text() == Path("broken/history.json").read_text()
    assert cli(*train, "broken", *flags).json == resumed


def test_sigkill_at_random_moments(tmp_path):
    outcome = train_with_kills(tmp_path, kills=2, pairs=300)
    assert outcome["kills"] == 2
    assert outcome["resumed_from_step"] > 0
    assert outcome["same_weights"]


def test_resume_names_what_changed(cli, train, signal_at):
    signal_at(2)
    cli(*train, "run")
    assert cli(*train, "run", "--resume", "--epochs", 3).refused("epochs was 2 and is now 3")
    assert cli(*train, "run", "--resume", "--group=none").refused("--group was")
    write_tsv("p.tsv", generated_pairs(300, seed=1))
    assert cli(*train, "run", "--resume").refused("the data has changed")


def test_sanity_resumes(cli, train, signal_at):
    for name in ("whole", "broken"):
        cli(*train, name)
    signal_at(7)
    assert cli("sanity", "broken").status == 130
    assert list(Path("broken").rglob(CHECKPOINT))
    assert cli("sanity", "broken", "--json").json == cli("sanity", "whole", "--json").json


def test_a_control_that_was_begun_on_another_shuffle_starts_again(
    cli, train, signal_at, monkeypatch
):
    for name in ("whole", "broken"):
        cli(*train, name)
    signal_at(7)
    with monkeypatch.context() as patch:
        patch.setattr("textmi.jobs.sanity.shuffled", lambda pairs, *_: shuffled(pairs, 99))
        assert cli("sanity", "broken").status == 130
    assert cli("sanity", "broken", "--json").json == cli("sanity", "whole", "--json").json


def test_a_full_disk_leaves_the_last_checkpoint_whole(cli, train, monkeypatch):
    plain = tensors.save_file

    def filling(stored, path, metadata):
        if metadata and metadata["step"] == "4":
            Path(path).write_bytes(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        plain(stored, path, metadata)

    with monkeypatch.context() as patch:
        patch.setattr(tensors, "save_file", filling)
        assert cli(*train, "run", "--set", "checkpoint_seconds=0").refused("No space left")
    assert cli(*train, "run", "--resume").json["resumed_from_step"] == 3


def test_nothing_is_overwritten_unasked(cli, train):
    cli(*train, "run")
    first = weights("run")
    assert cli(*train, "run", "--seed", 1).refused("--overwrite")
    assert cli(*train, "run", "--overwrite", "--set", "max_tokens=1").refused("over the limit")
    assert weights("run") == first
    assert cli(*train, "run", "--seed", 1, "--overwrite").status == 0
    assert weights("run") != first
    Path("notes").mkdir()
    write("notes/thesis.tex", "mine")
    assert cli(*train, "notes", "--overwrite").refused("not a run")


def test_two_processes_cannot_write_one_run(cli, train):
    with staging.locked(Path("run")):
        assert cli(*train, "run").refused("Another process")


def test_a_moved_run_scores_the_same_without_its_splits(trained):
    shutil.copytree(trained.path, "moved", ignore=shutil.ignore_patterns("splits"))
    estimate = textmi.load("moved").score(new_pairs(400, seed=2)).estimate
    assert estimate.signature == trained.estimate.signature
    # In training they were scored in other batches, beside the mismatched pairs.
    assert estimate.ci95_bits == pytest.approx(trained.estimate.ci95_bits, abs=1e-5)
    kinds = {path.suffix for path in trained.path.rglob("*.*")}
    assert kinds == {".json", ".toml", ".safetensors", ".model", ".arrow"}


@pytest.mark.parametrize(
    "name", ["run.json", "config.toml", "marginal.safetensors", "target-tokens.model"]
)
@pytest.mark.parametrize("damage", ["cut", "gone"])
def test_a_damaged_run_says_so(cli, trained, name, damage):
    path = Path(shutil.copytree(trained.path, "run"), name)
    path.write_bytes(path.read_bytes()[:100]) if damage == "cut" else path.unlink()
    assert cli("score", "run", write_tsv("p.tsv", generated_pairs(2))).refused("damaged", name)


def test_a_later_format_says_so(trained):
    path = Path(shutil.copytree(trained.path, "run"), "run.json")
    path.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(textmi.TextmiError, match="Upgrade textmi"):
        textmi.load("run")


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("run.json", "table"),
        ("result.json", "table"),
        ("sanity.json", "table"),
        ("history.json", "report"),
        ("controls/intact-0.json", "sanity"),
    ],
)
def test_json_of_the_wrong_shape_gets_a_message(cli, name, command):
    path = Path(shutil.copytree(ROOT / "tests/format-1/run", "run"), name)
    whole = json.loads(path.read_text())
    shapes = [None, 7, "text", [[]], [{}], {"a": 1}]
    if isinstance(whole, dict):
        not_read = {"passed", "tolerance_bits", "distinguishable_from_zero", *BOUND_KEYS}
        shapes += [whole | {key: [[None]]} for key in whole.keys() - not_read]
        shapes += [whole | {key: math.nan} for key in list(whole)[:1]]
    for shape in shapes:
        path.write_text(json.dumps(shape))
        assert cli(command, "run").refused("damaged", path.name)
