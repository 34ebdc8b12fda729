"""What `default` decides from the corpus. A small random model stands in for the base."""

import json
import lzma
import os
import socket
import subprocess
from pathlib import Path

import pytest
from support import COMMAND, generated_pairs, write, write_tsv
from tiny_models import direct_bits, opened, saved_model

import textmi
from textmi.models.joined import config, trial
from textmi.models.pretrained.base import find_revision
from textmi.runs.recipes import Recipe

BASE = "HuggingFaceTB/SmolLM2-135M"
QUICK = {"epochs": 1, "width": 16}


@pytest.fixture(autouse=True)
def stand_in(in_own_folder, monkeypatch):
    """A folder of the hub's name is taken before the hub."""
    saved_model("llama")
    Path(BASE).parent.mkdir()
    Path("llama").rename(BASE)
    monkeypatch.setitem(config.PINNED, BASE, find_revision(BASE))


def planned(pairs, **options):
    return textmi.train(pairs, dry_run=True, **options)


def test_a_dry_run_prints_the_plan_and_writes_nothing(cli):
    corpus = write_tsv("p.tsv", generated_pairs(300))
    before = {*Path().rglob("*")}
    plan = cli("train", corpus, "--dry-run", "--json").json["plan"]
    assert (plan["folds"], plan["pairs"], plan["max_tokens"]) == (5, {"test": 300}, 8192)
    assert plan["core_minutes"] > 0
    assert "300, each scored in one of 5 folds" in cli("train", corpus, "--dry-run").out
    assert {*Path().rglob("*")} == before


def test_the_base_stays_only_if_it_beats_the_compressor(monkeypatch):
    pairs = generated_pairs(300)
    assert [model.split()[0] for model in planned(pairs).models] == ["lstm"]
    monkeypatch.setattr(trial, "_packed_bits", lambda texts: 10**4 * len(texts))
    kept = planned(pairs)
    assert (kept.folds, kept.models[0].split(",")[0]) == (3, str(Path(BASE).resolve()))
    assert len(planned(pairs, settings={"base": ""}).models) == 1
    assert len(planned(pairs, settings={"tokens": "words"}).models) == 1


def test_the_trial_reads_targets_of_validation_and_never_the_test_split():
    train, valid = generated_pairs(60), generated_pairs(6, seed=1)
    found = planned(train, valid=valid, test=generated_pairs(9, seed=2)).trial
    other = [(source[::-1], target) for source, target in valid]
    assert planned(train, valid=other, test=generated_pairs(5, seed=3)).trial == found
    characters = sum(len(target) for _, target in valid)
    runs = (f" {valid[n][1]}\n{valid[n + 3][1]}</s>" for n in range(3))
    bits = sum(direct_bits(*opened(BASE), "Target:", run) for run in runs)
    assert found["base_bits_per_character"] == pytest.approx(bits / characters, rel=1e-4)
    alone = 8 * len(lzma.compress("\n".join(target for _, target in valid).encode()))
    assert 0 < found["compressor_bits_per_character"] < alone / characters


@pytest.mark.parametrize(
    ("count", "options", "folds"),
    [
        (2500, {}, None),
        (300, {"folds": 1}, None),
        (300, {"folds": 2}, 2),
        (300, {"config": "lstm"}, None),
    ],
)
def test_folds_are_for_a_small_corpus_unless_a_flag_says_otherwise(count, options, folds):
    assert planned(generated_pairs(count), **options).folds == folds


def test_labels_are_recognised(cli):
    rows = [(source, "ab"[n % 2]) for n, (source, _) in enumerate(generated_pairs(100))]
    assert planned(rows).labels
    assert not planned(rows, no_labels=True).labels
    assert not planned([*rows, ("one more", "c")]).labels
    with pytest.raises(textmi.TextmiError, match="free text"):
        planned(rows, labels=True, no_labels=True)
    options = {"settings": QUICK, "out": "run", "resume": True, "folds": 2}
    found = textmi.train(rows, **options).estimate
    assert found.h_x_bits == pytest.approx(1, abs=0.2)  # as text, a label costs far more
    assert found == textmi.train(rows, **options).estimate
    assert (
        found.accuracy
        == textmi.train(rows, labels=True, **options | {"out": "told"}).estimate.accuracy
    )


def test_without_its_base_the_default_is_the_lstm():
    pairs = generated_pairs(200)
    default, lstm = (
        textmi.train(pairs, config=name, folds=1, settings=QUICK).estimate
        for name in ("default", "lstm")
    )
    assert (default.h_x_bits, default.mi_bits) == (lstm.h_x_bits, lstm.mi_bits)


def test_a_spreadsheet_gets_every_row_scored_and_one_warning(cli, signal_at):
    rows = [("de", "en"), *generated_pairs(150), *[("bo", "")] * 4]
    corpus = write("p.csv", "".join(f"{one},{other}\r\n" for one, other in rows))
    train = "train", corpus, "--set=small_corpus_folds=2", "--set=width=16", "--out=run", "--resume"
    signal_at(2)
    assert "Rough cost" in cli(*train).err
    result = cli(*train, "--json")
    assert (result.json["pairs"], result.codes) == (150, {"small_sample"})
    assert json.loads(Path("run/run.json").read_text())["plan"]["trial"]
    assert cli("report", "run").status == 0
    assert "In p.csv, “de” tells" in Path("report.html").read_text()
    assert len(textmi.load("run").translate(["bo"]).translations) == 1


def test_with_no_network_and_no_copy_it_names_the_lstm(tmp_path):
    (empty := tmp_path / "elsewhere").mkdir()
    corpus = write_tsv("p.tsv", generated_pairs(50)).resolve()
    with socket.create_server(("127.0.0.1", 0)) as closed:
        hub = f"http://127.0.0.1:{closed.getsockname()[1]}"
    offline = os.environ | {"HF_HUB_OFFLINE": "0", "HF_ENDPOINT": hub, "HF_HUB_CACHE": str(empty)}
    ended = subprocess.run(
        [*COMMAND, "train", corpus], cwd=empty, env=offline, capture_output=True, text=True
    )
    assert (ended.returncode, [*empty.iterdir()]) == (2, [])
    assert "--config lstm" in ended.stderr and "Retrying" not in ended.stderr


@pytest.mark.parametrize("settings", [{"family": "lstm"}, {"context_penalty": 0.5}])
def test_a_key_of_the_lstm_alone_means_the_lstm(settings):
    found, lstm = (Recipe(name, settings).config_for(10**8) for name in ("default", "lstm"))
    assert found.modelling_choices() == lstm.modelling_choices()
