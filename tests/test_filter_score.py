"""The filter's own score: what it sees, what it says of itself, and what cannot move it."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from scipy.stats import mannwhitneyu, norm
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from support import codes, generated_pairs, read_jsonl, unrelated_pairs, write_jsonl, write_tsv
from tiny_models import saved_model

import textmi
from textmi.filter.alignment import FOLDS, WordTable
from textmi.filter.detectors import Negatives, NoiseMixture
from textmi.filter.encoder import Encoder
from textmi.filter.features import FeatureExtractor, translated_languages
from textmi.filter.text_features import lone_numbers, numbers_in
from textmi.filter.threshold import translation_threshold
from textmi.jobs import filter as job

KINDS = {0: "misaligned", 1: "cut", 2: "copy"}


def crawl(count=900):
    """Of every twenty pairs, one has each of the `KINDS` of noise."""
    pairs, others = generated_pairs(count, seed=6), generated_pairs(count, seed=7)
    kinds = np.array([KINDS.get(row % 20, "good") for row in range(count)])
    for row, (source, target) in enumerate(pairs):
        half = " ".join(target.split()[: len(target.split()) // 2])
        corrupted = {"misaligned": others[row][1], "cut": half, "copy": source}
        pairs[row] = source, corrupted.get(kinds[row], target)
    return pairs, kinds


@pytest.fixture(scope="module")
def filtered(trained):
    return textmi.filter_pairs(crawl()[0], model=trained, encoder="none")


def test_each_kind_of_noise_goes_under_its_own_reason(filtered):
    frame, kinds = filtered.to_pandas(), crawl()[1]
    assert frame.kept[kinds == "good"].mean() > 0.98
    assert frame.kept[kinds != "good"].mean() < 0.05
    for kind, reason in {
        "misaligned": "low_pmi",
        "cut": "target_incomplete",
        "copy": "copy",
    }.items():
        assert Counter(frame.reason[kinds == kind]).most_common(1)[0][0] == reason
    assert (frame.kept == (frame.score >= filtered.threshold)).all()


def test_the_summary_has_one_unrelated_share_and_it_is_the_true_one(filtered):
    said = filtered.to_dict()
    assert said["unrelated_share"] == said["estimate"]["unrelated_share"]
    assert said["unrelated_share"] == pytest.approx(0.05, abs=0.02)
    assert said["kept"] + sum(said["removed"].values()) == said["rows"]


def test_junk_in_an_unseen_script_does_not_move_the_threshold(trained, filtered):
    rng = np.random.default_rng(0)
    texts = ["".join(map(chr, rng.integers(0x1200, 0x1248, 40))) for _ in range(24)]
    junk = list(zip(texts[::2], texts[1::2], strict=True))
    keep = textmi.filter_pairs(crawl()[0] + junk, model=trained, encoder="none").keep
    assert (keep[:-12] != filtered.keep).sum() <= 5


def test_the_file_of_scores_and_the_report(cli, trained):
    pairs = [*crawl(400)[0], ("", "no source"), ("<script>alert(1)</script>", "<b>bo</b>")]
    flags = ("--model", trained.path, "--scores=s.jsonl", "--report=r.html", "--out=k.tsv")
    result = cli("filter", write_tsv("p.tsv", pairs), *flags, "--encoder=none", "--json").json
    rows = read_jsonl("s.jsonl")
    assert [row["index"] for row in rows] == list(range(402))
    assert rows[400] == {
        "index": 400,
        "score": None,
        "pmi_bits": None,
        "kept": False,
        "reason": "empty",
    }
    expected = trained.score(pairs[:400]).pmi_bits
    assert [row["pmi_bits"] for row in rows[:400]] == pytest.approx(expected, abs=1e-3)
    kept = [pair for pair, row in zip(pairs, rows, strict=True) if row["kept"]]
    assert Path("k.tsv").read_text() == write_tsv("e.tsv", kept).read_text()
    assert Counter(row["reason"] for row in rows if not row["kept"]) == result["removed"]
    page = Path("r.html").read_text()
    assert "<script>" not in page
    for section, is_kept, nearest in (("kept", True, min), ("removed", False, max)):
        own = [row for row in rows if row["kept"] == is_kept and row["score"] is not None]
        first_line = re.search(rf'id="{section}".*?line (\d+)', page, re.DOTALL)[1]
        assert int(first_line) == nearest(own, key=lambda row: row["score"])["index"] + 1


def test_with_nothing_to_tell_by_it_says_so_and_gives_no_counts(trained):
    result = textmi.filter_pairs(unrelated_pairs(500), model=trained, encoder="none")
    assert "no_threshold" in codes(result)
    assert (result.kept, result.threshold, result.expected_unrelated_kept) == (500, None, None)
    assert result.unrelated_share == result.estimate.unrelated_share


def test_a_weak_model_is_called_weak(trained):
    """A source that is one word of its target's translation says little about it."""
    pairs = [(source.split()[0], target) for source, target in generated_pairs(900, seed=6)]
    pairs[::4] = [(source.split()[0], target) for source, target in unrelated_pairs(225)]
    result = textmi.filter_pairs(pairs, model=trained, encoder="none")
    assert "weak_filter" in codes(result)
    assert (result.expected_good_removed, result.expected_unrelated_kept) == (None, None)


