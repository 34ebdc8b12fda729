"""The filter's own score: what it sees, what it says of itself, and what cannot move it."""

import re
from collections import Counter
from itertools import compress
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
from textmi.data.folds import Folds
from textmi.filter.detectors import Negatives, NoiseMixture
from textmi.filter.encoder import Encoder
from textmi.filter.threshold import rise_for_mild_noise
from textmi.filter.word_model import WordModel
from textmi.jobs import filter as job
from textmi.scorer import Example

KINDS = {0: "misaligned", 1: "cut", 2: "copy"}


def crawl(count=600):
    """Of every twenty pairs, one has each of the `KINDS` of noise."""
    pairs, others = generated_pairs(count, seed=6), generated_pairs(count, seed=7)
    kinds = np.array([KINDS.get(row % 20, "good") for row in range(count)])
    for row, (source, target) in enumerate(pairs):
        half = " ".join(target.split()[: len(target.split()) // 2])
        corrupted = {"misaligned": others[row][1], "cut": half, "copy": source}
        pairs[row] = source, corrupted.get(kinds[row], target)
    return pairs, kinds


@pytest.fixture(scope="module")
def filtered():
    return textmi.filter_pairs(crawl()[0], encoder="none")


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


def test_junk_in_an_unseen_script_does_not_move_the_threshold(filtered):
    rng = np.random.default_rng(0)
    texts = ["".join(map(chr, rng.integers(0x1200, 0x1248, 40))) for _ in range(24)]
    junk = list(zip(texts[::2], texts[1::2], strict=True))
    keep = textmi.filter_pairs(crawl()[0] + junk, encoder="none").keep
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
        "explained_share": None,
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


def test_a_filter_that_would_pass_mismatched_pairs_is_called_weak(filtered):
    """A source that is one word of its target's translation says little about it."""
    pairs = [(source.split()[0], target) for source, target in generated_pairs(600, seed=6)]
    result = textmi.filter_pairs(pairs, encoder="none")
    assert "weak_filter" in codes(result) and "weak_filter" not in codes(filtered)
    assert (result.expected_good_removed, result.expected_unrelated_kept) == (None, None)


def fitted_mixture(values, corrupted_values, sizes, corrupted_sizes):
    parents = np.random.default_rng(0).integers(len(values), size=len(corrupted_values))
    real = {"x": values, "size": sizes}
    corrupted = Negatives({"x": corrupted_values, "size": corrupted_sizes}, ["x"], parents)
    return NoiseMixture.fit(real, [corrupted], np.ones(len(values), bool)), real


@pytest.mark.parametrize("share", [0.05, 0.3])
def test_the_score_is_the_log_odds_of_two_gaussians(share):
    rng = np.random.default_rng(0)
    given = rng.normal(np.where(rng.random(8000) < share, 0, 4))
    mixture, real = fitted_mixture(given, rng.normal(size=2000), np.full(8000, 9), np.full(2000, 9))
    assert mixture.shares[0] == pytest.approx(share, abs=0.02)
    is_likelier_good = (1 - share) * norm.pdf(given, 4) > share * norm.pdf(given)
    assert np.mean((mixture.log_odds(real)[0] >= 0) == is_likelier_good) > 0.98


def test_a_signal_that_says_nothing_of_short_pairs_is_not_held_against_them():
    rng = np.random.default_rng(0)
    sizes = np.tile([2, 20], 2000)
    is_bad = rng.random(4000) < 0.1
    given = rng.normal(np.where(is_bad | (sizes == 2), 0, 5))
    mixture, real = fitted_mixture(given, rng.normal(size=2000), sizes, sizes[:2000])
    is_kept = mixture.log_odds(real)[0] >= 0
    assert is_kept[sizes == 2].mean() > 0.97
    assert np.mean((is_kept != is_bad)[sizes == 20]) > 0.97


def aligner_bits(learned, scored):
    none = np.empty(0, np.uint64)
    model = WordModel.fit(learned, Folds(4, none, none))
    return model.token_bits([Example(*pair) for pair in scored])


def test_the_aligner_learns_from_few_pairs_and_no_pair_vouches_for_itself():
    rare = ("qqq xxx yyy", "zzz www hhh")
    pairs = [*generated_pairs(240), *unrelated_pairs(60), rare]
    gains = [bits.pmi_bits for bits in aligner_bits(pairs, pairs)]
    assert mannwhitneyu(gains[:240], gains[240:300]).statistic / (240 * 60) > 0.97
    assert gains[-1] == pytest.approx(aligner_bits(pairs[:-1], [rare])[0].pmi_bits, abs=1.5)


def test_the_aligners_chances_of_the_next_word_sum_to_one():
    pairs = generated_pairs(200)
    words = {word for _, target in pairs for word in target.split()}
    none, (source, target) = np.empty(0, np.uint64), pairs[0]
    model = WordModel.fit(pairs, Folds(2, none, none)).of_fold(0)
    opening = " ".join(target.split()[:2])
    targets = [opening, *(f"{opening} {word}" for word in words)]
    all_bits = model.token_bits([Example(source, each) for each in targets])
    for role in ("marginal", "conditional"):
        assert 0.9 < sum(2 ** -getattr(bits, role)[2] for bits in all_bits) <= 1


def test_noise_inside_the_corpus_scores_as_new_noise_does():
    """Or corrupted copies would look worse than real noise, which would then be kept."""
    words = np.random.default_rng(0).zipf(1.3, (1000, 2, 8)) % 5000
    pairs = [(" ".join(map(str, y)), " ".join(map(str, x + 5000))) for y, x in words]
    gains = [bits.pmi_bits for bits in aligner_bits(pairs[:500], pairs)]
    assert mannwhitneyu(gains[:500], gains[500:]).statistic / 500**2 == pytest.approx(0.5, abs=0.05)


def test_the_threshold_rises_gently_and_for_mild_noise_alone():
    rng = np.random.default_rng(0)
    clean, gross, mild = rng.normal(8, 2.5, 2000), rng.normal(-8, 2, 500), rng.normal(1, 2, 400)
    assert rise_for_mild_noise(clean) == rise_for_mild_noise(np.r_[clean, gross]) == 0
    rises = [rise_for_mild_noise(np.r_[clean, mild[:count]]) for count in range(0, 401, 20)]
    assert rises[1] == 0 and max(np.diff(rises)) < 0.6  # for each 1% of the rows
    assert np.mean(mild < rises[-1]) > 0.7 and np.mean(clean < rises[-1]) < 0.03
    weak = rng.normal(2, 0.7, 2000)
    assert np.mean(weak < rise_for_mild_noise(weak)) < 0.1


@pytest.mark.parametrize("count", [150, 400])
def test_no_mismatched_answer_passes_for_a_hard_one(trained, count):
    pairs, others = generated_pairs(count, seed=6), generated_pairs(count, seed=7)
    for row in range(0, count, 10):
        pairs[row] = pairs[row][0], others[row][1]
    found = textmi.filter_pairs(
        pairs, model=trained, encoder="none", rank_by="ifd", keep_share=0.25
    )
    assert found.kept == round(count / 4) and found.keep[::10].mean() < 0.07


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
    monkeypatch.delattr(job, "train_on_corpus")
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


def test_an_encoder_that_knows_nothing_does_no_harm(filtered):
    result = textmi.filter_pairs(crawl()[0], encoder=saved_model("bert"))
    assert (result.to_pandas().score != filtered.to_pandas().score).any()
    assert (result.keep != filtered.keep).mean() < 0.015


@pytest.mark.parametrize("ranking", ["pmi_bits_per_token", "explained_share", "ifd"])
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


def test_a_few_right_pairs_whose_numbers_differ_cost_the_others_nothing():
    pairs = generated_pairs(420, seed=6)
    odd = [(f"{y} {13 + n % 11}", f"{x} {1 + n % 11}") for n, (y, x) in enumerate(pairs[400:])]
    alone, beside = (textmi.filter_pairs(pairs[:400] + own, encoder="none") for own in ([], odd))
    assert alone.languages and min(alone.kept, beside.keep[:400].sum()) > 390


def test_a_ranking_by_bits_needs_no_model():
    pairs, kinds = crawl(200)
    result = textmi.filter_pairs(pairs, rank_by="explained_share", keep_share=0.5)
    frame = result.to_pandas()
    assert frame.score.tolist() == pytest.approx(frame.explained_share.tolist())
    assert result.kept == 100 and not result.keep[kinds == "misaligned"].any()
    assert "recipe:counts" in result.estimate.signature


def test_a_one_pass_run_is_not_asked_about_copies_of_pairs_that_it_has_learned(few_folds):
    pairs = crawl(300)[0]
    run = textmi.train(pairs, config="counts")
    with_run, alone = (
        textmi.filter_pairs(pairs, model=model, encoder="none").to_pandas() for model in (run, None)
    )
    assert with_run.score.tolist() == pytest.approx(alone.score.tolist())
    assert with_run.pmi_bits.tolist() == pytest.approx(run.score(pairs).pmi_bits)


def test_the_encoder_reads_only_doubtful_rows(monkeypatch):
    pairs, kinds = crawl(300)
    textmi.filter_pairs(pairs, encoder=saved_model("bert"), save="saved")
    judge, read, features = textmi.batch_scorer("saved"), [], Encoder.features
    monkeypatch.setattr(Encoder, "features", lambda e, new: read.extend(new) or features(e, new))
    judge({"source": [y for y, _ in pairs], "target": [x for _, x in pairs]})
    assert 0 < len(read) < 150
    assert not set(read) & set(compress(pairs, kinds == "copy"))


def test_the_encoder_reads_all_of_a_long_text():
    encoder = Encoder.load(saved_model("bert").removeprefix("hf:"), torch.device("cpu"))
    half = " ".join(target for _, target in generated_pairs(60))
    other_half = " ".join(source for source, _ in generated_pairs(60))[: len(half)]
    assert len(encoder.network.tokenizer(half).input_ids) > encoder.network.max_seq_length
    whole = f"{half} {half}"
    found = encoder.features([(whole, whole), (whole, f"{half} {other_half}")])
    assert found["encoder.target_mean_token"][0] == pytest.approx(1)
    assert found["encoder.target_mean_token"][1] < 0.98


def test_an_encoders_prompt_is_read_but_not_matched():
    saved_model("bert")
    prompt, (source, target) = "query: bo ba bo ", generated_pairs(1)[0]
    network = SentenceTransformer("bert", prompts={"q": prompt}, default_prompt_name="q")
    network.save("prompted", create_model_card=False)
    found = Encoder.load("prompted", torch.device("cpu")).features([(source, target)])
    skipped = 1 + len(network.tokenizer.tokenize(prompt.strip()))
    y, x = (
        each[skipped:-1]
        for each in network.encode([source, target], output_value="token_embeddings")
    )
    best = [torch.cosine_similarity(token[None], y).max().item() for token in x]
    assert found["encoder.target_mean_token"][0] == pytest.approx(np.mean(best), abs=1e-5)


def test_a_wide_encoder_multiplies_nearly_as_in_full_precision():
    saved_model("bert", hidden_size=256, intermediate_size=2048)
    pairs = generated_pairs(8)
    found = Encoder.load("bert", torch.device("cpu")).features(pairs)["encoder.cosine"]
    plain = SentenceTransformer("bert", device="cpu")
    ys, xs = (
        plain.encode(list(side), normalize_embeddings=True) for side in zip(*pairs, strict=True)
    )
    assert found == pytest.approx((ys * xs).sum(1), abs=2e-3)
