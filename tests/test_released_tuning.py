"""Runs that a released textmi tuned, from a tiny base with random weights. Never retrain them."""

import json
import os
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from support import ROOT, read_pairs

import textmi


@pytest.fixture(autouse=True)
def beside_the_runs(in_own_folder):
    os.chdir(shutil.copytree(ROOT / "tests" / "format-2-tuned", "old"))
    for config in Path().glob("*/config.toml"):
        config.write_text(
            config.read_text().replace('"base"', json.dumps(str(Path.cwd() / "base")))
        )


def assert_scores_as(name, run):
    scores = run.score(read_pairs("pairs.tsv")[:6])
    for key, expected in json.loads(Path("scores.json").read_text())[name].items():
        assert getattr(scores, key) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("name", ["plain", "chat"])
def test_it_scores_as_before(name):
    assert_scores_as(name, textmi.load(name))


def test_its_config_trains_the_model_that_it_trained():
    splits = {
        name: pa.ipc.open_stream(Path(f"unfinished.partial/splits/{name}.arrow"))
        .read_all()
        .select(["source", "target"])
        for name in ("train", "valid", "test")
    }
    assert_scores_as("chat", textmi.train(splits.pop("train"), config="chat/config.toml", **splits))


def test_an_unfinished_one_resumes():
    settings = {"lora_rank": 1, "learning_rate": 0.002}
    run = textmi.train(
        "pairs.tsv", config="hf:base", settings=settings, out="unfinished", resume=True
    )
    assert json.loads(Path("unfinished/result.json").read_text())["resumed_from_step"] == 2
    assert_scores_as("plain", run)
