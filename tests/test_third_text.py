"""I(X;Y|Z), with Z from a column, a third file, or the rows before."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import corpus_of, read_corpus, write, write_jsonl, write_tsv

import textmi
from textmi.data.shuffling import shuffled
from textmi.synthetic.planted import PartlyGiven, SumOfBoth

NO_CARRIERS = [[""] * 30_000] * 3
HALF = PartlyGiven(NO_CARRIERS, given_words=1, code_words=2)
TRIPLES = [("eins", "one", "un"), ("zwei", "two", ""), ("drei", "three", "trois")]


def records(truth, count, seed=0):
    return [example._asdict() for example in truth.sample(count, np.random.default_rng(seed))]


def examples(given, **options):
    return [row.skipped or row.example[:3] for row in corpus_of(given, **options)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return textmi.train(
        records(HALF, 2000),
        valid=records(HALF, 100, 1),
        test=records(HALF, 300, 2),
        given_column="given",
        config="tiny",
        settings={"batch_tokens": 150, "epochs": 3, "dropout": 0.05},
        out=tmp_path_factory.mktemp("runs") / "half",
    )


@pytest.mark.parametrize("truth", [HALF, PartlyGiven(NO_CARRIERS, 2, 2), SumOfBoth(NO_CARRIERS)])
def test_each_generators_truth_by_counting(truth):
    sample = truth.sample(30_000, np.random.default_rng(0))

    def bits(*sides):
        counts = Counter(tuple(texts[side] for side in sides) for texts in sample)
        return stats.entropy(list(counts.values()), base=2)

    found = bits(1, 2) + bits(0, 2) - bits(0, 1, 2) - bits(2)
    assert found == pytest.approx(truth.mi_bits, abs=0.02)


def test_it_finds_what_the_source_adds_and_the_word_that_needed_it(run):
    assert run.estimate.mi_bits == pytest.approx(4, abs=0.3)
    assert run.estimate.h_x_bits == pytest.approx(4, abs=0.3)
    assert run.to_dict()["given"] == "given" and "|given:given|" in run.estimate.signature
    scores = run.score(records(HALF, 200, 3), given_column="given", words=True)
    assert np.mean(scores.word_bits, 0) == pytest.approx([0, 4, 0], abs=0.3)
    assert np.mean(scores.word_h_x_given_y_bits, 0) == pytest.approx([0, 0, 0], abs=0.3)
    assert "H(X|Y,Z)" in str(scores) and scores.top_words[0].mean_pmi_bits > 3
    assert "H(X|Y,Z)" in run.report().path.read_text(encoding="utf-8")
    (row,) = records(HALF, 1)
    assert run.translate([row], given_column="given").translations == [row["target"]]


def test_its_control_keeps_each_target_with_its_given_text(run):
    control = textmi.sanity(run).shuffled
    assert control.h_x_bits == pytest.approx(4, abs=0.3)
    assert abs(control.mi_bits) < 0.3


def test_a_new_source_comes_from_a_row_with_the_same_given_text():
    corpus = read_corpus(records(HALF, 600), given_column="given")
    before, after = corpus.examples(), shuffled(corpus, seed=0).examples()
    for old, new in zip(before, after, strict=True):
        assert (old.target, old.given) == (new.target, new.given)
        assert old.source != new.source and old.source.split()[0] == new.source.split()[0]


def test_a_run_and_a_corpus_must_agree_on_having_one(cli, run, trained):
    corpus = write_jsonl("p.jsonl", records(HALF, 9))
    assert cli("score", run.path, corpus).refused("--given-column given")
    assert cli("translate", run.path, corpus).refused("--given-column given")
    assert cli("score", trained.path, corpus, "--given-column=given").refused("without a third")
    assert cli("score", run.path, corpus, "--given-column=other").refused("no column 'other'")
    assert cli("score", run.path, corpus, "--given-column=given", "--contrastive").refused("Drop")


def test_each_way_of_giving_it():
    files = [write(name, "\n".join(texts)) for name, *texts in zip("abc", *TRIPLES, strict=True)]
    assert examples(files, given_column=3) == TRIPLES
    assert examples(files[2:] + files[:2], given_column=1) == TRIPLES
    assert (
        examples(write_tsv("p.tsv", [("de", "en", "fr"), *TRIPLES]), given_column="fr") == TRIPLES
    )
    task = [{"instruction": y, "output": x, "input": z} for y, x, z in TRIPLES]
    assert examples(write_jsonl("p.jsonl", task), given_column="input") == TRIPLES
    with pytest.raises(textmi.TextmiError, match="a third file"):
        examples(files[:2], given_column=3)
    with pytest.raises(textmi.TextmiError, match="has 1 lines"):
        examples([*files[:2], write("short", "un")], given_column=3)


def test_context_stops_at_a_groups_edge_and_at_a_blank_line():
    rows = [{"source": f"y{n}", "target": f"x{n}", "talk": n // 4} for n in range(6)]
    assert examples(rows, group="talk", context=2) == [
        "no_context",
        ("x0", "x1", "y1"),
        ("x0 x1", "x2", "y2"),
        ("x1 x2", "x3", "y3"),
        "no_context",
        ("x4", "x5", "y5"),
    ]
    table = [("talk", "text"), *((str(row["talk"]), row["target"]) for row in rows)]
    alone = [{"talk": talk, "text": text} for talk, text in table[1:]]
    for one_text in (alone, write_tsv("p.tsv", table)):
        found = examples(one_text, group="talk", context=1)
        assert found[3:] == [("x2", "x3", None), "no_context", ("x4", "x5", None)]
    assert examples(write("one.txt", "a\nb\n\nc\nd\n"), context=1) == [
        "no_context",
        ("a", "b", None),
        "empty",
        "no_context",
        ("c", "d", None),
    ]


def test_what_the_line_before_tells_of_a_walk(cli):
    """Each line is one of the 2 after the last, among 8: 3 bits alone, and 1 with it."""
    for seed, (name, lines) in enumerate({"train": 2500, "valid": 100, "test": 400}.items()):
        places = np.random.default_rng(seed).integers(1, 3, lines).cumsum() % 8
        write(f"{name}.txt", "\n".join(f"place{place}" for place in places))
    flags = ("--context=1", "--config=tiny", "--set=batch_tokens=100", "--out=run", "--json")
    found = cli("train", "train.txt", "--valid=valid.txt", "--test=test.txt", *flags).json
    assert found["mi_bits"] == pytest.approx(2, abs=0.15)
    assert (found["given"], found["context"], found["skipped"]) == (None, 1, {"no_context": 3})
    cli("report", "run")
    command = "textmi train train.txt --valid valid.txt --test test.txt --context 1 --config tiny"
    assert f"{command} --set batch_tokens=100" in Path("report.html").read_text(encoding="utf-8")


def test_the_marginal_never_sees_the_source(run):
    rows = records(HALF, 50, 4)
    swapped = [
        row | {"source": f"{other['source']} more"}
        for row, other in zip(rows, rows[::-1], strict=True)
    ]
    one, other = (run.score(given, given_column="given") for given in (rows, swapped))
    assert one.h_x_bits == pytest.approx(other.h_x_bits, abs=1e-4)
    assert one.h_x_bits.mean() > 3.9


def test_a_sum_that_needs_both_texts_is_found():
    truth = SumOfBoth(NO_CARRIERS)
    splits = {"valid": records(truth, 50, 1), "test": records(truth, 200, 2)}
    settings = {"batch_tokens": 60, "epochs": 4}
    run = textmi.train(
        records(truth, 1000), given_column="given", config="tiny", settings=settings, **splits
    )
    assert run.estimate.mi_bits == pytest.approx(2, abs=0.1)
