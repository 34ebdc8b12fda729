"""The model of counts, against plain references and known truths."""

import math
from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import FAMILY, codes, generated_pairs, new_pairs, read_jsonl, unrelated_pairs

import textmi
from textmi.models.counts import crossfit
from textmi.models.counts.arrays import Ragged
from textmi.models.counts.candidates import Entries
from textmi.models.counts.head import Evidence, Head, fit_head
from textmi.models.counts.lattice import FARTHEST_JUMP, JUMPS, Chain, Lattice
from textmi.models.counts.model import Counts
from textmi.models.counts.ngrams import Ngrams
from textmi.models.counts.spelling import cut_words
from textmi.models.counts.words import stem_key
from textmi.models.one_pass.opinion import OutputLayer, PretrainedOpinion
from textmi.models.one_pass.tokens import Spelling, Tokens
from textmi.scorer import CONDITIONAL, MARGINAL, Example
from textmi.training.products import FrozenMatrix

pytestmark = pytest.mark.usefixtures("few_folds")


def counted(pairs, **options):
    return textmi.train(pairs, config="counts", **options)


def encoded(pairs):
    examples = [Example(*pair) for pair in pairs]
    return Tokens(Spelling.of(examples, [], has_words=True), None, [], 8192).encode(examples).pairs


def words(count, letters, rng, length=6):
    return ["".join(rng.choice(list(letters), length)) for _ in range(count)]


def test_the_lattice_agrees_with_summing_over_every_path():
    rng = np.random.default_rng(0)
    targets, texts = Ragged.of([[0] * 3, [0] * 4, [0]]), Ragged.of([[0] * 3, [0] * 2, [0] * 11])
    lattice = Lattice(targets, texts, 1.0)
    is_real = lattice.positions < len(texts.values)
    emissions = (rng.random(len(is_real)) * is_real).astype(np.float32)
    chain = Chain(rng.random(JUMPS), rng.random(16), emissions, rng.random(8).astype(np.float32))
    cell = {at: n for n, at in enumerate(zip(lattice.steps, lattice.positions, strict=True))}
    links, likelihoods = np.zeros(len(is_real)), []
    for row in range(3):
        steps, positions = (each.entries_of(np.array([row])) for each in (targets, texts))
        jump = chain.jumps[
            np.clip(positions - positions[:, None], -FARTHEST_JUMP, FARTHEST_JUMP) + FARTHEST_JUMP
        ]
        jump /= jump.sum(1, keepdims=True)
        paths = {}
        for start, *moves in product(positions, *[[None, *positions]] * len(steps)):
            chance, here = chain.openings[start] / chain.openings[positions].sum(), start
            for step, there in zip(steps, moves, strict=True):
                if there is None:
                    chance *= chain.unaligned[step]
                else:
                    chance *= jump[here - positions[0], there - positions[0]]
                    chance, here = chance * emissions[cell[step, there]], there
            paths[start, *moves] = chance
        likelihoods.append(sum(paths.values()))
        for (_, *moves), chance in paths.items():
            for step, there in zip(steps, moves, strict=True):
                if there is not None:
                    links[cell[step, there]] += chance / likelihoods[-1]
    assert lattice.expect(chain).links == pytest.approx(links, abs=1e-5)
    by_step = lattice.filter(chain).likelihoods
    assert np.multiply.reduceat(by_step, targets.starts) == pytest.approx(likelihoods, rel=1e-4)


def test_the_cells_of_long_pairs_grow_as_their_length():
    def cells(length):
        row = Ragged.of([range(length)])
        return len(Lattice(row, row, 1.0).steps)

    assert cells(8000) == 8 * cells(1000)


