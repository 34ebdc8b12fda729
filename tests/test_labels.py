"""Targets that are a closed set."""

import math
from collections import Counter
from pathlib import Path

import datasets
import numpy as np
import pandas
import pytest
from support import generated_pairs, read_jsonl, write, write_tsv
from tiny_models import saved_model

import textmi
from textmi.training.temperature import fit_sharpness, sharpened

LABELS, CUES, SHARES, NOISE = (
    ("no", "<b>yes", "so-so"),
    ("bad", "good", "fair"),
    (0.5, 0.3, 0.2),
    0.2,
)
FILLER = ["the", "film", "was", "quite", "a", "plot", "its", "end", "cast", "and", "so", "long"]


def noisy_rows(count, seed=0):
    """One word gives the class. With chance NOISE, the label is drawn afresh."""
    rng, rows = np.random.default_rng(seed), []
    for true, other, noisy in zip(
        *rng.choice(3, (2, count), p=SHARES), rng.random(count) < NOISE, strict=True
    ):
        words = [*rng.choice(FILLER, 6), CUES[true]]
        rows.append((" ".join(rng.permutation(words)), LABELS[other if noisy else true]))
    return rows


def true_bits(rows):
    """The mean of their exact PMI."""
    chances = (1 - NOISE) * np.eye(3) + NOISE * np.array(SHARES)
    classes = [[cue in text for cue in CUES].index(True) for text, _ in rows]
    return np.log2(chances / SHARES)[classes, [LABELS.index(label) for _, label in rows]].mean()


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    return textmi.train(
        noisy_rows(3000),
        valid=noisy_rows(500, 1),
        test=noisy_rows(4000, 2),
        config="tiny",
        labels=True,
        out=tmp_path_factory.mktemp("runs") / "labelled",
    )


def test_the_estimate_is_near_the_truth(labelled):
    found = labelled.estimate
    assert found.mi_bits == pytest.approx(true_bits(noisy_rows(4000, 2)), abs=0.05)
    assert found.accuracy == pytest.approx(1 - NOISE + NOISE * np.square(SHARES).sum(), abs=0.02)
    counts = Counter(label for _, label in noisy_rows(3000))
    for label, own in found.by_label.items():
        assert own.h_x_bits == pytest.approx(-math.log2(counts[label] / 3000))
    parts = found.by_label.values()
    assert sum(own.pairs * own.mi_bits for own in parts) == pytest.approx(
        found.pairs * found.mi_bits
    )


def test_both_roles_sum_to_one_and_an_unseen_label_is_a_counted_skip(cli, labelled):
    rows = [("the good film", label) for label in (*LABELS, "new")]
    score = ("score", labelled.path, write_tsv("p.tsv", rows), "--json", "--pairs", "s.jsonl")
    assert cli(*score, "--words").json["skipped"] == {"unseen_label": 1}
    written, frame = read_jsonl("s.jsonl"), labelled.score(rows).to_pandas()
    assert [row["predicted"] for row in written] == ["<b>yes"] * 3 + [None]
    assert frame["predicted"][:3].tolist() == ["<b>yes"] * 3
    for column in ("h_x_bits", "h_x_given_y_bits"):
        assert (2 ** -frame[column]).sum() == pytest.approx(1)
    assert cli("score", labelled.path, write_tsv("p.tsv", rows[3:])).refused("'so-so'")


def test_a_test_split_with_none_of_the_trainings_labels_is_refused_for_that(cli):
    write_tsv("p.tsv", noisy_rows(100)), write_tsv("t.tsv", [("one", "new"), ("two", "newer")])
    assert cli("train", "p.tsv", "--test=t.tsv", "--labels", "--config=tiny").refused("'so-so'")


def test_the_report_lists_the_wrong_label_first(labelled):
    rows = [(f"the {CUES[n % 3]} {FILLER[n % 11]} film", LABELS[n % 3]) for n in range(33)]
    labelled.report([*rows, ("a good plot", "no")], out="r.html")
    listed = Path("r.html").read_text().split('class="pair doubt"')
    assert len(listed) == 2
    assert "a good plot" in listed[1].partition("</article>")[0]
    assert "<b>yes" not in "".join(listed)


