"""What `default` decides from the corpus. A small random model stands in for the base."""

import json
import os
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import COMMAND, generated_pairs, write, write_tsv
from tiny_models import direct_bits, opened, saved_model

import textmi
from textmi.models.joined import planning, trial
from textmi.models.pretrained import defaults
from textmi.models.pretrained.base import find_revision
from textmi.runs.recipes import Recipe

pytestmark = pytest.mark.usefixtures("few_folds")
BASE = "HuggingFaceTB/SmolLM2-135M"
QUICK = {"epochs": 1, "width": 16}
ENGLISH = ["".join(word) for word in np.random.default_rng(0).choice(list("aeiorstn"), (200, 5))]
"""Stands for a language that the base knows."""


@pytest.fixture(autouse=True)
def stand_in(in_own_folder, monkeypatch):
    """A folder of the hub's name is taken before the hub."""
    saved_model("llama")
    Path(BASE).parent.mkdir()
    Path("llama").rename(BASE)
    monkeypatch.setitem(defaults.PINNED, BASE, find_revision(BASE))


def planned(pairs, **options):
    return textmi.train(pairs, dry_run=True, **options)


def test_a_dry_run_prints_the_plan_and_writes_nothing(cli):
    corpus = write_tsv("p.tsv", generated_pairs(300))
    before = {*Path().rglob("*")}
    plan = cli("train", corpus, "--dry-run", "--json").json["plan"]
    assert (plan["one_pass"], plan["pairs"], plan["max_tokens"]) == (True, {"test": 300}, 8192)
    assert plan["core_minutes"] > 0
    shown = cli("train", corpus, "--dry-run").out
    assert "300, each scored and then learned" in shown
    assert "left out, as it does not know this text" in shown
    assert {*Path().rglob("*")} == before


@pytest.fixture
def knows_english(monkeypatch):
    """The base pays 1 bit a character for the words of ENGLISH, and 9 for any other."""

    def bits(self, items):
        texts = (
            self.base.tokeniser.decode(target, skip_special_tokens=True) for _, target in items
        )
        return [np.array([len(w) * (1 if w in ENGLISH else 9) for w in t.split()]) for t in texts]

    monkeypatch.setattr(trial.TargetCosts, "bits", bits)


def english(count, seed=0):
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(ENGLISH, 7)) for _ in range(count)]


def has_base(plan):
    return plan.models[0].startswith(str(Path(BASE).resolve()))


def test_the_base_stays_if_it_knows_either_side(knows_english):
    sources, targets = zip(*generated_pairs(300), strict=True)
    assert planned(generated_pairs(300)).models == ["counts"]
    assert has_base(planned(list(zip(english(300), targets, strict=True))))
    pairs = list(zip(sources, english(300), strict=True))
    assert has_base(planned(pairs))
    assert planned(pairs, settings={"base": ""}).models == ["counts"]
    assert not has_base(planned(pairs, settings={"tokens": "words"}))


@pytest.mark.parametrize("form", ["{rule} {text}", "{text} {rule}", "{text} {rule} {text}"])
@pytest.mark.parametrize("repeats", [1, 30])
def test_an_instruction_in_every_text_does_not_cost_the_base_its_place(
    knows_english, form, repeats
):
    rule = "Beantworte die folgende Frage kurz und ohne Umschweife. " * repeats
    sides = ([form.format(rule=rule, text=text) for text in english(200, n)] for n in (0, 1))
    assert has_base(planned(list(zip(*sides, strict=True))))


def test_a_stray_label_or_many_labels_do_not_cost_the_base_its_place(knows_english):
    rows = [
        (text, "yes" if set(text.split()) & set(ENGLISH[:10]) else "no") for text in english(600)
    ]
    strayed = [*rows, (english(1, seed=1)[0], "Yes")]
    assert has_base(planned(strayed)) and planned(strayed).labels
    assert has_base(planned([(text, f"k{n % 21}") for n, text in enumerate(english(600))]))
    clean, found = (textmi.train(each, config="counts").estimate for each in (rows, strayed))
    assert found.mi_bits == pytest.approx(clean.mi_bits, abs=0.05)
    assert found.h_x_bits == pytest.approx(clean.h_x_bits, abs=0.03)
    assert "'Yes'" in {notice.code: notice.message for notice in found.warnings}["stray_labels"]
    assert "stray_labels" not in {notice.code for notice in clean.warnings}


@pytest.mark.parametrize("recipe", ["lstm", "counts"])
def test_one_row_over_the_limit_changes_neither_the_plan_nor_the_figure(recipe):
    pairs, huge = generated_pairs(100), ("Ein Hund. " * 9, "A DOG RAN " * 40_000)
    settings = {"width": 8} if recipe == "lstm" else {}
    clean, found = (
        textmi.train(each, config=recipe, settings=settings) for each in (pairs, [*pairs, huge])
    )
    assert (found.path / "config.toml").read_text() == (clean.path / "config.toml").read_text()
    assert found.estimate.mi_bits == pytest.approx(clean.estimate.mi_bits, abs=1e-6)
    assert found.estimate.skipped["too_long"] == 1


def test_the_trial_reads_texts_of_validation_and_never_the_test_split(monkeypatch):
    monkeypatch.setattr(trial, "_packed_bits", lambda texts: 10**3 * len(texts))
    train, valid = generated_pairs(60), generated_pairs(6, seed=1)
    found = planned(train, valid=valid, test=generated_pairs(9, seed=2)).trial
    other = [(source[::-1], target) for source, target in valid]
    assert planned(train, valid=other, test=generated_pairs(5, seed=3)).trial == found
    characters = sum(len(target) for _, target in valid)
    text = "\n".join(target for _, target in valid)
    bits = direct_bits(*opened(BASE), "Target:", f" {text}</s>")
    assert found["base_bits_per_character"] == pytest.approx(bits / characters, rel=1e-4)
    assert found["compressor_bits_per_character"] == pytest.approx(6000 / characters)


@pytest.mark.parametrize(
    ("count", "options", "one_pass", "folds"),
    [
        (300, {}, True, None),
        (300, {"folds": 1}, False, None),
        (300, {"folds": 2}, False, 2),
        (300, {"config": "lstm"}, False, None),
        (300, {"epochs": 2}, False, 5),
        (300, {"seed": 1, "settings": {"max_tokens": 99}}, True, None),
        (2500, {}, True, None),
        (2500, {"settings": {"tuning_tokens": 1000}}, False, None),
    ],
)
def test_a_small_corpus_gets_one_pass_unless_a_flag_says_otherwise(count, options, one_pass, folds):
    plan = planned(generated_pairs(count), **options)
    assert (plan.one_pass, plan.folds) == (one_pass, folds)


def test_a_large_corpus_gets_a_network_from_scratch(monkeypatch):
    monkeypatch.setattr(planning, "SMALL_PAIRS", 1000)
    assert [model.split()[0] for model in planned(generated_pairs(2500)).models] == ["lstm"]


def test_labels_are_recognised(cli):
    rows = [(source, "ab"[n % 2]) for n, (source, _) in enumerate(generated_pairs(100))]
    assert planned(rows).labels
    assert not planned(rows, no_labels=True).labels
    assert not planned([*rows, ("one more", "c"), ("and another", "d")]).labels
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


def test_a_spreadsheet_gets_every_row_scored_and_one_warning(cli):
    rows = [("de", "en"), *generated_pairs(150), *[("bo", "")] * 4]
    corpus = write("p.csv", "".join(f"{one},{other}\r\n" for one, other in rows))
    result = cli("train", corpus, "--out=run", "--json")
    assert "Rough cost" in result.err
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