@pytest.mark.parametrize("share", [0.05, 0.3])
def test_the_score_is_the_log_odds_of_two_gaussians(share):
    rng = np.random.default_rng(0)
    given = rng.normal(np.where(rng.random(8000) < share, 0, 4))
    corrupted = Negatives({"x": rng.normal(size=2000)}, ["x"], rng.integers(8000, size=2000))
    mixture = NoiseMixture.fit({"x": given}, [corrupted])
    assert mixture.shares[0] == pytest.approx(share, abs=0.02)
    scores = mixture.log_odds({"x": given})[0]
    is_likelier_good = (1 - share) * norm.pdf(given, 4) > share * norm.pdf(given)
    assert np.mean((scores >= 0) == is_likelier_good) > 0.98


def test_the_word_table_learns_from_few_pairs_and_no_pair_vouches_for_itself():
    pairs = [*generated_pairs(240), *unrelated_pairs(60), ("xxxx yyyy", "zzzz wwww")]
    folds = np.arange(len(pairs)) % FOLDS
    gains = WordTable.fit(pairs, folds).features(pairs, folds)["target_words.total"]
    assert mannwhitneyu(gains[:240], gains[240:300]).statistic / (240 * 60) > 0.97
    assert gains[-1] <= 0


def test_noise_inside_the_corpus_scores_as_new_noise_does():
    """Or corrupted copies would look worse than real noise, which would then be kept."""
    rng = np.random.default_rng(0)
    words = rng.zipf(1.3, (1200, 2, 12)) % 5000
    pairs = [(" ".join(map(str, y)), " ".join(map(str, x + 5000))) for y, x in words]
    folds = np.arange(1200) % FOLDS
    gains = WordTable.fit(pairs[:600], folds).features(pairs, folds)["target_words.mean"]
    assert mannwhitneyu(gains[:600], gains[600:]).statistic / 600**2 == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("one", "other"), [("1,500 or 07", "1.500 oder 7"), ("٢٠٢٠", "2020年"), ("१२", "12")]
)
def test_numbers_agree_across_scripts_and_spellings(one, other):
    assert numbers_in(one) == numbers_in(other) != numbers_in(other + " 3")


@pytest.mark.parametrize(
    ("one", "other", "lone"),
    [
        ("$2.6 billion in 2013", "2013 年的 26 亿美元", (0, 0)),
        ("5 million", "50 lakh", (0, 0)),
        ("on 12.03.2019", "on 03/12/2019", (0, 0)),
        ("2.6 billion", "27 亿", (1, 1)),
        ("page 4", "Seite 4 von 9", (0, 1)),
    ],
)
def test_numbers_agree_in_other_units_of_counting(one, other, lone):
    assert lone_numbers(one, other) == lone


def test_the_threshold_rises_for_mild_noise_alone():
    rng = np.random.default_rng(0)
    clean, gross, mild = rng.normal(8, 2.5, 2000), rng.normal(-8, 2, 500), rng.normal(1, 2, 400)
    assert translation_threshold(clean) == 0
    assert translation_threshold(np.r_[clean, gross]) == 0
    assert translation_threshold(np.r_[clean, mild[:30]]) == 0
    raised = translation_threshold(np.r_[clean, mild])
    assert np.mean(mild < raised) > 0.7 and np.mean(clean < raised) < 0.03
    weak = rng.normal(2, 0.7, 2000)
    assert np.mean(weak < translation_threshold(weak)) < 0.1


@pytest.mark.parametrize("count", [150, 900])
def test_no_mismatched_answer_passes_for_a_hard_one(trained, count):
    pairs, others = generated_pairs(count, seed=6), generated_pairs(count, seed=7)
    for row in range(0, count, 10):
        pairs[row] = pairs[row][0], others[row][1]
    found = textmi.filter_pairs(
        pairs, model=trained, encoder="none", rank_by="ifd", keep_share=0.25
    )
    assert found.kept == round(count / 4) and found.keep[::10].mean() < 0.07


