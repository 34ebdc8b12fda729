"""Python can do whatever a command can, and gives the same result."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from support import ROOT, generated_pairs, read_jsonl, write_tsv

import textmi
from textmi.jobs import demo
from textmi.synthetic import gaussians as experiment

PAIRS = generated_pairs(40, seed=3)
QUICK = {"config": "tiny", "epochs": 1}
SAME_JOBS = {
    "train p.tsv --config tiny --epochs 1 --seeds 2 --both-directions --out new --overwrite": (
        lambda _: textmi.train(
            PAIRS, seeds=2, both_directions=True, out="new", overwrite=True, **QUICK
        )
    ),
    "score run p.tsv --by length --contrastive": (
        lambda run: run.score(PAIRS, by="length", contrastive=True)
    ),
    "score run p.tsv --pairs s.tsv --shard 1/2": (
        lambda run: run.score(PAIRS, out="s.tsv", shard="1/2")
    ),
    "sanity run p.tsv": lambda run: textmi.sanity(run, PAIRS),
    "table run --paper": lambda run: textmi.table([run], paper=True),
    "compare run p.tsv --other-corpus q.tsv": (
        lambda run: textmi.compare(run, "p.tsv", other_corpus="q.tsv")
    ),
    "filter p.tsv --model run --out k.tsv --overwrite": lambda run: textmi.filter_pairs(
        PAIRS, model=run
    ),
    "report run --out r.html": lambda run: run.report(out="r.html"),
    "translate run p.tsv --beam 2": lambda run: run.translate(PAIRS, beam=2),
    "demo --epochs 1": lambda _: textmi.demo(epochs=1),
    "gaussian --rho 0.5 --steps 3 --estimators cpc": (
        lambda _: textmi.gaussian(rho=0.5, steps=3, estimators=["cpc"])
    ),
}


@pytest.mark.parametrize("command", SAME_JOBS, ids=lambda command: command.split()[0])
def test_a_command_prints_its_functions_result(cli, trained, command, monkeypatch):
    monkeypatch.setattr(demo, "SPLIT_PAIRS", {"train": 100, "valid": 10, "test": 20})
    monkeypatch.setattr(experiment, "EVALUATION_SAMPLES", 100)
    shutil.copytree(trained.path, "run")
    write_tsv("p.tsv", PAIRS), write_tsv("q.tsv", generated_pairs(30))
    printed, shown = cli(*command.split(), "--json").json, cli(*command.split()).out
    result = SAME_JOBS[command](textmi.load("run"))
    assert result.to_dict() == printed
    assert shown.splitlines()[0] in str(result)


def test_the_manuals_example_runs():
    page = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["run"].estimate.mi_bits > 3
    assert list(names["clean"].index) == list(names["noisy"].index[1:])
    assert names["translations"] == ["three red dogs"]


def test_a_frames_scores_are_the_per_pair_file_on_its_own_index(trained):
    rows = [PAIRS[0], (pd.NA, "alone"), *PAIRS[1:3]]
    frame = pd.DataFrame(rows, columns=["de", "en"], index=["d", "b", "b", "a"], dtype="string")
    found = trained.score(frame, words=True).to_pandas()
    trained.score(frame, words=True, out="s.jsonl")
    assert found.index.equals(frame.index)
    plain = found.astype(object).where(found.notna(), None)
    assert plain.to_dict("records") == read_jsonl("s.jsonl")
    assert list(plain["skipped"]) == [None, "empty", None, None]
    polars = pl.DataFrame(PAIRS[:3], schema=["source", "target"], orient="row")
    assert trained.score(polars).pmi_bits == pytest.approx(found["pmi_bits"].dropna().to_numpy())
    kept = textmi.filter_pairs(frame, model=trained, min_bits=-1000).to_pandas()["kept"]
    assert kept.to_dict() == {"d": True, "b": True, "a": True} and not kept.iloc[1]


def test_a_notebook_shows_the_figures_and_warnings_and_users_text_stays_text(trained):
    records = [{"source": s, "target": t, "kind": "<script>&"} for s, t in PAIRS]
    scores = trained.score(records, by="kind")
    for shown in (scores._repr_html_(), repr(scores)):
        assert f"{scores.estimate.mi_bits:.2f} bits" in shown and "small_sample" in shown
    assert "&lt;script&gt;&amp;" in scores._repr_html_()
    assert "<script>" not in scores._repr_html_()
    assert f"{trained.estimate.h_x_bits:.2f}" in trained._repr_html_()


@pytest.mark.parametrize(
    ("flags", "keywords", "flag", "keyword"),
    [
        ("--seeds 0", {"seeds": 0}, "--seeds must", "`seeds` must"),
        ("--device nowhere", {"device": "nowhere"}, "--device cpu", "device='cpu'"),
        ("--resume", {"resume": True}, "with --out", "with `out`"),
        (
            "--config tiny --set max_tokens=1",
            {"config": "tiny", "settings": {"max_tokens": 1}},
            "--set",
            "`settings`",
        ),
        ("--target-column x", {"target_column": "x"}, "--target-column", "`target_column`"),
    ],
)
def test_an_error_names_the_keyword_or_the_flag(cli, flags, keywords, flag, keyword):
    assert cli("train", write_tsv("p.tsv", PAIRS), *flags.split()).refused(flag)
    with pytest.raises(textmi.TextmiError) as failure:
        textmi.train("p.tsv", **keywords)
    assert keyword in str(failure.value) and "--" not in str(failure.value)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_numpy_integers_and_no_gradients_change_nothing(mode):
    expected = textmi.train(PAIRS, config="tiny", epochs=1, seed=3).estimate
    with mode():
        found = textmi.train(PAIRS, config="tiny", epochs=np.int64(1), seed=np.uint8(3)).estimate
        assert not torch.is_grad_enabled()
    assert found == expected


def test_a_run_outlives_a_change_of_folder():
    run = textmi.train(PAIRS, out="here", **QUICK)
    before = run.estimate
    Path("elsewhere").mkdir()
    os.chdir("elsewhere")
    assert run.estimate == before == textmi.sanity(run).real
    assert (run.path / "sanity.json").exists()
    assert textmi.table(run, format="csv").splitlines()[2].startswith("here,shuffled")