def test_ngrams_count_as_a_dictionary_does_and_sum_to_one():
    rng = np.random.default_rng(0)
    rows = [rng.integers(1, 5, rng.integers(1, 9)).tolist() for _ in range(200)]
    texts, even = Ragged.of(rows), lambda tokens: np.full(len(tokens), 1 / 7)
    at_steps = Ngrams.count(texts, even).at_steps(texts, even)
    steps = np.arange(len(texts.values))
    by_order, _ = at_steps.counts_and_chances(Entries(steps, texts.values))
    trigrams = [tuple([0, 0, *row][n : n + 3]) for row in rows for n in range(len(row))]
    prefixes = [tuple(row[: n + 1]) for row in rows for n in range(len(row))]
    for order, grams in ((2, trigrams), (4, prefixes)):
        uses, contexts = Counter(grams), Counter(gram[:-1] for gram in grams)
        assert by_order[order].tolist() == [uses[g] * (contexts[g[:-1]] > 1) for g in grams]
    chances = [
        np.exp(at_steps.log_chances(Entries(steps, np.full_like(steps, n)))) for n in range(7)
    ]
    assert sum(chances) == pytest.approx(1)
    assert at_steps.mass_of(np.arange(1, 5)) == pytest.approx(sum(chances[1:5]))


@pytest.mark.parametrize("has_opinion", [False, True])
def test_every_step_is_a_distribution_whatever_follows_it(has_opinion):
    """Evidence that had seen its answer would give each token in turn too much."""
    sources = [f"{source} Zürich" for source, _ in generated_pairs(80)]
    triples = [(y, x, y[:9]) for y, (_, x) in zip(sources, generated_pairs(80), strict=True)]
    pairs = replace(encoded(triples), spellings=None)
    size, counts = pairs.vocabulary_size, Counts.of(pairs.select(np.arange(60)))
    generator, rng = torch.Generator().manual_seed(0), np.random.default_rng(0)
    outputs, states = (torch.randn(n, 4, generator=generator) for n in (size, 40))

    def evidence(asked):
        opinion = None
        if has_opinion:
            opinion = PretrainedOpinion(
                OutputLayer(FrozenMatrix(outputs)).forecast(states[asked.targets.places], 9),
                outputs,
            )
        chunks = counts.evidence(asked, {CONDITIONAL: opinion})
        return Evidence.joined([chunk[CONDITIONAL] for chunk in chunks])

    head = fit_head(evidence(pairs.select(np.arange(60, 79))), seed=0)
    real = pairs.select(np.array([79])).targets.values.tolist()
    for step in (0, 2, len(real) - 1):
        rows = [[*real[:step], n, *rng.integers(size, size=rng.integers(5))] for n in range(size)]
        asked = replace(pairs.select(np.full(size, 79)), targets=Ragged.of(rows))
        bits = head.judge(evidence(asked)).bits[asked.targets.starts + step]
        assert 0.99 < np.exp2(-bits).sum() < 1.00001


def test_no_row_sways_its_own_score_even_through_its_head():
    pairs = generated_pairs(60)
    source, target = pairs[7]
    changed = [*pairs[:7], (source, f"{target} {pairs[8][1]} zebra"), *pairs[8:]]
    before, after = (
        counted(corpus).score(corpus[7:20], words=True).word_h_x_given_y_bits
        for corpus in (pairs, changed)
    )
    shared = len(target.split())
    assert after[0][:shared] == pytest.approx(before[0][:shared], abs=1e-4)
    assert sum(map(sum, after[1:])) != pytest.approx(sum(map(sum, before[1:])), abs=1e-3)


@pytest.fixture(scope="module")
def translation(tmp_path_factory):
    return counted(generated_pairs(600), out=tmp_path_factory.mktemp("counts") / "run")


def test_it_finds_a_translations_bits_and_beats_no_true_entropy(translation):
    truth = np.mean([bits.total_bits for bits in FAMILY.token_bits(generated_pairs(600))], axis=0)
    estimate = translation.estimate
    assert (estimate.pairs, translation.one_pass) == (600, True)
    assert truth[0] < estimate.h_x_bits < truth[0] + 0.6
    assert truth[1] < estimate.h_x_given_y_bits < truth[1] + 1.2
    assert estimate.mi_bits == pytest.approx(truth[0] - truth[1], abs=1)


