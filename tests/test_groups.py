"""Recurring answers go to every split, and a template neither makes copies nor hides them."""

import csv
import gzip
import json
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest
from support import ROOT, SHARED_DATA, read_corpus, read_pairs

import textmi
from textmi.data.leaks import find_leaks, training_hashes
from textmi.data.splitting import complete_splits

INSTRUCTION = "Read the note below with care, and say which of the two labels suits it: "
SYSTEM_PROMPT = (
    "You are a careful assistant who helps people to write programs. Answer the request below "
    "with correct and readable code, and explain nothing unless you are asked to. Prefer the "
    "standard library, keep to the language that is named, and never invent a function that does "
    "not exist. This is the request: "
)
TEMPLATES = {
    "prefix": [INSTRUCTION + "{}"],
    "short prefix": ["Q: {}"],
    "suffix": ["{}\n\nNow say which of the two labels suits that note best."],
    "around": [SYSTEM_PROMPT + "{}\n### Response, in one word:"],
    "several": [INSTRUCTION + "{}", "{} Which label suits?", "Classify: {}", "Please sort {} now."],
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def words(rng, count):
    letters = list("abcdefghijklmnopqrstuvwxyz")
    return " ".join("".join(rng.choice(letters, rng.integers(4, 9))) for _ in range(count))


def unrelated(rng, count):
    return [(words(rng, 8), words(rng, 8)) for _ in range(count)]


def intents(rng, sizes, answer_words=1):
    classes = [(words(rng, 1), words(rng, answer_words), size) for size in sizes]
    return [(f"{cue} {words(rng, 2)}", answer) for cue, answer, n in classes for _ in range(n)]


def in_template(pairs, name, rng, side=0):
    """Each text of that side takes one of the named templates, at random."""
    changed = [list(pair) for pair in pairs]
    for pair in changed:
        pair[side] = str(rng.choice(TEMPLATES[name])).replace("{}", pair[side])
    return changed


def groups_of(pairs):
    """Returns, for each row, the set of the rows in its group."""
    units, members = read_corpus(pairs).profile.independent_hashes.tolist(), defaultdict(set)
    for row, unit in enumerate(units):
        members[unit].add(row)
    return [members[unit] for unit in units]


def leaks(train, scored):
    """Returns the places of the scored rows that leak."""
    seen = training_hashes(read_corpus(train).profile)
    return np.flatnonzero(find_leaks(read_corpus(scored), seen)).tolist()


@pytest.mark.parametrize(
    ("sizes", "answer_words"),
    [([8] * 50, 1), ([8] * 250, 1), ([8] * 250, 9), ([8] * 1000, 1)],
    ids=["50", "250", "250 sentences", "1000"],
)
def test_every_recurring_answer_that_is_tested_was_trained_on(rng, sizes, answer_words):
    pairs = intents(rng, sizes, answer_words)
    splits = complete_splits({"train": read_corpus(pairs)}, 0, 0.1, 5000)
    train, test = splits["train"], splits["test"]
    assert set(test.column("target")) <= set(train.column("target"))
    assert len(np.unique(test.profile.independent_hashes)) > 0.095 * len(pairs)
    assert not find_leaks(test, training_hashes(train.profile)).any()


def test_the_rare_among_answers_of_unequal_frequency_are_not_held_out_whole(rng):
    pairs = intents(rng, [5000] + [600 // rank for rank in range(2, 400)])
    assert np.mean([len(group) == 1 for group in groups_of(pairs)]) > 0.9


def test_copies_are_joined_and_leak_though_their_answer_recurs(rng):
    pairs = intents(rng, [8] * 100)
    copies = [(f"{source.upper()} 2", answer) for source, answer in pairs[::40]]
    groups = groups_of(pairs + copies)
    assert all(800 + number in groups[40 * number] for number in range(20))
    assert leaks(pairs, [*copies, (words(rng, 3), pairs[0][1])]) == list(range(20))


def test_the_other_direction_has_no_leak_for_a_recurring_answer(rng):
    splits = complete_splits({"train": read_corpus(intents(rng, [8] * 100))}, 0, 0.1, 5000)
    seen = training_hashes(splits["train"].reversed().profile)
    assert not find_leaks(splits["test"].reversed(), seen).any()


def test_where_nearly_all_targets_occur_once_a_shared_one_joins_and_leaks(rng):
    pairs = unrelated(rng, 300)
    again = [(words(rng, 8), target) for _, target in pairs[:5]]
    assert groups_of(pairs + again)[300:] == [{row, 300 + row} for row in range(5)]
    # The scored file's own targets recur, but that is for the training corpus to say.
    scored = [(words(rng, 8), target) for _, target in pairs[:20] * 4]
    assert leaks(pairs, scored) == list(range(80))


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_template_hides_no_copies_of_a_labelled_text(rng, template):
    labelled = [(words(rng, 4), str(rng.choice(["yes", "no"]))) for _ in range(250)]
    pairs = [(f"{text} #{number}", label) for text, label in labelled for number in range(4)]
    expected = [set(range(row - row % 4, row - row % 4 + 4)) for row in range(1000)]
    assert groups_of(in_template(pairs, template, rng)) == expected


@pytest.mark.parametrize("template", TEMPLATES)
def test_templates_on_both_sides_make_no_copies_and_hide_none(rng, template):
    pairs = [(words(rng, 4), words(rng, 4)) for _ in range(330)]
    pairs += [(f"{source} 1", f"{target} 2") for source, target in pairs[:10]]
    pairs = in_template(in_template(pairs, template, rng), template, rng, side=1)
    assert sum(len(group) > 1 for group in groups_of(pairs)) == 20
    assert leaks(pairs[:300], pairs[300:]) == list(range(30, 40))
    assert leaks(pairs[:300], pairs[329:331]) == [1]  # too few to show their template


def test_an_instruction_that_training_lacked_hides_no_leak(rng):
    pairs = [(words(rng, 6), str(rng.choice(["yes", "no"]))) for _ in range(400)]
    assert leaks(pairs[:300], in_template(pairs[280:], "around", rng)) == list(range(20))


@pytest.mark.parametrize(
    "question", ["What is {}+{}?", "{} plus {} makes", "Ann has {} pears and picks {}. How many?"]
)
@pytest.mark.parametrize("limit", [100, 1000, 10_000])
def test_new_sums_do_not_leak_and_old_ones_do(rng, question, limit):
    terms = [divmod(int(code), limit) for code in rng.choice(limit**2, 3500, replace=False)]
    sums = [(question.format(one, other), str(one + other)) for one, other in terms]
    assert leaks(sums[:3000], sums[2990:]) == list(range(10))


@pytest.mark.parametrize("times", [10, 11, 60])
@pytest.mark.parametrize("is_numbered", [False, True])
def test_a_scored_file_cannot_make_a_training_pair_frequent(rng, times, is_numbered):
    pairs = unrelated(rng, 500)
    repeated = pairs[:20] * times
    if is_numbered:
        repeated = [(f"{y} {row}", f"{x} {row}") for row, (y, x) in enumerate(repeated)]
    assert leaks(pairs[:300], repeated + pairs[300:]) == list(range(20 * times))


def test_score_leaves_out_training_pairs_however_often_they_come(rng):
    pairs = unrelated(rng, 140)
    splits = {"valid": pairs[80:90], "test": pairs[90:100]}
    run = textmi.train(pairs[:80], config="tiny", epochs=1, **splits)
    estimate = run.score(pairs[100:] + pairs[:4] * 11).estimate
    assert (estimate.pairs, estimate.seen_pairs) == (40, 44)


def test_a_run_of_format_3_finds_near_copies_by_the_sketches_that_it_stored(rng):
    """Those took all numbers for one, so a long number changes a text as little as a short one."""
    folder = ROOT / "tests" / "format-3" / "run"
    rows = pa.ipc.open_stream(folder / "splits" / "train.arrow").read_all().to_pylist()
    number = "".join(map(str, rng.integers(10, size=100)))
    copies = [(f"{row['source']} {number}", f"{row['target']} {number}") for row in rows[:30]]
    estimate = textmi.load(folder).score(copies + unrelated(rng, 10)).estimate
    assert (estimate.pairs, estimate.seen_pairs) == (10, 30)


def test_folds_of_format_3_resume_though_their_rows_are_now_grouped_otherwise(rng, monkeypatch):
    pairs = intents(rng, [3] * 20) + [("Vielen Dank.", "Thank you.")] * 20
    settings = {"config": "tiny", "epochs": 1, "folds": 2, "out": "run"}
    with monkeypatch.context() as patch:
        patch.setattr("textmi.data.groups.RECURRING_SHARE", 1)  # as then, answers join their rows
        run = textmi.train(pairs, **settings)
    manifest = run.path / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 3}))
    unfinished = run.path.rename("run.partial")
    (unfinished / "result.json").unlink()
    resumed = textmi.train(pairs, resume=True, **settings)
    assert resumed.estimate.pairs == 80


