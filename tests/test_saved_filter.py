"""A filter that is kept, and applied to other rows, in any order and company."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import ROOT, generated_pairs, noisy_pairs, read_jsonl, read_pairs, write, write_tsv
from tiny_models import saved_model

import textmi
from textmi.jobs import filter as job

PAIRS = noisy_pairs(300)


def verdicts(found):
    table = found.to_pandas()
    return pytest.approx(table.score.tolist(), abs=0.02, nan_ok=True), table.kept.tolist()


@pytest.fixture
def no_fitting(monkeypatch):
    def arrange():
        for name in ("fit_filter", "train_on_corpus"):
            monkeypatch.delattr(job, name)

    return arrange


@pytest.mark.parametrize("kind", ["own", "config", "run", "encoder", "prompted", "pmi"])
def test_it_gives_each_row_the_same_fate_alone(kind, trained, no_fitting):
    shutil.copytree(trained.path, "run")
    options = {
        "own": lambda: {"encoder": "none"},
        "config": lambda: {
            "config": "tiny",
            "encoder": "none",
            "settings": {"batch_tokens": 100, "epochs": 1},
        },
        "run": lambda: {"model": "run", "encoder": "none"},
        "encoder": lambda: {"model": "run", "encoder": saved_model("bert")},
        "prompted": lambda: {"model": saved_model("gpt2"), "examples": 2, "min_bits": 0},
        "pmi": lambda: {"model": "run", "min_bits": 3},
    }[kind]()
    first = textmi.filter_pairs(PAIRS, save="saved", **options)
    assert 0 < first.kept < first.rows
    assert first.ranked_by == ("pmi_bits" if "min_bits" in options else "score")
    shutil.rmtree("run")
    Path("saved").rename("moved")
    no_fitting()
    again = textmi.filter_pairs(PAIRS, model="moved")
    assert verdicts(again)[1] == verdicts(first)[1]
    assert again.to_pandas().score.tolist() == verdicts(first)[0]
    bad = textmi.filter_pairs(PAIRS[::5][::-1], model=textmi.load("moved"))
    assert bad.keep.tolist() == first.keep[::5][::-1].tolist()
    assert not [*Path("moved").rglob("*.arrow")]


def test_a_share_is_saved_as_its_threshold_and_can_be_chosen_again(trained, no_fitting):
    first = textmi.filter_pairs(PAIRS, model=trained, encoder="none", keep_share=0.25, save="saved")
    no_fitting()
    again = textmi.filter_pairs(PAIRS, model="saved")
    assert (again.threshold, again.keep.tolist()) == (first.threshold, first.keep.tolist())
    assert textmi.filter_pairs(PAIRS, model="saved", keep_share=0.5).kept == 150
    assert textmi.load("saved").score(PAIRS).estimate == trained.score(PAIRS).estimate


def test_it_learns_from_all_over_a_sorted_corpus(trained, monkeypatch):
    monkeypatch.setattr(job, "SAMPLE_PAIRS", 500)
    pairs = noisy_pairs(2500)
    bad = pairs[::5]
    found = textmi.filter_pairs(
        [*bad, *(p for p in pairs if p not in {*bad})],
        model=trained,
        encoder="none",
        report="r.html",
    )
    assert found.estimate.pairs + found.estimate.seen_pairs == 500
    assert found.unrelated_share == pytest.approx(0.2, abs=0.05)
    assert found.keep[:500].mean() < 0.05 and found.keep[500:].mean() > 0.97


def test_refusals_lose_nothing(cli, trained):
    command = (
        "filter",
        write_tsv("p.tsv", PAIRS),
        "--encoder=none",
        "--model",
        trained.path,
        "--save",
    )
    assert cli(*command, "saved").status == 0
    assert cli(*command, "saved").refused("--overwrite")
    assert cli(*command, "saved", "--overwrite").status == 0
    assert cli(*command, "p.tsv", "--overwrite").refused("p.tsv")
    assert cli(*command, trained.path, "--overwrite").refused("--save")
    apply = "filter", "p.tsv", "--model=saved", "--out=k.tsv"
    assert cli(*apply, "--encoder=hf:any").refused("--encoder")
    assert cli("sanity", "saved").refused("CORPUS")
    for name in ("saved/runs/1/notes.txt", "saved/notes.txt"):
        notes = write(name, "mine")
        assert cli(*command, "saved", "--overwrite").refused("left alone")
        assert notes.read_text() == "mine"
        notes.unlink()
    tables = Path("saved/tables.safetensors")
    tables.write_bytes(tables.read_bytes()[:-1] + b"x")
    assert cli(*apply).refused("damaged", tables.name)
    write("saved/filter.json", json.dumps({"format_version": 99}))
    assert cli(*apply).refused("Upgrade textmi")
    assert {path.name for path in Path().iterdir()} == {"p.tsv", "saved"}


@pytest.mark.parametrize("version", [1, 2])
def test_a_filter_of_each_format_scores_as_it_did(version):
    folder = ROOT / "tests" / f"format-{version}-filter"
    pairs = read_pairs(folder / "pairs.tsv")
    found = textmi.filter_pairs(pairs, model=folder / "filter", save="again")
    expected = [row["score"] for row in read_jsonl(folder / "scores.jsonl")]
    assert expected == verdicts(found)[0]
    assert expected == verdicts(textmi.filter_pairs(pairs, model="again"))[0]


def test_a_batch_gets_the_scores_of_the_commands(trained):
    rows = [*PAIRS[:299], ("", "alone")]
    frame = pd.DataFrame(rows, columns=["de", "en"]).assign(score="mine")
    table, columns = pa.table(frame), {"source_column": "de", "target_column": "en"}
    filtered = textmi.filter_pairs(rows, model=trained, encoder="none", save="saved").to_pandas()
    judge = pickle.loads(pickle.dumps(textmi.batch_scorer("saved", **columns)))
    judged = pa.concat_tables(map(judge, [table[:0], table[:299].to_batches()[0], table[299:]]))
    assert judged.column_names == [
        "de",
        "en",
        "score",
        "textmi_score",
        "pmi_bits",
        "kept",
        "reason",
        "explained_share",
    ]
    assert judged["kept"].to_pylist() == filtered.kept.tolist()
    scored = textmi.batch_scorer(trained, **columns)(frame.to_dict("list"))
    assert scored["pmi_bits"].to_numpy() == pytest.approx(trained.score(rows).pmi_bits, nan_ok=True)
    with pytest.raises(textmi.TextmiError, match="`examples`"):
        textmi.batch_scorer(name := saved_model("gpt2"))
    examples = generated_pairs(2, seed=9)
    prompted = textmi.batch_scorer(name, examples=examples, **columns)(table[:5])
    expected = textmi.load(name, examples=examples).score(rows[:5]).pmi_bits
    np.testing.assert_allclose(prompted["pmi_bits"], expected, atol=1e-3)