def test_its_stored_model_scores_and_translates_new_pairs(translation):
    run, pairs = textmi.load(translation.path), new_pairs(100, seed=2)
    true_bits = np.mean([bits.pmi_bits for bits in FAMILY.token_bits(pairs)])
    scores = run.score([*pairs, ("a " * 9000, "b"), ("東京 x", "Zürich ⛵ 12345678")], words=True)
    assert scores.pmi_bits[:100].mean() == pytest.approx(true_bits, abs=1)
    assert scores.estimate.skipped["too_long"] == 1
    assert scores.words[-1] == ["Zürich", "⛵", "12345678", ""]
    assert run.score(pairs[3:4]).pmi_bits[0] == pytest.approx(scores.pmi_bits[3], abs=1e-3)
    assert run.translate(pairs[:20], beam=2).chrf > 80


def test_its_control_is_near_zero_and_fails_where_a_role_is_weak(monkeypatch):
    pairs = generated_pairs(150)
    checked = textmi.sanity(counted(pairs))
    assert (checked.verdict, abs(checked.shuffled.mi_bits) < 0.5) == ("sound", True)

    def unfitted_marginal(sets, seed):
        heads = fit_heads(sets, seed)
        for by_role, (examples, *_) in zip(heads, sets, strict=True):
            evidence = examples[MARGINAL]
            by_role[MARGINAL] = Head(evidence.by_choice.shape[1], evidence.by_step.shape[1])
            by_role[MARGINAL].from_choice.bias.data[-1] = 7  # far too flat
        return heads

    fit_heads = crossfit.fit_heads
    monkeypatch.setattr(crossfit, "fit_heads", unfitted_marginal)
    assert textmi.sanity(counted(pairs)).verdict == "inflated"


@pytest.mark.parametrize("answer_words", [1, 6])
def test_recurring_answers(answer_words):
    rng = np.random.default_rng(0)
    cues, vocabulary = words(300, "bdgaeiou", rng), words(40, "lmnaeiou", rng)
    answers = [" ".join([*rng.choice(vocabulary, answer_words - 1), w]) for w in vocabulary[:32]]
    pairs = [
        (" ".join([cues[n], *rng.choice(cues, 2)]), answers[n]) for n in rng.integers(32, size=400)
    ]
    assert counted(pairs).estimate.mi_bits == pytest.approx(5, abs=0.4)


@pytest.mark.parametrize("kind", ["inflected", "compound", "unspaced"])
def test_a_word_is_learned_in_forms_that_were_never_seen(kind):
    """Each target is one of 16 words, so 4 bits are there to find."""
    rng = np.random.default_rng(0)
    stems, meanings = words(16, "bdgkraeiou", rng), words(16, "lmnpaeiou", rng)
    letters = [chr(0x4E00 + n) for n in range(300)]

    def source(n):
        noise = words(1, "bdgkrstvaeiou", rng, 5)[0]
        if kind == "unspaced":
            return "".join([*rng.choice(letters[16:], 3), letters[n], *rng.choice(letters[16:], 3)])
        return stems[n] + noise if kind == "inflected" else noise + stems[n]

    train, test = ([(source(n), meanings[n]) for n in rng.integers(16, size=k)] for k in (300, 60))
    train += [
        (f"{stem} {n}", meaning)
        for n, (stem, meaning) in enumerate(zip(stems, meanings, strict=True))
    ]
    run = counted(train, test=test, no_labels=True)
    assert run.estimate.mi_bits == pytest.approx(4, abs=0.6)


