"""What a released textmi stored still opens whole. Never retrain these fixtures."""

import json
import os
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from support import ROOT, generated_pairs, read_jsonl, write

import textmi
from textmi.runs.recipes import Recipe

FIXTURES = ROOT / "tests"


def stored(run, name):
    return json.loads((run / name).read_text())


@pytest.fixture(params=sorted(path.name for path in FIXTURES.glob("format-[0-9]")))
def run(request):
    return Path(shutil.copytree(FIXTURES / request.param, "old"), "run")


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
    assert found.shuffled.signature.split("|")[2:] == before["shuffled"]["signature"].split("|")[2:]
    assert found.mismatched.mi_bits == pytest.approx(before["mismatched"]["mi_bits"], abs=1e-3)


def test_its_config_still_trains_the_model_that_it_trained(run):
    splits = {
        name: pa.ipc.open_stream(run / f"splits/{name}.arrow")
        .read_all()
        .select(["source", "target"])
        for name in ("train", "valid", "test")
    }
    found = textmi.train(splits.pop("train"), config=run / "config.toml", **splits).estimate
    # On another processor, the release's own code gave an H(X|Y) that was 0.11 away.
    for key, bits in (("h_x_bits", 0.1), ("h_x_given_y_bits", 0.3)):
        assert getattr(found, key) == pytest.approx(stored(run, "result.json")[key], abs=bits)


def test_a_change_to_its_config_is_noticed(run):
    config = run / "config.toml"
    config.write_text(config.read_text().replace("max_tokens = 1024", "max_tokens = 9"))
    with pytest.raises(textmi.TextmiError, match="not those that the run was trained with"):
        textmi.load(run)


SIZES = "--set=width=8 --set=target_vocabulary={0} --set=source_vocabulary={0} --epochs=3"
OLD_KEYS = f"{SIZES.format(300)} --set=bridge=true --set=gpu_graphs=false"


@pytest.mark.parametrize(
    ("version", "flags", "unbroken"),
    [
        (1, f"{SIZES.format(320)} --out=run", "unbroken-result.json"),
        (2, f"{OLD_KEYS} --out=run", "unbroken-run.json"),
        (2, f"{OLD_KEYS} --config=plain --folds=3 --out=folds", "unbroken-folds.json"),
    ],
)
def test_an_unfinished_training_resumes_by_the_same_command(cli, version, flags, unbroken):
    os.chdir(shutil.copytree(FIXTURES / f"format-{version}-unfinished", "old"))
    found, expected = (
        cli("train", "pairs.tsv", *flags.split(), "--resume", "--json").json,
        stored(Path(), unbroken),
    )
    if "folds" in found:  # the last fold was not begun, and gets another validation split
        assert stored(Path("folds/folds/2"), "result.json")["resumed_from_step"]
    else:
        assert found["resumed_from_step"] == 7
        assert found["signature"].split("|")[1:] == expected["signature"].split("|")[1:]
    for key in ("h_x_bits", "h_x_given_y_bits"):
        assert found[key] == pytest.approx(expected[key], abs=0.1 if "folds" in found else 0.01)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("gpu_graphs = false", 'gpu_path = "tuned"'),
        ("gpu_tuned = false", 'gpu_path = "plain"'),
        ("bridge = false", 'variant = "residual"'),
        (
            'extends = "paper"\nshortcuts = true',
            'extends = "paper"\nvariant = { shortcuts = true }',
        ),
        ('extends = "best"\ngpu_tuned = false', 'extends = "best"\ngpu_path = "plain"'),
    ],
)
def test_a_recipe_with_the_old_keys_means_what_it_did(old, new):
    before, after = (Recipe(write("mine.toml", text)).config_for(0) for text in (old, new))
    assert before == after