def code_alpaca():
    with gzip.open(SHARED_DATA / "code-alpaca" / "code_alpaca_2k.json.gz") as file:
        return [(f"{r['instruction']} {r['input']}", r["output"]) for r in json.load(file)]


def cola():
    with gzip.open(SHARED_DATA / "cola" / "train.csv.gz", "rt", encoding="utf-8") as file:
        return [(row["sentence1"], row["label"]) for row in csv.DictReader(file)]


def multi30k():
    return read_pairs(*(SHARED_DATA / "multi30k" / f"train.{side}.gz" for side in ("de", "en")))


@pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="needs the corpora")
@pytest.mark.parametrize(
    ("read", "changed_share"), [(code_alpaca, 0), (cola, 0.02), (multi30k, 0.02)]
)
def test_a_system_prompt_hardly_changes_the_groups_and_leaks_of_real_corpora(read, changed_share):
    plain = read()[:8000]
    prompted = [(SYSTEM_PROMPT + source, target) for source, target in plain]
    regrouped = sum(a != b for a, b in zip(groups_of(plain), groups_of(prompted), strict=True))
    assert regrouped <= changed_share * len(plain)
    cut = len(plain) * 3 // 4
    before, after = (set(leaks(pairs[:cut], pairs[cut:])) for pairs in (plain, prompted))
    assert before and len(before ^ after) <= changed_share * (len(plain) - cut)


def test_variants_that_differ_by_more_than_near_copies_stay_together(rng):
    """Each text has one of its six words changed, so two variants share only about half."""

    def varied(text):
        parts = text.split()
        parts[rng.integers(len(parts))] = words(rng, 1)
        return " ".join(parts)

    originals = [(words(rng, 6), words(rng, 6)) for _ in range(100)]
    pairs = [(varied(y), varied(x)) for y, x in originals for _ in range(4)]
    units = read_corpus(pairs).profile.groups.units.reshape(100, 4)
    assert (units == units[:, :1]).all(1).mean() >= 0.95
    assert len(set(units[:, 0].tolist())) == 100