def test_a_third_text_takes_away_what_it_holds():
    """The target is two of 8 words. The source fixes both, and the third text the first."""
    rng = np.random.default_rng(0)
    ys, xs, zs = (words(8, letters, rng) for letters in ("bdgaei", "lmnaou", "rstaeu"))
    noise = words(900, "hjkaeiou", rng)
    rows = [
        (f"{ys[a]} {ys[b]} {noise[n]}", f"{xs[a]} {xs[b]}", f"{noise[-n]} {zs[a]}")
        for n, (a, b) in enumerate(rng.integers(8, size=(400, 2)))
    ]
    frame = pd.DataFrame(rows, columns=["source", "target", "z"])
    estimate = counted(frame, given_column="z").estimate
    assert (estimate.h_x_bits, estimate.mi_bits) == pytest.approx((3, 3), abs=0.3)


def test_labels_get_their_entropy_and_a_prediction():
    rng = np.random.default_rng(0)
    cues, noise = words(4, "bdgaei", rng), words(500, "hjkaeiou", rng)
    kinds = rng.choice(4, 400, p=[0.5, 0.25, 0.125, 0.125])
    pairs = [(f"{' '.join(rng.choice(noise, 3))} {cues[n]}", "abcd"[n]) for n in kinds]
    run = counted(pairs, out="run")
    shares = np.bincount(kinds) / len(kinds)
    entropy = -shares @ np.log2(shares)
    assert (run.estimate.h_x_bits, run.estimate.mi_bits) == pytest.approx((entropy,) * 2, abs=0.06)
    assert [row["predicted"] for row in read_jsonl("run/pairs.jsonl")] == [x for _, x in pairs]
    scores = run.score([(f"new {cues[2]}", "a"), (f"other {cues[1]}", "z")]).to_pandas()
    assert (scores["predicted"][0], scores["skipped"][1]) == ("c", "unseen_label")


def test_what_only_a_group_shares_is_not_counted():
    """Each talk has a word on either side. Held out whole, a talk's words tell nothing."""
    rng = np.random.default_rng(0)
    ys, xs = words(20, "bdgaeiou", rng), words(20, "lmnaeiou", rng)
    rows = [
        (f"{ys[n % 20]} {y}", f"{xs[n % 20]} {x}", n % 20)
        for n, (y, x) in enumerate(unrelated_pairs(300))
    ]
    frame = pd.DataFrame(rows, columns=["source", "target", "talk"])
    assert counted(frame, group="talk").estimate.mi_bits == pytest.approx(0, abs=1)
    assert counted(frame).estimate.mi_bits == pytest.approx(math.log2(20), abs=1)


def test_seeds_agree_and_a_dictionary_that_is_half_learned_has_not_settled():
    rng = np.random.default_rng(0)
    ys, xs = (np.array(words(200, letters, rng)) for letters in ("bdgaei", "lmnaou"))
    pairs = [(" ".join(ys[n]), " ".join(xs[n])) for n in rng.integers(200, size=(120, 3))]
    run = counted(pairs, seeds=2)
    first, second = run.seeds.mi_bits
    assert 0 < abs(first - second) < 2
    assert "data_limited" in codes(run.estimate)


def test_extra_targets_lower_both_cross_entropies():
    rng = np.random.default_rng(0)
    vocabulary = words(200, "lmnaou", rng)
    targets = [" ".join(rng.choice(vocabulary, 4)) for _ in range(340)]
    pairs = list(zip(words(40, "bdgaei", rng), targets, strict=False))
    Path("more.txt").write_text("\n".join(targets[40:]))
    alone, helped = counted(pairs).estimate, counted(pairs, extra_targets="more.txt").estimate
    assert helped.h_x_bits < alone.h_x_bits - 5
    assert helped.h_x_given_y_bits < alone.h_x_given_y_bits - 5


@given(st.text())
def test_words_join_to_their_text(text):
    assert "".join(cut_words(text)) == text


@pytest.mark.parametrize(
    ("word", "cognate"),
    [("komissio", " Commission"), ("Πορτογαλία", " Porto"), ("Путин", " Putin")],
)
def test_cognates_share_a_stem(word, cognate):
    assert stem_key(word) == stem_key(cognate) != stem_key(" Council")
