"""Results read as they should: in a frame, on a page, and where too little is known."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import new_pairs, write_tsv

import textmi
from textmi.models import FAMILIES

PAIRS = new_pairs(420, seed=1)


@pytest.fixture
def small_run(monkeypatch):
    monkeypatch.setitem(FAMILIES, "bigram", "bigram:BIGRAM")
    return textmi.train(PAIRS[:400], settings={"family": "bigram"}, folds=2)


def test_scores_join_a_frame_that_has_columns_of_their_names(small_run):
    frame = pd.DataFrame(PAIRS[:3], columns=["source", "target"], index=[7, 8, 9])
    frame = frame.assign(index=["a", "b", "c"], tokens="mine", kept="mine")
    joined = frame.join(small_run.score(frame).to_pandas())
    assert (list(joined["index"]), list(joined["textmi_index"])) == (["a", "b", "c"], [0, 1, 2])
    assert list(joined["textmi_tokens"]) == [len(target.split()) + 1 for _, target in PAIRS[:3]]
    verdicts = textmi.filter_pairs(frame, model=small_run, min_bits=-999).to_pandas()
    assert frame.join(verdicts)["textmi_kept"].all()
    assert small_run.score(joined).to_pandas()["pmi_bits"].equals(joined["pmi_bits"])


def test_a_run_of_few_pairs_does_not_know_the_unrelated_share(small_run):
    clear = np.argsort(small_run.score(PAIRS).pmi_bits)[-20:]
    estimate = small_run.score([PAIRS[row] for row in clear]).estimate
    assert (estimate.unrelated_share, estimate.unrelated_share_is_ceiling) == (0, True)
    assert re.search(r"Misaligned pairs +unknown", str(estimate))


def test_the_methods_say_how_rows_were_held_out_and_give_the_control(small_run):
    def page():
        return html.unescape(small_run.report().path.read_text(encoding="utf-8"))

    assert "No shuffled control was trained." in page()
    control = textmi.sanity(small_run).shuffled
    text = page()
    assert f"<b>{small_run.estimate.mi_bits:.2f} bits a pair</b>" in text
    methods = re.search(r"<h2>Methods</h2>\n<p>(.*)</p>", text)[1]
    assert "400 pairs into 2 folds" in methods and "never saw its fold" in methods
    assert f"trained again. That gave {control.mi_bits:.2f}" in methods
    assert max(len(sentence.split()) for sentence in methods.split(". ")) <= 25


def test_the_words_that_gain_most_are_in_the_order_of_the_figure_shown(small_run):
    scores = small_run.score(PAIRS, words=True)
    words = scores.to_pandas(per="word")
    expected = words.groupby("word")["pmi_bits"].mean()[[gain.word for gain in scores.top_words]]
    assert [gain.mean_pmi_bits for gain in scores.top_words] == pytest.approx(list(expected))
    assert len(expected) == 10 and expected.is_monotonic_decreasing


def test_no_line_of_a_result_is_a_code(cli):
    members = '[{recipe="tiny", epochs=1}, {recipe="tiny", epochs=1, width=16}]'
    flags = "--set", "family=mixture", "--set", f"members={members}", "--out", "run"
    cli("train", write_tsv("p.tsv", PAIRS[100:160]), *flags)
    rows = [*PAIRS[:60], *PAIRS[:2], (PAIRS[5][0], "fa bo"), ("bo", ""), ("bo", "fa " * 2000)]
    shown = cli("score", "run", write_tsv("q.tsv", rows)).out
    assert "Weight in H(X|Y)" in shown and "4 exact copies, 2 that share a source" in shown
    assert "1 with an empty side, 1 over the length limit" in shown
    assert not re.search(r"[a-z]_[a-z]", shown)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("score MODEL absent.tsv", "absent.tsv"),
        ("score MODEL p.tsv --pairs s.txt", "must end in"),
        ("score MODEL p.tsv --with-columns", "--pairs"),
        ("score MODEL p.tsv --by talk", "no column"),
        ("score MODEL p.tsv --sample 0", "--sample"),
        ("report MODEL p.tsv --out r.pdf", ".html"),
        ("report MODEL p.tsv --by talk", "no column"),
        ("sanity MODEL p.tsv --curve", "--curve"),
        ("compare MODEL p.tsv --other-corpus absent.tsv", "absent.tsv"),
        ("filter p.tsv --model MODEL --out p.tsv", "also an input"),
        ("train p.tsv --set base=absent-model --out taken", "is not a run"),
    ],
)
def test_a_usage_error_comes_before_any_model_is_loaded(cli, command, cause):
    """No such model exists, so an attempt to load it would be refused for that."""
    write_tsv("p.tsv", PAIRS[:30])
    Path("taken").touch()
    assert cli(*command.replace("MODEL", "hf:absent-model").split()).refused(cause)
