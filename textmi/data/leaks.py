"""Which held-out pairs leak: those that the rule of `groups.py` would join to a training pair."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmi.data.groups import KINDS, Keys, Rows
from textmi.data.near_copies import has_near_copy, without_frequent
from textmi.data.profile import Profile

Seen = Mapping[str, NDArray[Any]]
"""Hashes of the training pairs. Only `pair_hashes` is in every run."""


def training_hashes(train: Profile) -> dict[str, NDArray[Any]]:
    train = train.select(train.usable)
    seen = {"pair_hashes": np.unique(train.pair_hashes).view(np.int64)}
    for side, keys in train.text_keys.items():
        frequent = train.groups.is_frequent(side)
        seen[f"{side}_keys"] = np.unique(keys[~frequent]).view(np.int64)
        seen[f"frequent_{side}_keys"] = np.unique(keys[frequent]).view(np.int64)
    sketches = without_frequent(train.sketches, *map(train.groups.is_frequent, KINDS[:2]))
    return seen | {"sketches": sketches[~train.groups.is_frequent("near_copy")]}


def find_leaks(heldout: Profile, seen: Seen) -> Rows:
    """What is frequent, in training or among these pairs, is no leak."""
    leaked, frequent = np.zeros(len(heldout), bool), {}
    for side, keys in heldout.text_keys.items():
        in_training = among(keys, seen.get(f"frequent_{side}_keys"))
        frequent[side] = heldout.groups.is_frequent(side) | in_training
        if heldout.options.links_texts:
            leaked |= among(keys, seen.get(f"{side}_keys")) & ~frequent[side]
    all_frequent = np.all([*frequent.values()], axis=0)
    leaked |= among(heldout.pair_hashes, seen.get("pair_hashes")) & ~all_frequent
    if heldout.options.links_texts and len(seen.get("sketches", ())):
        rows = ~(leaked | all_frequent | heldout.groups.is_frequent("near_copy"))
        own = without_frequent(heldout.sketches, frequent["source"], frequent["target"])
        leaked[rows] = has_near_copy(own[rows], seen["sketches"])
    return leaked & heldout.usable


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
