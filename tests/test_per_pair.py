"""Per-pair scores in a frame, by word, shaded and plotted; and an estimate from a sample."""

import html
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import new_pairs, open_run, read_jsonl, write_jsonl

import textmi
from textmi.estimate.words import Word, unsupported_bits
from textmi.models import FAMILIES
from textmi.scorer import Example

PAIRS = new_pairs(240, seed=1)
MARKUP = "<script>$x$&"


@pytest.fixture(autouse=True)
def bigram(monkeypatch):
    monkeypatch.setitem(FAMILIES, "bigram", "bigram:BIGRAM")


def train(pairs, **options):
    return textmi.train(pairs, settings={"family": "bigram"}, **options)


def direct(run, pairs):
    """The bigram's tokens are words, so these are each word's bits too."""
    return open_run(run).trainings[0].models.token_bits([Example(*pair) for pair in pairs])


@pytest.fixture
def frame():
    frame = pd.DataFrame(PAIRS, columns=["source", "target"])
    frame = frame.assign(number=range(len(PAIRS)), kind=["odd", MARKUP] * 120, tokens="mine")
    return frame.set_axis(pd.Index([f"r{n}" for n in frame.number], name="id"))


def test_a_stored_run_gives_its_held_out_rows_with_the_users_columns(frame):
    frame["mixed"] = [1, "a", None] * 80
    train(frame, out="run")
    rows = textmi.load("run").to_pandas()
    assert 0 < len(rows) < len(frame)
    own = ["source", "target", "number", "kind", "tokens"]
    assert rows[own].to_dict("index") == frame.loc[rows.index, own].to_dict("index")
    assert rows.index.name == "id" and list(rows["index"]) == list(rows["number"])
    assert set(rows["mixed"].dropna()) == {"1", "a"}
    expected = direct(textmi.load("run"), zip(rows["source"], rows["target"], strict=True))
    assert list(rows["pmi_bits"]) == pytest.approx([bits.pmi_bits for bits in expected])
    assert list(rows["textmi_tokens"]) == [len(bits.ends) for bits in expected]


def test_the_rows_of_a_file_keep_their_places_and_their_numbers():
    records = [{"source": s, "target": t, "rating": n / 2} for n, (s, t) in enumerate(PAIRS)]
    records[3]["target"] = ""
    run = train(write_jsonl("p.jsonl", records), folds=2, out="run")
    Path("p.jsonl").unlink()
    rows = run.to_pandas()
    assert list(rows["rating"]) == [n / 2 for n in rows.index] == [n / 2 for n in range(240)]
    assert rows["skipped"][3] == "empty" and np.isnan(rows["unsupported_bits"][3])
    assert "rating" not in train(PAIRS, out="run", overwrite=True).to_pandas()
    assert not list(Path("run").rglob("*.old"))
    with pytest.raises(textmi.TextmiError, match="replaced"):
        run.to_pandas()


def test_a_run_that_kept_no_columns_gives_its_texts(cli, trained):
    shutil.copytree(trained.path, "run")
    Path("run/splits/test-columns.arrow").unlink()
    rows = textmi.load("run").to_pandas()
    assert list(zip(rows["source"], rows["target"], strict=True)) == new_pairs(400, seed=2)
    assert cli("report", "run", "--by", "kind").refused("no columns", "CORPUS")


def test_a_report_gives_an_estimate_for_each_value_of_a_column(cli, frame):
    run = train(frame, out="run")
    rows = run.to_pandas()
    odd = list(rows.loc[rows["kind"] == "odd", ["source", "target"]].itertuples(index=False))
    expected = np.mean([bits.pmi_bits for bits in direct(run, odd)])
    assert cli("report", "run", "--by", "kind", "--json").json["by"]["odd"]["mi_bits"] == (
        pytest.approx(expected)
    )
    page = Path("report.html").read_text(encoding="utf-8")
    assert f"<td>{expected:.2f}</td>" in page and "&lt;script&gt;" in page and "<script" not in page
    assert run.report(rows[["source", "target", "kind"]], by="kind").by["odd"].pairs == len(odd)
    assert cli("report", "run", "--by", "talk").refused("kind")


def test_a_report_shows_the_rows_whose_source_explains_most_and_least():
    run = train(PAIRS[:200])
    pairs = [
        (" ".join([s] * (1 + n % 3)), " ".join([t] * (1 + n % 3)))
        for n, (s, t) in enumerate(PAIRS[200:])
    ]
    totals = np.array([bits.total_bits for bits in direct(run, pairs)])
    by_share = 1 + np.argsort(totals[:, 1] / totals[:, 0])
    assert set(by_share[:6]) != set(1 + np.argsort(totals[:, 1] - totals[:, 0])[:6])
    page = run.report(pairs).path.read_text(encoding="utf-8")
    assert list(map(int, re.findall(r">line (\d+)<", page))) == [*by_share[:6], *by_share[:-7:-1]]


def test_a_row_for_each_word(frame):
    run, some = train(PAIRS[:200]), frame[200:204].copy()
    some.loc["r201", "target"] = ""
    words = run.score(some, words=True).to_pandas(per="word")
    assert list(words.index.unique()) == ["r200", "r202", "r203"]
    (bits,), own = direct(run, [PAIRS[202]]), words.loc["r202"]
    assert list(own["word"]) == [*PAIRS[202][1].split(), ""]
    assert list(own["place"]) == list(range(len(own))) and set(own["index"]) == {2}
    assert list(own["pmi_bits"]) == pytest.approx(bits.marginal - bits.conditional)
    assert list(own["h_x_bits"]) == pytest.approx(bits.marginal)
    with pytest.raises(textmi.TextmiError, match="words=True"):
        run.score(some).to_pandas(per="word")


