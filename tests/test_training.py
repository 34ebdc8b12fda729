"""From pairs to a run, through the API."""

import json
from collections import Counter
from itertools import compress
from pathlib import Path

import numpy as np
import pytest
import torch
from support import SMALL, codes, generated_pairs, read_corpus, stored_splits, write, write_tsv

import textmi
from textmi.models.lstm.reference import LSTMConfig
from textmi.models.seq2seq.family import _second_try
from textmi.training.loop import TrainedWeights
from textmi.training.network import dropout_masks

QUICK = {"config": "tiny", "epochs": 1}


def weights(run):
    return [(run.path / f"{role}.safetensors").read_bytes() for role in ("marginal", "conditional")]


def test_it_finds_the_truth(trained, true_bits):
    assert trained.estimate.mi_bits == pytest.approx(true_bits, abs=1.5)


def test_shared_weights_find_the_truth(true_bits):
    run = textmi.train(generated_pairs(5000), config="tiny", settings=SMALL | {"shared": True})
    assert run.estimate.mi_bits == pytest.approx(true_bits, abs=1.5)


def test_the_seed_decides_the_weights_and_not_the_splits():
    first, again, other = (textmi.train(generated_pairs(200), seed=s, **QUICK) for s in (0, 0, 1))
    assert weights(first) == weights(again) != weights(other)
    data = [run.estimate.signature.rpartition("data:")[2] for run in (first, other)]
    assert data[0] == data[1]
    assert first.path.parent == Path("checkpoints")


def test_the_marginal_owes_nothing_to_the_sources():
    pairs = generated_pairs(100)
    heldout = {"valid": pairs[:10], "test": pairs[:10], **QUICK}
    renamed = [(source.replace("b", "w").replace("d", "y"), target) for source, target in pairs]
    one, other = (textmi.train(given, **heldout).estimate for given in (pairs, renamed))
    assert one.h_x_bits == pytest.approx(other.h_x_bits, abs=1e-3)
    assert one.h_x_given_y_bits != pytest.approx(other.h_x_given_y_bits, abs=1e-3)


def test_each_role_is_kept_at_its_own_best_epoch():
    valid = generated_pairs(50, seed=1)
    settings = {"batch_tokens": 50, "epochs": 40}
    run = textmi.train(
        generated_pairs(40) * 4, valid=valid, test=valid, config="tiny", settings=settings
    )
    history = json.loads((run.path / "history.json").read_text())
    for role, bits in [("marginal", "h_x_bits"), ("conditional", "h_x_given_y_bits")]:
        losses = [entry[f"valid_{role}_bits"] for entry in history]
        assert min(losses) < losses[-1] - 0.1
        assert getattr(run.estimate, bits) == pytest.approx(min(losses), abs=1e-3)


def test_independent_pairs_present_ten_times_show_nothing():
    sources, targets = (generated_pairs(600, seed) for seed in (1, 2))
    pairs = [(one[0], other[1]) for one, other in zip(sources, targets, strict=True)] * 10
    estimate = textmi.train(pairs, config="tiny").estimate
    assert estimate.groups == pytest.approx(60, abs=2) and estimate.pairs >= 600
    assert "seen_in_training" not in codes(estimate)
    assert estimate.ci95_bits[0] < 0 < estimate.ci95_bits[1] < 1.5


def test_a_group_stays_in_one_split_and_its_stray_copies_are_left_out():
    pairs = generated_pairs(200) + [("danke", "thanks")] * 20 + [("bitte", "please")] * 10
    records = [{"source": y, "target": x, "talk": n % 10} for n, (y, x) in enumerate(pairs)]
    run = textmi.train(records, group="talk", **QUICK)
    talks = [{row["group"] for row in rows} for rows in stored_splits(run).values()]
    assert sum(map(len, talks)) == len(set.union(*talks)) == 10
    assert (run.estimate.pairs, run.estimate.seen_pairs) == (22, 1)  # "danke" is frequent


def test_a_long_training_pair_is_skipped_counted_and_warned_of():
    pairs = [*generated_pairs(60), ("bo", "fa " * 200)]
    heldout = generated_pairs(9, seed=1)
    run = textmi.train(pairs, valid=heldout, test=heldout, settings={"max_tokens": 50}, **QUICK)
    assert run.estimate.skipped == {"too_long": 1}
    assert "many_skipped" in codes(run.estimate)


def test_a_loss_that_is_not_finite_stops_the_run(cli):
    settings = ["optimiser=sgd", "learning_rate=1e30", "clip_norm=1e30"]
    flags = [part for setting in settings for part in ("--set", setting)]
    corpus = write_tsv("p.tsv", generated_pairs(300))
    assert cli("train", corpus, "--config", "tiny", "--out", "run", *flags).refused("not finite")
    assert not Path("run").exists()


