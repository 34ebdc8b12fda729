"""Which held-out pairs leak: those that the rule of `groups.py` would join to a training pair.

What is frequent, and whether targets recur, was decided on the training corpus.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmi.data.corpus import Corpus
from textmi.data.groups import SIDES, Keys, Rows
from textmi.data.near_copies import Sketches, has_near_copy, without_frequent
from textmi.data.profile import Profile
from textmi.data.sketching import TEMPLATE_BYTES, find_templates, side_wordings, sketch_pairs

Seen = Mapping[str, NDArray[Any]]
"""Hashes of the training pairs. Only `pair_hashes` is in every run."""
NEW_TEMPLATE_BYTES = 3 * TEMPLATE_BYTES
"""So high that a sample of the training corpus shows no new template."""


def training_hashes(train: Profile) -> dict[str, NDArray[Any]]:
    """Returns what a run stores of its training pairs, to find their leaks later."""
    train = train.select(train.usable)
    groups, keys_by_name = train.groups, {"pair_hashes": train.pair_hashes}
    for side, keys in train.text_keys.items():
        keys_by_name[f"{side}_keys"] = keys[~groups.is_frequent(side)]
        keys_by_name[f"frequent_{side}_keys"] = keys[groups.is_frequent(side)]
    for side in SIDES:
        keys_by_name[f"uncompared_{side}_keys"] = train.text_keys[side][groups.is_uncompared(side)]
        keys_by_name[f"{side}_template"] = train.templates[side]
    seen = {name: np.unique(keys).view(np.int64) for name, keys in keys_by_name.items()}
    sketches = without_frequent(train.sketches, *map(groups.is_uncompared, SIDES))
    return seen | {"particular_sketches": sketches[~groups.is_frequent("near_copy")]}


def find_leaks(heldout: Corpus, seen: Seen) -> Rows:
    """Marks the rows that share a text with a training pair, or are like one."""
    profile, known = heldout.profile, seen["particular_sketches"]
    leaked, undecided = exact_leaks(profile, seen)
    if len(known) and undecided.any():
        uncompared = [
            among(profile.text_keys[side], seen[f"uncompared_{side}_keys"]) for side in SIDES
        ]
        for sketches in _sketched_as_in_training(heldout, seen):
            compared = without_frequent(sketches, *uncompared)[undecided]
            leaked[undecided] |= has_near_copy(compared, known)
    return leaked


def exact_leaks(heldout: Profile, seen: Seen) -> tuple[Rows, Rows]:
    """Returns the rows that leak by an equal text or pair, and those that may yet by likeness."""
    leaked, all_frequent = np.zeros(len(heldout), bool), np.ones(len(heldout), bool)
    for side, keys in heldout.text_keys.items():
        is_frequent = among(keys, seen.get(f"frequent_{side}_keys"))
        all_frequent &= is_frequent
        if heldout.options.links_texts:
            leaked |= among(keys, seen.get(f"{side}_keys")) & ~is_frequent
    leaked |= among(heldout.pair_hashes, seen.get("pair_hashes")) & ~all_frequent
    undecided = ~(leaked | all_frequent) & heldout.options.links_texts
    return leaked & heldout.usable, undecided & heldout.usable


def _sketched_as_in_training(heldout: Corpus, seen: Seen) -> Iterator[Sketches]:
    """Yields the sketches without the training's templates, then without any new ones too.

    A new instruction would hide copies from the first. Many copies of one pair look like a
    template, which would hide them from the second.
    """
    stored = {side: seen[f"{side}_template"].view("<u8") for side in SIDES}
    new = find_templates(heldout.batches, NEW_TEMPLATE_BYTES)
    choices = [stored]
    if not all(among(new[side], stored[side]).all() for side in SIDES):
        choices.append({side: np.union1d(stored[side], new[side]) for side in SIDES})
    for templates in choices:
        if all(np.array_equal(templates[s], heldout.profile.templates[s]) for s in SIDES):
            yield heldout.profile.sketches
        else:
            by_batch = map(side_wordings, heldout.batches())
            yield np.concatenate([sketch_pairs(wordings, templates) for wordings in by_batch])


def seen_source_share(scored: Profile, seen: Seen) -> float | None:
    """Of the pairs, those whose source was in training. None where that is not known."""
    # Folds record only frequent sources, since groups keep any other in one fold.
    if ("frequent_source_keys" if scored.options.links_texts else "source_keys") not in seen:
        return None
    keys = scored.text_keys["source"]
    return float(
        (among(keys, seen["frequent_source_keys"]) | among(keys, seen.get("source_keys"))).mean()
    )


def among(keys: Keys, known: NDArray[Any] | None) -> Rows:
    if known is None or not len(known):
        return np.zeros(len(keys), bool)
    known = known.view("<u8")
    return known.take(np.searchsorted(known, keys), mode="clip") == keys
