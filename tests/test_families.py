"""A new family is one module, and one line that names it."""

from itertools import compress
from pathlib import Path

import numpy as np
import pytest
from support import new_pairs, read_jsonl, write, write_jsonl

import textmi
from textmi.models import FAMILIES
from textmi.synthetic.translation import NoisyTranslation

WORD_FOR_WORD = NoisyTranslation(words=20, phrases=range(3, 5), noise=0.02, swap=0.0)
PAIRS = WORD_FOR_WORD.sample(4000, np.random.default_rng(0))


@pytest.fixture(autouse=True)
def named(monkeypatch):
    monkeypatch.setitem(FAMILIES, "bigram", "bigram:BIGRAM")


def test_it_trains_saves_loads_scores_and_is_checked():
    recipe = write("counts.toml", 'family = "bigram"\nsmoothing = 0.5')
    run = textmi.train(PAIRS[:3000], valid=PAIRS[3000:3100], test=PAIRS[3100:], config=recipe)
    exact_bits = np.mean([bits.total_bits[1] for bits in WORD_FOR_WORD.token_bits(PAIRS[3100:])])
    assert run.estimate.h_x_given_y_bits == pytest.approx(exact_bits, abs=0.3)
    run.path.rename("moved")
    moved = textmi.load("moved")
    assert moved.score(PAIRS[3100:], words=True).estimate == moved.estimate
    checked = textmi.sanity(moved)
    assert checked.passed and checked.mismatched.mi_bits < -10
    assert moved.report().path.exists()
    with pytest.raises(textmi.TextmiError, match="can score text but not write it"):
        moved.translate(["bo"])
    write(Path("moved", "counts.json"), "{}")
    with pytest.raises(textmi.TextmiError, match="checksum"):
        textmi.load("moved")


def test_it_filters():
    noisy = [(PAIRS[n - (n % 5 == 0)][0], target) for n, (_, target) in enumerate(PAIRS)]
    keep = textmi.filter_pairs(noisy, settings={"family": "bigram"}, encoder="none").keep
    assert np.mean(keep == (np.arange(4000) % 5 > 0)) > 0.98


def test_it_has_its_own_keys():
    with pytest.raises(textmi.TextmiError, match="'width' is not a config key"):
        textmi.train(PAIRS, settings={"family": "bigram", "width": 8})


def test_families_on_one_corpus_are_listed_best_first():
    splits = {"valid": PAIRS[1000:1050], "test": PAIRS[1050:1200]}
    brief = textmi.train(PAIRS[:1000], config="tiny", epochs=1, out="brief", **splits)
    counts = textmi.train(PAIRS[:1000], settings={"family": "bigram"}, out="counts", **splits)
    assert counts.estimate.h_x_given_y_bits < brief.estimate.h_x_given_y_bits - 5
    table = textmi.table([brief, counts], plot="runs.svg")
    assert [row["family"] for row in table.to_dict()["rows"]] == ["bigram", "lstm"]
    assert "Family" in table and "brief" in Path("runs.svg").read_text()
    page = brief.report(beside=[counts]).path.read_text(encoding="utf-8")
    assert 0 < page.index("<th>counts</th>") < page.index("<th>brief</th>")


def test_folds_score_every_pair_by_models_that_never_saw_it(cli):
    pairs = new_pairs(600, seed=1)
    rows = [{"source": y, "target": x, "talk": n // 10} for n, (y, x) in enumerate(pairs)]
    rows[3]["source"] = ""
    train = ("train", write_jsonl("p.jsonl", rows), "--set=family=bigram", "--group=talk", "--json")
    found = cli(*train, "--folds=3", "--out=run").json
    assert (found["folds"], found["pairs"], found["groups"]) == (3, 599, 60)
    stored = read_jsonl("run/pairs.jsonl")
    assert [row["skipped"] for row in stored[2:5]] == [None, "empty", None]
    bits = np.array([row["pmi_bits"] for row in stored], float)
    assert found["mi_bits"] == pytest.approx(np.nanmean(bits))
    assert textmi.load("run").score(rows[::-1]).pmi_bits[::-1] == pytest.approx(bits, nan_ok=True)
    parts = [textmi.load(f"run/folds/{fold}") for fold in (1, 2, 3)]
    own = np.isclose([part.score(rows).pmi_bits for part in parts], bits, rtol=1e-8)
    assert (own.sum(0) == ~np.isnan(bits)).all()
    assert (own[:, 10:].reshape(3, -1, 10) == own[:, 10::10, None]).mean() > 0.99
    for part, its_rows in zip(parts, own, strict=True):
        assert part.score(list(compress(rows, its_rows))).estimate.seen_pairs == 0
    assert textmi.sanity("run").shuffled.pairs == 599
    assert "on the other folds" in textmi.load("run").report().path.read_text(encoding="utf-8")
    assert cli(*train, "--folds=4", "--out=run", "--resume").refused("--folds was 3")
    assert cli(*train, "--folds=2", "--out=run", "--overwrite").json["folds"] == 2
    assert not Path("run/folds/3").exists()
