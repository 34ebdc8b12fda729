"""Near-copies, and pairs that share a text, never stand on both sides of a split or a fold."""

from itertools import pairwise

import numpy as np
import pytest
from support import codes, generated_pairs, read_corpus, unrelated_pairs, write_tsv

import textmi
from textmi.data.groups import text_key
from textmi.data.shuffling import shuffled
from textmi.data.splitting import complete_splits
from textmi.models.folds import Folds

BASE = unrelated_pairs(300)
RESPELLINGS = (str, str.upper, lambda text: text.replace(" ", "  "), lambda text: f"{text}!")
LEAKY = {
    "near_copy": [(spell(y), spell(x)) for y, x in BASE for spell in RESPELLINGS],
    "same_target": [(f"{y} {word}", x) for y, x in BASE for word in ("bo", "du", "ka")],
    "same_source": [(y, f"{x} {word}") for y, x in BASE for word in ("fa", "lu", "mi")],
}


def lines_by_split(pairs, **options):
    splits = complete_splits({"train": read_corpus(pairs, **options)}, 0, 0.1, 5000)
    return [np.array([*s.column("line")])[s.profile.usable] - 1 for s in splits.values()]


@pytest.mark.parametrize("kind", LEAKY)
def test_they_stay_in_one_split_and_one_fold_and_count_once(kind, trained):
    pairs, each = LEAKY[kind], len(LEAKY[kind]) // 300
    assert sum(len({*lines // each}) for lines in lines_by_split(pairs)) == 300
    assert sum(len({*lines // each}) for lines in lines_by_split(pairs, group="none")) > 350
    facts = read_corpus(pairs).profile
    folds = Folds.over(facts, 3).of(facts.pair_hashes).reshape(300, each)
    assert (folds == folds[:, :1]).all() and np.bincount(folds[:, 0]).min() > 70
    found = trained.score(pairs).estimate
    assert (found.groups, found.grouped) == (300, {kind: len(pairs)})
    assert trained.score(pairs, group="none").estimate.groups == len(pairs)


def test_the_leak_inflates_the_estimate_only_when_grouping_is_off():
    settings = {"batch_tokens": 200, "epochs": 8, "width": 48, "context_penalty": 0.0}
    found = [
        textmi.train(LEAKY["same_source"], config="tiny", settings=settings, group=group).estimate
        for group in (None, "none")
    ]
    assert found[0].ci95_bits[0] < 0 < found[1].ci95_bits[0]
    assert ["texts_in_training" in codes(estimate) for estimate in found] == [False, True]


def test_only_the_form_of_a_text_is_ignored():
    assert text_key("Größe, bitte!") == text_key(" GRÖSSE bitte")
    for one, other in [("काम", "कम"), ("a + b", "a = b"), ("?", "!")]:
        assert text_key(one) != text_key(other)


@pytest.mark.parametrize("labels", [["yes", "no"], [f"intent {n}" for n in range(20)]])
@pytest.mark.parametrize("count", [12, 600])
def test_labels_join_nothing(labels, count):
    pairs = [(y, labels[n % len(labels)]) for n, (y, _) in enumerate(generated_pairs(count))]
    assert read_corpus(pairs).profile.links.counts == {}
    assert [len(lines) for lines in lines_by_split(pairs)][1:] == [max(2, count // 10)] * 2


def test_texts_that_would_chain_the_corpus_join_nothing_and_the_rest_still_do():
    chain = [(f"source {n // 2}", f"target {(n + 1) // 2}") for n in range(400)]
    facts = read_corpus(chain + LEAKY["same_target"][:30]).profile
    assert len({*facts.links.units.tolist()}) == 400 + 10


def test_a_users_groups_stay_in_one_fold():
    rows = [{"source": y, "target": x, "talk": n % 4} for n, (y, x) in enumerate(BASE)]
    facts = read_corpus(rows, group="talk").profile
    folds = Folds.over(facts, 2).of(facts.pair_hashes).reshape(-1, 4)
    assert (folds == folds[0]).all() and sorted(folds[0]) == [0, 0, 1, 1]
    facts = read_corpus([row | {"talk": 1} for row in rows], group="talk").profile
    assert 100 < Folds.over(facts, 2).of(facts.pair_hashes).sum() < 200


def test_a_respelled_training_pair_counts_as_seen(trained):
    seen = [(y.upper(), f"{x}.") for y, x in generated_pairs(4000)[:7]]
    found = trained.score(seen + generated_pairs(30, seed=9)).estimate
    assert found.seen_pairs == 7 and "seen_in_training" in codes(found)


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