def test_running_out_of_memory_names_the_setting(monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr("textmi.training.learner.Learner.step", exhausted)
    with pytest.raises(textmi.TextmiError, match="Raise batch_parts"):
        textmi.train(generated_pairs(50), **QUICK)


@pytest.mark.parametrize("recipe", ["paper", "paper-articles"])
def test_the_paper_recipes_learn(recipe):
    run = textmi.train(generated_pairs(400), config=recipe, epochs=4, settings={"width": 16})
    history = json.loads((run.path / "history.json").read_text())
    for key in ("train_marginal_bits", "train_conditional_bits"):
        assert history[-1][key] < history[0][key]


def test_other_seeds_and_the_other_direction(cli):
    pairs = generated_pairs(200)
    heldout = write_tsv("h.tsv", pairs[:20])
    train = ("train", write_tsv("p.tsv", pairs[20:]), "--valid", heldout, "--test", heldout)
    train += ("--config", "tiny", "--json")
    result = cli(*train, "--seeds", 2, "--both-directions").json
    alone = [cli(*train, "--seed", seed).json["mi_bits"] for seed in (0, 1)]
    assert result["seeds"]["mi_bits"] == pytest.approx(alone)
    assert result["mi_bits"] == pytest.approx(np.mean(alone))
    assert cli("score", result["run"], heldout, "--json").json["ci95_bits"] == result["ci95_bits"]
    assert result["seeds"]["sd_bits"] == pytest.approx(np.std(alone, ddof=1))
    swapped = cli(*train, "--source-column", 2, "--target-column", 1).json["mi_bits"]
    assert result["direction_gap_bits"] == pytest.approx(np.mean(alone) - swapped)


def test_both_roles_learn_from_extra_targets_and_none_that_is_held_out():
    splits = {"valid": generated_pairs(30, 1), "test": generated_pairs(100, 2), "config": "tiny"}
    texts = [target for _, target in generated_pairs(700, 3)]
    leaked = [text.upper() for pair in splits["test"] for text in pair]
    extra = write("extra.txt", "\n".join(texts + leaked))
    plain, helped = (
        textmi.train(generated_pairs(60), extra_targets=e, **splits) for e in (None, extra)
    )
    assert helped.estimate.h_x_bits < plain.estimate.h_x_bits - 2
    assert helped.estimate.h_x_given_y_bits < plain.estimate.h_x_given_y_bits - 2
    assert "|extra:" in helped.estimate.signature
    assert json.loads((helped.path / "run.json").read_text())["provenance"]["pairs"]["extra"] == 700
    assert textmi.sanity(helped).shuffled.h_x_bits == pytest.approx(
        helped.estimate.h_x_bits, abs=0.5
    )


def test_a_role_that_peaks_early_gets_a_second_try_and_keeps_its_better():
    valid = generated_pairs(50, seed=1)
    settings = {"batch_tokens": 100, "epochs": 12, "second_try": True}
    run = textmi.train(
        generated_pairs(40), valid=valid, test=valid, config="tiny", settings=settings
    )
    assert 12 < len(run.history) <= 19
    for role, bits in [("marginal", "h_x_bits"), ("conditional", "h_x_given_y_bits")]:
        losses = [entry[f"valid_{role}_bits"] for entry in run.history]
        assert getattr(run.estimate, bits) == pytest.approx(min(losses), abs=1e-3)


@pytest.mark.parametrize(("peak", "again"), [(2, 2), (3, 4), (4, None)])
def test_a_second_try_is_shorter_only_after_an_early_peak(peak, again):
    history = [
        {"epoch": n, "valid_marginal_bits": -n, "valid_conditional_bits": abs(n - peak)}
        for n in range(1, 5)
    ]
    config = LSTMConfig(epochs=4, second_try=True)
    second_try = _second_try(config, TrainedWeights({}, history, 0), 1)
    assert second_try.epochs == (again or 0)
    if again:
        retrained = config.against_overfitting(*second_try)
        assert (retrained.epochs, retrained.context_penalty) == (again, 0.75)


@pytest.mark.parametrize(("copies", "epochs_in_all"), [(1, 2), (5, 4)])
def test_repeated_pairs_get_a_second_try_though_no_role_peaked_early(copies, epochs_in_all):
    valid, pairs = generated_pairs(50, seed=1), generated_pairs(100) * copies
    run = textmi.train(pairs, valid=valid, test=valid, config="tiny", settings={"second_try": True})
    assert len(run.history) == epochs_in_all


@pytest.mark.parametrize("usual", [1, 3])
def test_a_rare_pair_is_taught_no_more_often_than_is_usual_and_a_frequent_one_each_time(usual):
    pairs = [*dict.fromkeys(generated_pairs(200))]
    rows = pairs * usual + pairs[:1] * 100 + pairs[1:4] * 4
    taught = Counter(compress(rows, read_corpus(rows).profile.teaching))
    assert taught == Counter(pairs * usual + pairs[:1] * 100)


def test_a_pair_is_taught_though_its_first_copy_is_skipped():
    pairs = [*dict.fromkeys(generated_pairs(200))]
    rows = pairs[:1] + pairs
    corpus = read_corpus(rows).with_skips(np.arange(len(rows)) == 0, "empty")
    assert [*compress(rows, corpus.profile.teaching)] == pairs


def test_copies_that_are_not_taught_still_count_as_too_long():
    valid, rows = generated_pairs(50, seed=1), generated_pairs(200)
    rows += rows[:2] + [("word " * 2000, "word")] * 3
    assert textmi.train(rows, valid=valid, test=valid, config="tiny").estimate.skipped == {
        "too_long": 3
    }


@pytest.mark.parametrize("rate", [0.001, 0.05, 0.65])
def test_dropout_masks_drop_independently_at_their_rate(rate):
    generator = torch.Generator().manual_seed(0)
    masks = dropout_masks((100_001, 4), rate, generator, torch.device("cpu"), in_16_bits=True)
    dropped = (masks == 0).double()
    error = 4 * (rate * (1 - rate) / len(masks)) ** 0.5
    assert dropped.mean(0).tolist() == pytest.approx([rate] * 4, abs=error)
    assert masks.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert (dropped.T.corrcoef() - torch.eye(4)).abs().max() < 0.02