def test_numbers_and_class_labels(cli):
    rows = [(text, LABELS.index(label)) for text, label in noisy_rows(100)]
    frame = pandas.DataFrame([*rows, ("unlabelled", None)], columns=["text", "label"])
    run = textmi.train(frame, labels=True, config="tiny", out="run")
    assert run.score(frame).estimate.by_label.keys() == {"0", "1", "2"}
    frame.to_csv("floats.csv", index=False)
    assert cli("score", "run", "floats.csv", "--json").json["skipped"]["empty"] == 1
    table = datasets.Dataset.from_pandas(frame.fillna(-1).astype({"label": int}))
    table = table.cast_column("label", datasets.ClassLabel(names=[*LABELS]))
    named = textmi.train(table, labels=True, config="tiny").score(table).estimate
    assert (named.by_label.keys(), named.skipped["empty"]) == ({*LABELS}, 1)


def test_folds_with_a_label_that_one_fold_alone_has():
    rows = [("a rare one", "a"), *noisy_rows(200)]
    run = textmi.train(rows, labels=True, folds=2, config="tiny", out="run")
    written = read_jsonl("run/pairs.jsonl")
    assert written[0]["skipped"] == "unseen_label"
    hits = [row["predicted"] == label for row, (_, label) in zip(written, rows, strict=True)]
    assert run.estimate.accuracy == pytest.approx(np.mean(hits[1:]))
    assert abs(textmi.sanity(run).shuffled.mi_bits) < 0.1


@pytest.mark.parametrize("tuning", ["lora", "full"])
def test_a_pretrained_encoder_learns_labels(tuning):
    rows = [(f"{n} {CUES[n % 2]}", LABELS[n % 2]) for n in range(300)]
    settings = {"tuning": tuning, "learning_rate": 0.005, "lora_rate": 1.0, "epochs": 8}
    run = textmi.train(rows, labels=True, config=saved_model("bert"), settings=settings, out="run")
    assert run.estimate.accuracy == 1
    assert run.estimate.h_x_given_y_bits < 0.2
    assert textmi.load("run").score(rows[:5]).predicted == [label for _, label in rows[:5]]


def test_a_third_text_that_gives_the_label_leaves_nothing():
    rows = [{"source": s, "target": t, "z": t} for s, t in noisy_rows(600)]
    found = textmi.train(rows, labels=True, given_column="z", config="tiny", epochs=4).estimate
    assert found.h_x_bits < 0.1
    assert abs(found.mi_bits) < 0.05


def test_the_temperature_undoes_overconfidence():
    rng, log_shares = np.random.default_rng(0), np.log(SHARES)
    truth = sharpened(log_shares + rng.normal(size=(20_000, 3)), log_shares, 1)
    answers = (truth + rng.gumbel(size=truth.shape)).argmax(1)
    overconfident = log_shares + 4 * (truth - log_shares)
    assert fit_sharpness(overconfident, log_shares, answers) == pytest.approx(0.25, abs=0.01)


def test_refusals(cli):
    corpus = write_tsv("p.tsv", noisy_rows(100))
    textmi.train(corpus, config="tiny", epochs=1, out="run")
    train = ("train", "--labels", "--config=tiny", "--epochs=1")
    assert cli(*train, corpus, "--out=run", "--resume").refused("--labels was off")
    assert cli(*train, corpus, "--both-directions").refused("--labels")
    assert cli(*train, write("q.tsv", "".join(f"t{n}\t{n}\n" for n in range(1100)))).refused("over")
    assert cli(*train, write("q.tsv", "".join(f"t{n}\tx\n" for n in range(50)))).refused("only one")


def test_a_run_of_labels_can_filter():
    rows = [(source, str(source < "g")) for source, _ in generated_pairs(300)]
    run = textmi.train(rows, labels=True, config="tiny", epochs=1)
    found = textmi.filter_pairs(rows, model=run, min_bits=0)
    assert found.keep.tolist() == (run.score(rows).pmi_bits >= 0).tolist()