def test_length_numbers_and_language_count_only_for_translations():
    things = ["house", "garden", "window", "river", "morning", "teacher"]
    russian = ["дом", "сад", "окно", "река", "утро", "учитель"]
    sources = [f"The {thing} was there for {n} years." for n, thing in enumerate(things)]
    translations = [f"Этот {thing} был там уже {n} лет." for n, thing in enumerate(russian)]
    assert translated_languages(list(zip(sources, translations, strict=True))) == ("en", "ru")
    summaries = [f"A {thing}." for thing in things]
    replies = [f"Why was the {thing} there so long?" for thing in things]
    for targets in (summaries, replies, russian):
        pairs = list(zip(sources, targets, strict=True))
        assert FeatureExtractor.fit(pairs, np.arange(6)).of_form(pairs) == {}


@pytest.mark.parametrize("pooling", ["mean", "cls"])
def test_an_encoder_is_pooled_as_it_was_trained_and_reads_each_text_as_if_alone(pooling):
    saved_model("bert")
    if pooling == "cls":
        layers = [modules.Transformer("bert"), modules.Pooling(16, "cls")]
        SentenceTransformer(modules=layers, device="cpu").save("bert", create_model_card=False)
    pairs = generated_pairs(40)
    found = Encoder.load("bert", torch.device("cpu")).knowing(pairs[::2]).features(pairs)
    tokeniser = transformers.AutoTokenizer.from_pretrained("bert")
    network = transformers.AutoModel.from_pretrained("bert").requires_grad_(False)
    for row, pair in enumerate(pairs):
        y, x = (network(**tokeniser(t, return_tensors="pt")).last_hidden_state[0] for t in pair)
        pooled = (y[0], x[0]) if pooling == "cls" else (y.mean(0), x.mean(0))
        worst = min(torch.cosine_similarity(token[None], y[1:-1]).max() for token in x[1:-1])
        expected = {"cosine": torch.cosine_similarity(*pooled, dim=0), "target_worst_token": worst}
        for name, value in expected.items():
            assert found[f"encoder.{name}"][row] == pytest.approx(value.item(), abs=1e-5)


def test_translations_get_the_default_encoder_and_other_corpora_none(trained, cli, monkeypatch):
    corpus = write_tsv("p.tsv", crawl(300)[0])
    monkeypatch.setattr(job, "DEFAULT_REVISION", "0" * 40)
    monkeypatch.delattr(job, "train_in_folds")
    assert cli("filter", corpus, "--out=k.tsv").refused("LaBSE", "--encoder none")
    summaries = [(f"{y} {y} {y}", x) for y, x in crawl(300)[0]]
    assert textmi.filter_pairs(summaries, model=trained).languages is None
    monkeypatch.setattr(job, "DEFAULT_NAME", saved_model("bert").removeprefix("hf:"))
    monkeypatch.setattr(job, "DEFAULT_REVISION", "")
    scores = [
        textmi.filter_pairs(corpus, model=trained, encoder=name).to_pandas().score.tolist()
        for name in (None, "hf:bert", "none")
    ]
    assert scores[0] == scores[1] != scores[2]


def test_an_encoder_that_knows_nothing_does_no_harm(trained, filtered):
    result = textmi.filter_pairs(crawl()[0], model=trained, encoder=saved_model("bert"))
    assert (result.to_pandas().score != filtered.to_pandas().score).any()
    assert (result.keep != filtered.keep).mean() < 0.015


@pytest.mark.parametrize("ranking", ["pmi_bits_per_token", "ifd"])
def test_a_share_is_of_the_ranked_rows_and_keeps_their_columns(cli, trained, ranking):
    pairs = crawl(20)[0] + [("bo", "fa " * 2000)] * 8
    records = [{"id": n, "source": pair[0], "target": pair[1]} for n, pair in enumerate(pairs)]
    flags = ("--model", trained.path, "--keep-share=0.1", f"--rank-by={ranking}", "--add-score")
    result = cli("filter", write_jsonl("p.jsonl", records), "--out=k.jsonl", *flags, "--json")
    scores = trained.score(pairs).to_pandas()[ranking].dropna()
    if ranking == "ifd":
        scores = scores[(scores < 1) & ~np.isin(crawl(20)[1], ["misaligned", "copy"])]
    best = scores.nlargest(2).sort_index()
    expected = [records[row] | {"score": pytest.approx(s, abs=1e-3)} for row, s in best.items()]
    assert read_jsonl("k.jsonl") == expected
    assert (result.json["unscored"], "unscored_rows" in result.codes) == (8, True)


def test_a_few_right_pairs_whose_numbers_differ_cost_the_others_nothing(trained):
    pairs = generated_pairs(620, seed=6)
    odd = [(f"{y} {13 + n % 11}", f"{x} {1 + n % 11}") for n, (y, x) in enumerate(pairs[600:])]
    alone, beside = (
        textmi.filter_pairs(pairs[:600] + own, model=trained, encoder="none") for own in ([], odd)
    )
    assert alone.languages and min(alone.kept, beside.keep[:600].sum()) > 585
