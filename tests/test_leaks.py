"""What is rare stays on one side of every split and fold. What is frequent goes to all of them."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import rensa
from support import (
    codes,
    generated_pairs,
    new_pairs,
    read_corpus,
    read_jsonl,
    stored_splits,
    unrelated_pairs,
    write_tsv,
)

import textmi
from textmi.data.folds import deal_folds
from textmi.data.groups import text_key
from textmi.data.shuffling import shuffled
from textmi.data.splitting import complete_splits
from textmi.synthetic.repeats import FewQuestions, StockPairs

RNG = np.random.default_rng(0)
STOCK = ("Vielen Dank.", "Thank you.")
QUICK = {"config": "tiny", "epochs": 1}


def word():
    return "".join(RNG.choice(list("abcdefghijklmnopqrstuvwxyz"), 5))


def chinese(length):
    return "".join(map(chr, RNG.integers(0x4E00, 0x5E00, length)))


def with_other_word(text):
    words = text.split()
    words[RNG.integers(len(words))] = word()
    return " ".join(words)


BASE = [tuple(" ".join(word() for _ in range(10)) for _ in "yx") for _ in range(300)]
RESPELLINGS = (str, str.upper, lambda text: text.replace(" ", "  "), lambda text: f"{text}!")
LEAKY = {
    "duplicate": [pair for pair in BASE for _ in range(10)],
    "near_copy": [(spell(y), spell(x)) for y, x in BASE for spell in RESPELLINGS],
    "near_copy by a number": [
        tuple(f"{text} {RNG.integers(10**6)}" for text in pair) for pair in BASE for _ in range(4)
    ],
    "near_copy by a word": [own for p in BASE for own in (p, tuple(map(with_other_word, p)))],
    "near_copy in Chinese": [
        (y + chinese(1), chinese(1) + x)
        for y, x in [(chinese(15), chinese(15)) for _ in BASE]
        for _ in range(3)
    ],
    "same_target": [(f"{y} {word()}", x) for y, x in BASE for _ in range(3)],
    "same_source": [(y, f"{word()} {word()}") for y, _ in BASE for _ in range(3)],
}


def lines_by_split(pairs, seed=0, **options):
    splits = complete_splits({"train": read_corpus(pairs, **options)}, seed, 0.1, 5000)
    return {name: np.array([*own.column("line")]) - 1 for name, own in splits.items()}


@pytest.mark.parametrize("kind", LEAKY)
def test_they_stay_in_one_split_and_one_fold_and_count_once(kind, trained):
    pairs, each = LEAKY[kind], len(LEAKY[kind]) // 300
    assert sum(len({*lines // each}) for lines in lines_by_split(pairs).values()) == 300
    folds = deal_folds(read_corpus(pairs).profile, 3).reshape(300, each)
    assert (folds == folds[:, :1]).all() and np.bincount(folds[:, 0]).min() > 70
    found = trained.score(pairs).estimate
    assert (found.groups, found.grouped) == (300, {kind.split()[0]: len(pairs)})
    assert trained.score(pairs, group="none").estimate.groups == len({*pairs})


def test_pairs_that_are_alike_on_one_side_only_are_not_joined():
    prompt = " ".join(word() for _ in range(30))
    assert read_corpus([(f"{prompt} {y[:11]}", x) for y, x in BASE]).profile.groups.counts == {}


def test_like_texts_are_joined_whether_or_not_their_labels_agree():
    pairs = [
        (text, "yes" if RNG.random() < 0.5 else "no") for y, _ in BASE for text in (y, f"{y} 1")
    ]
    assert sum(len({*lines // 2}) for lines in lines_by_split(pairs).values()) == 300
    run = textmi.train(
        pairs[:500:2], valid=pairs[500:540], test=pairs[1:60:2] + pairs[560:], **QUICK
    )
    assert (run.estimate.seen_pairs, run.estimate.pairs) == (30, 40)


def test_the_hashes_that_runs_store_are_those_of_this_version_of_rensa():
    assert rensa.RMinHash.ALGORITHM_VERSION == 2


def test_the_leak_inflates_the_estimate_only_when_grouping_is_off():
    pairs = [(y, f"{x} {end}") for y, x in unrelated_pairs(300) for end in ("fa", "lu", "mi")]
    settings = {"batch_tokens": 200, "epochs": 8, "width": 48, "context_penalty": 0.0}
    held_out, leaky = (
        textmi.train(pairs, config="tiny", settings=settings, group=group).estimate
        for group in (None, "none")
    )
    assert held_out.ci95_bits[0] < 0 < leaky.ci95_bits[0]
    assert held_out.seen_source_share == 0 and leaky.seen_source_share > 0.9
    assert "about unseen" in str(held_out)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rows", [500, 5000])
def test_a_stock_pair_and_a_few_questions_are_in_every_split_and_fold(rows, seed):
    stock = StockPairs([0.3]).sample(rows, np.random.default_rng(0))
    for lines in lines_by_split(stock, seed).values():
        share = np.mean([stock[line] == STOCK for line in lines])
        overall = stock.count(STOCK) / rows
        assert share == pytest.approx(overall, abs=2 * (0.21 / len(lines)) ** 0.5)
    folds = deal_folds(read_corpus(stock).profile, 2)
    assert folds[[pair == STOCK for pair in stock]].mean() == pytest.approx(0.5, abs=0.15)
    answers = FewQuestions(16).sample(rows, np.random.default_rng(0))
    asked = {
        n: {answers[line][0] for line in own} for n, own in lines_by_split(answers, seed).items()
    }
    assert len(asked["train"]) == 16 and len(asked["test"]) > 11


@pytest.mark.parametrize(
    ("truth", "flags", "seen_share"),
    [(StockPairs([0.6]), {}, 0.6), (FewQuestions(), {}, 1), (FewQuestions(), {"folds": 2}, 1)],
)
def test_the_estimate_is_near_the_truth_and_says_which_sources_it_is_about(
    truth, flags, seen_share
):
    pairs = truth.sample(2500, np.random.default_rng(0))
    found = textmi.train(
        pairs, config="lstm", settings={"epochs": 4, "batch_tokens": 200}, **flags
    ).estimate
    assert found.mi_bits == pytest.approx(truth.mi_bits, abs=0.5)
    assert found.groups > 0.98 * found.pairs and found.seen_pairs == 0
    assert found.seen_source_share == pytest.approx(seen_share, abs=0.06)


def test_the_same_targets_get_the_same_split_whatever_the_source():
    targets = [x for _, x in BASE] + ["Yes."] * 100
    one, other = ([(word(), x) for x in targets] for _ in range(2))
    assert {n: [*own] for n, own in lines_by_split(one).items()} == {
        n: [*own] for n, own in lines_by_split(other).items()
    }
    backwards = lines_by_split(one[::-1])["test"]
    assert Counter(one[::-1][n][1] for n in backwards) == Counter(
        one[n][1] for n in lines_by_split(one)["test"]
    )


def test_only_the_form_of_a_text_is_ignored():
    assert text_key("Größe, bitte!") == text_key(" GRÖSSE bitte")
    for one, other in [("काम", "कम"), ("a + b", "a = b"), ("?", "!")]:
        assert text_key(one) != text_key(other)


@pytest.mark.parametrize("labels", [["yes", "no"], [f"intent {n}" for n in range(20)]])
@pytest.mark.parametrize("count", [12, 300])
def test_labels_join_nothing(labels, count):
    pairs = [(y, labels[n % len(labels)]) for n, (y, _) in enumerate(BASE[:count])]
    assert read_corpus(pairs).profile.groups.counts == {}
    assert [len(lines) for lines in lines_by_split(pairs).values()][1:] == [max(2, count // 10)] * 2


def test_a_chain_through_the_corpus_is_cut_and_what_then_leaks_is_left_out():
    chain = [(BASE[n // 2][0], BASE[(n + 1) // 2][1]) for n in range(50)]
    chain += [(f"{word()} {word()}", f"{word()} {word()}") for _ in range(550)]
    assert len({*read_corpus(chain).profile.groups.units.tolist()}) == 26 + 550
    run = textmi.train(chain, settings={"heldout_share": 0.3}, **QUICK)
    splits = stored_splits(run)
    sources = {row["source"] for row in splits["train"]}
    assert run.estimate.seen_pairs == sum(row["source"] in sources for row in splits["test"]) > 1


def test_a_users_groups_stay_in_one_fold():
    rows = [{"source": y, "target": x, "talk": n % 4} for n, (y, x) in enumerate(BASE)]
    folds = deal_folds(read_corpus(rows, group="talk").profile, 2).reshape(-1, 4)
    assert (folds == folds[0]).all() and sorted(folds[0]) == [0, 0, 1, 1]
    one_talk = read_corpus([row | {"talk": 1} for row in rows], group="talk")
    assert 100 < deal_folds(one_talk.profile, 2).sum() < 200


def test_given_pairs_that_leak_are_scored_and_counted_but_left_out_of_the_figure(cli):
    (y, x), (y2, x2), (y3, _), (_, x4) = BASE[:4]
    leaks = [(y.upper(), f"{x}."), (with_other_word(y2), f"{x2} 7"), (y3, word()), (word(), x4)]
    new = [*BASE[250:280], STOCK]
    valid = BASE[280:290] + BASE[10:20]
    run = textmi.train(BASE[:250] + [STOCK] * 50, valid=valid, test=leaks + new, **QUICK)
    result = cli("score", run.path, write_tsv("p.tsv", leaks + new), "--pairs=s.jsonl", "--json")
    bits = [row["pmi_bits"] for row in read_jsonl("s.jsonl")]
    assert [row["leaked"] for row in read_jsonl("s.jsonl")] == [True] * 4 + [False] * 31
    for found in (run.to_dict(), result.json):
        assert (found["pairs"], found["seen_pairs"]) == (31, 4)
        assert found["mi_bits"] == pytest.approx(np.mean(bits[4:]))
        assert found["with_leaked"]["mi_bits"] == pytest.approx(np.mean(bits))
    assert result.json["skipped"] == {"leaked": 4} and "4 of the 35" in result.err
    assert [bool(row["skip_code"]) for row in stored_splits(run)["valid"]] == [False] * 10 + [
        True
    ] * 10


def test_where_every_pair_leaks_the_figure_has_them_all_and_says_so(trained):
    found = trained.score(generated_pairs(4000)[:50]).estimate
    assert (found.pairs, found.seen_pairs, found.with_leaked) == (50, 50, None)
    assert "seen_in_training" in codes(found) and "too high" in repr(found)


@pytest.mark.parametrize(("valid", "named"), [("h.tsv", "test split"), ("p.tsv", "train split")])
def test_a_validation_split_that_is_another_is_named(cli, valid, named):
    write_tsv("p.tsv", BASE[:60]), write_tsv("h.tsv", BASE[60:70])
    result = cli("train", "p.tsv", "--valid", valid, "--test=h.tsv", "--config=tiny", "--json")
    assert "valid_not_held_out" in result.codes and f"({valid}) are the {named}" in result.err


@pytest.mark.parametrize("spell", [str, str.upper])
def test_shuffling_gives_no_target_itself_though_it_is_the_source_of_another_pair(spell):
    texts = [target for _, target in BASE[:30]]
    chain = read_corpus([(spell(y), x) for y, x in pairwise(texts)])
    for seed in range(20):
        rows = [*shuffled(chain, seed).examples()]
        assert sorted(row.source for row in rows) == sorted(row.source for row in chain.examples())
        assert all(row.source != spell(row.target) for row in rows)
        assert all(
            new.source != old.source for new, old in zip(rows, chain.examples(), strict=True)
        )


def test_a_shuffled_category_meets_itself_as_often_as_chance_has_it():
    digits = np.random.default_rng(0).integers(10, size=(3000, 2)).astype(str).tolist()
    rows = shuffled(read_corpus(digits), seed=0).examples()
    assert np.mean([row.source == row.target for row in rows]) == pytest.approx(0.1, abs=0.02)


FIVE_TARGETS = [(y, f"{word()} {word()}") for y, _ in BASE[:60] for _ in range(5)]
PROMPTS = [(y, f"{word()} {word()}") for y, _ in BASE[:24] for _ in range(12)]


@pytest.mark.parametrize(
    ("pairs", "flags"), [(FIVE_TARGETS, {"folds": 2}), (BASE[:80] * 3, {"folds": 2}), (PROMPTS, {})]
)
def test_the_control_and_the_other_direction_score_as_many_pairs(pairs, flags):
    run = textmi.train(pairs, both_directions=True, **flags, **QUICK)
    assert textmi.sanity(run).shuffled.pairs == run.reverse.pairs == run.estimate.pairs


def test_without_groups_folds_do_not_claim_that_their_sources_are_unseen():
    found = textmi.train(FIVE_TARGETS, folds=2, group="none", **QUICK).estimate
    assert found.seen_source_share is None


def test_leaked_pairs_are_in_no_part_of_a_breakdown_or_a_report(trained):
    learned, new = generated_pairs(4000)[:60], new_pairs(30, seed=3)
    rows = [{"source": y, "target": x, "part": n > 60} for n, (y, x) in enumerate(learned + new)]
    found = trained.score(rows, by="part", words=True)
    assert {name: own.pairs for name, own in found.by.items()} == {"False": 1, "True": 29}
    clean = trained.score(new, words=True).top_words
    assert [gain.uses for gain in found.top_words] == [gain.uses for gain in clean]
    page = trained.report(rows).path.read_text(encoding="utf-8")
    assert sum(y in page for y, _ in new) >= 12


def test_resuming_adds_seeds_and_never_takes_any_away():
    splits = {"valid": BASE[:10] + BASE[200:220], "out": "run", **QUICK}
    first = textmi.train(BASE[:200], **splits)
    first_bits = textmi.sanity(first).real.mi_bits
    more = textmi.train(BASE[:200], seeds=3, resume=True, **splits)
    assert more.seeds.mi_bits[0] == pytest.approx(first_bits)
    assert ("negative_estimate" in codes(more.estimate)) == (more.estimate.mi_bits < 0)
    assert not (more.path / "sanity.json").exists()
    skips = [
        [row["skip_code"] for row in stored_splits(textmi.load(folder))["valid"]]
        for folder in ("run", "run/repeats/seed-2")
    ]
    assert skips[0] == skips[1] and any(skips[0])
    expected = more.to_dict()
    assert textmi.train(BASE[:200], seeds=2, resume=True, **splits).to_dict() == expected