def test_scores_shade_their_words_and_users_text_stays_text(frame):
    run, some = train(PAIRS[:200]), frame[200:].copy()
    some.loc["r210", ["source", "target"]] = MARKUP
    scores = run.score(some, words=True)
    (bits,) = direct(run, [PAIRS[205]])
    shaded = re.findall(r'title="(\S+) bits">(.*?)<', scores.shaded(["r205"])._repr_html_())[2:]
    saved = [f"{each:+.1f}" for each in bits.marginal - bits.conditional]
    assert shaded == list(zip(saved, [*PAIRS[205][1].split(), "∎"], strict=True))
    page = scores.shaded("r210")._repr_html_()
    assert page.count(html.escape(MARKUP)) == 2 and "<script" not in page
    assert scores._repr_html_().count('class="pair"') == 6
    with pytest.raises(textmi.TextmiError, match="no row 5"):
        scores.shaded([5])


def test_scores_plot_a_histogram_for_each_value_of_a_column(frame):
    run = train(PAIRS[:200])
    figure = run.score(frame[201:], by="kind").plot("pmi_bits")
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [MARKUP, "odd"]
    counts, edges, _ = figure.axes[0].patches[1].get_data()
    expected = [bits.pmi_bits for bits in direct(run, PAIRS[202::2])]
    assert list(counts) == list(np.histogram(expected, edges)[0]) and counts.sum() == 19


@pytest.mark.parametrize(
    ("source", "texts", "expected"),
    [
        ("The cat sat.", ["the", "CAT,", "slept", ""], 4),
        ("concatenate", ["cat", "!"], 1),
        ("well-known", ["well-fed", "known"], 1),
        ("这些症状", ["症状", "持续"], 2),
        ("a", ["a", "a", "a", "a", "misled"], 10),
    ],
)
def test_only_words_that_the_source_lacks_are_unsupported(source, texts, expected):
    words = [Word(text, 10 - 2**n, 10, 2**n) for n, text in enumerate(texts)]
    assert unsupported_bits(source, words) == expected


def test_one_source_cannot_fill_the_top_words():
    """After `a`, `x` and `y` are certain. Only `y` comes with many sources."""
    taught = [(f"a b{n}", f"x c{n}") for n in range(40)] + [
        (f"d{n} a2", f"e{n} y") for n in range(40)
    ]
    run = train([*taught, *PAIRS], folds=1)
    same = [("a z", f"x {word}{n}") for n, word in enumerate(["p", "q"] * 15)]
    varied = [(f"new{n} a2", f"other{n} y") for n in range(6)] * 2
    gains = run.score([*same, *varied, *new_pairs(60, seed=9)], words=True, group="none").top_words
    by_word = {gain.word: gain for gain in gains}
    assert "x" not in by_word
    assert (by_word["y"].uses, by_word["y"].sources) == (12, 6)


@pytest.fixture
def talks():
    records = [
        {"source": s, "target": t, "group": n // 4} for n, (s, t) in enumerate(new_pairs(200, 7))
    ]
    records[0]["target"] = ""
    return records


def test_a_sample_is_of_whole_groups_and_only_it_is_scored(cli, talks, monkeypatch):
    run, asked = train(PAIRS, out="run"), set()
    kind = type(open_run(run).trainings[0].models)
    token_bits = kind.token_bits
    with monkeypatch.context() as patch:
        patch.setattr(
            kind,
            "token_bits",
            lambda s, pairs: asked.update(p[1] for p in pairs) or token_bits(s, pairs),
        )
        score = "score", "run", write_jsonl("p.jsonl", talks), "--json", "--sample"
        result = cli(*score, 30, "--pairs", "s.jsonl", "--words", "--by", "length").json
    rows = read_jsonl("s.jsonl")
    chosen = [talk for talk, row in zip(talks, rows, strict=True) if not row["skipped"]]
    groups = {talk["group"] for talk in chosen}
    assert chosen == [talk for talk in talks[1:] if talk["group"] in groups]
    assert 30 <= result["pairs"] == len(chosen) < 34 and max(groups) - min(groups) > 25
    assert asked == {talk["target"] for talk in chosen}
    assert [row["skipped"] for row in rows].count("not_sampled") == 199 - len(chosen)
    assert (rows[0]["skipped"], result["sampled_from"], result["skipped"]) == ("empty", 199, {})

    expected = [b.pmi_bits for b in direct(run, [(t["source"], t["target"]) for t in chosen])]
    assert [row["pmi_bits"] for row in rows if not row["skipped"]] == pytest.approx(expected)
    assert result["mi_bits"] == pytest.approx(np.mean(expected))
    assert result["groups"] == len(groups)
    assert result["ci95_bits"] == pytest.approx(run.score(chosen).estimate.ci95_bits)
    assert "sampled_from" not in cli(*score, 500).json
    assert cli(*score, 5, "--pairs", "t.jsonl", "--shard", "1/2").refused("--sample", "--shard")
