"""What a released textmi stored still opens whole. Never retrain these fixtures."""

import json
import shutil
from pathlib import Path

import pytest
from support import ROOT, generated_pairs, read_jsonl

import textmi
from textmi.runs.manifest import FORMAT_VERSION
from textmi.runs.recipes import Recipe

FIXTURES = ROOT / "tests"


def stored(run, name):
    return json.loads((run / name).read_text())


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def run(request):
    return Path(shutil.copytree(FIXTURES / f"format-{request.param}", "old"), "run")


def test_it_scores_tabulates_reports_and_translates(cli, run):
    expected = read_jsonl(run.parent / "scores.jsonl")
    scores = textmi.load(run).score(expected)
    for key in ("h_x_bits", "h_x_given_y_bits"):
        assert getattr(scores, key) == pytest.approx([row[key] for row in expected], abs=1e-3)
    result = stored(run, "result.json")
    assert cli("table", run, "--json").json["rows"][0]["mi_bits"] == result["mi_bits"]
    reported = cli("report", run, "--json").json
    assert reported["mi_bits"] == pytest.approx(result["mi_bits"], abs=1e-3)
    assert reported["signature"].split("|")[1:] == result["signature"].split("|")[1:]
    words = {word for _, target in generated_pairs(500) for word in target.split()}
    (line,) = textmi.load(run).translate([expected[0]["source"]]).translations
    assert set() < {*line.split()} <= words


def test_its_control_is_retrained_to_the_stored_figure(run):
    before = stored(run, "sanity.json")
    shutil.rmtree(run / "controls")
    (run / "sanity.json").unlink()
    found = textmi.sanity(run)
    # Training amplifies the rounding, which differs between processors.
    for key in ("h_x_bits", "h_x_given_y_bits"):
        assert getattr(found.shuffled, key) == pytest.approx(before["shuffled"][key], abs=0.1)
    assert found.shuffled.signature.split("|")[1:] == before["shuffled"]["signature"].split("|")[1:]
    assert found.mismatched.mi_bits == pytest.approx(before["mismatched"]["mi_bits"], abs=1e-3)


def test_its_config_still_describes_the_model_that_it_trained(run):
    config = Recipe(run / "config.toml").config_for(10**7)
    assert config.settings_hash() == stored(run, "run.json")["settings_hash"]


def test_an_unfinished_training_of_format_1_resumes_by_the_same_command(cli, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "format-1-unfinished", "old"))
    sizes = ("--set=width=8", "--set=target_vocabulary=320", "--set=source_vocabulary=320")
    found = cli("train", "pairs.tsv", *sizes, "--epochs=3", "--resume", "--out=run", "--json").json
    unbroken = stored(Path(), "unbroken-result.json")
    assert found["resumed_from_step"] == 7
    assert found["signature"].split("|")[1:] == unbroken["signature"].split("|")[1:]
    for key in ("h_x_bits", "h_x_given_y_bits"):
        assert found[key] == pytest.approx(unbroken[key], abs=0.01)


def test_a_program_written_for_the_first_release():
    pairs = generated_pairs(120)
    run = textmi.train(pairs=pairs, config="tiny", settings={"width": 8}, out="mine", epochs=1)
    assert isinstance(run, textmi.Run) and (run.path, repr(run)) == (Path("mine"), "Run('mine')")
    scores = textmi.Run(path="mine", device="cpu").score(pairs=pairs, split=None, encoding="utf-8")
    rebuilt = textmi.Scores(scores.estimate, scores.pmi_bits, scores.h_x_bits, scores.h_x_bits)
    assert rebuilt.pmi_bits.mean() == pytest.approx(scores.estimate.to_dict()["mi_bits"])
    checked = textmi.sanity(model=textmi.load(model="mine"), pairs=pairs, dose=False)
    assert textmi.Sanity(checked.real, None, checked.mismatched).passed == checked.passed
