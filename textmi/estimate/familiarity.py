"""What a run remembers of its training pairs, to warn of overlap and of foreign sources."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmi.data.corpus import Corpus
from textmi.data.groups import Keys, is_category, pair_keys
from textmi.data.profile import Profile
from textmi.errors import Notice

Memory = Mapping[str, NDArray[Any]]
"""Runs of format 1 have only `pair_hashes`."""
SHARED_TEXTS_SHARE = 0.05
SAME_SPLIT_SHARE = 0.5
TRIGRAM_BITS, SAMPLED_SOURCES, SAMPLED_CHARACTERS = 15, 2000, 1000
UNFAMILIAR_EXTRA_BITS = 1.25
"""For each three bytes of a source, over what the validation split's cost."""


def remember(train: Corpus, valid: Corpus) -> dict[str, NDArray[Any]]:
    profile = train.profile
    sides = {name: keys[profile.usable] for name, keys in profile.text_keys.items()}
    near, first = np.unique(pair_keys(list(sides.values())), return_index=True)
    counts = _trigram_counts(train) + 0.5
    costs = -np.log2(counts / counts.sum()).astype(np.float16)
    memory = {
        "pair_hashes": np.sort(profile.pair_hashes).view(np.int64),
        "pair_keys": near.view(np.int64),
        "trigram_bits": costs,
        "usual_trigram_bits": np.array([_mean_bits(valid, costs)]),
    }
    for name in ("source", "target"):
        keys, partners = np.unique(sides[name][first], return_counts=True)
        memory[f"{name}_keys"] = keys[~is_category(keys, partners, len(near))].view(np.int64)
    return memory


def seen_pairs(profile: Profile, memory: Memory) -> NDArray[np.bool_]:
    """The rows that training held, in any spelling."""
    if "pair_keys" in memory and profile.text_keys:
        return _among(pair_keys(list(profile.text_keys.values())), memory["pair_keys"])
    return _among(profile.pair_hashes, memory.get("pair_hashes"))


def about_overlap(profile: Profile, memory: Memory) -> Iterator[Notice]:
    seen, shared = seen_pairs(profile, memory), np.zeros(len(profile), bool)
    if seen.any():
        yield Notice(
            "seen_in_training",
            f"{seen.sum():,} of the {len(seen):,} scored pairs are also in the training split, "
            "as they are or with other case, spacing or punctuation. That inflates the estimate. "
            "Remove them for a held-out figure.",
        )
    for name, keys in profile.text_keys.items():
        shared |= _among(keys, memory.get(f"{name}_keys")) & ~seen
    if shared.mean() > SHARED_TEXTS_SHARE:
        yield Notice(
            "texts_in_training",
            f"{shared.sum():,} of the {len(seen):,} scored pairs have a source or a target that "
            "training held with another partner. If those partners are alike, as several "
            "references are, that inflates the estimate.",
        )


def about_sources(corpus: Corpus, memory: Memory) -> Iterator[Notice]:
    if "trigram_bits" in memory:
        extra = _mean_bits(corpus, memory["trigram_bits"]) - memory["usual_trigram_bits"][0]
        if extra > UNFAMILIAR_EXTRA_BITS:
            yield Notice(
                "unlike_sources",
                "These sources are spelled unlike those that the run was trained on, so q(X|Y) "
                "can make little of them. Check their language, case and tokenisation.",
            )


def about_splits(splits: Mapping[str, Corpus]) -> Iterator[Notice]:
    """The validation split chooses the models, so it must be neither of the others."""
    valid = splits["valid"].profile
    for name, effect in (("test", "chosen on its own test pairs"), ("train", "left to overfit")):
        shared = np.isin(valid.pair_hashes[valid.usable], splits[name].profile.pair_hashes)
        if shared.mean() > SAME_SPLIT_SHARE:
            yield Notice(
                "valid_not_held_out",
                f"{shared.sum():,} of the {len(shared):,} validation pairs "
                f"({splits['valid'].name}) are the {name} split's, so each model was {effect}. "
                "Give other validation pairs, or let textmi make them.",
            )


def _among(keys: Keys, known: NDArray[Any] | None) -> NDArray[np.bool_]:
    if known is None or not len(known):
        return np.zeros(len(keys), bool)
    known = known.view("<u8")
    return known.take(np.searchsorted(known, keys), mode="clip") == keys


def _trigram_counts(corpus: Corpus) -> NDArray[np.int64]:
    """Of the bytes of evenly spaced sources, hashed."""
    sources = (
        text[:SAMPLED_CHARACTERS] for text in corpus.sample(SAMPLED_SOURCES).column("source")
    )
    text = "".join(f"  {source}" for source in sources)
    values = np.frombuffer(text.encode(), np.uint8).astype(np.uint32)
    trigrams = values[:-2] << 16 | values[1:-1] << 8 | values[2:]
    buckets = trigrams * np.uint32(2654435761) >> 32 - TRIGRAM_BITS
    return np.bincount(buckets, minlength=1 << TRIGRAM_BITS)


def _mean_bits(corpus: Corpus, costs: NDArray[Any]) -> float:
    return float(np.average(costs.astype(float), weights=_trigram_counts(corpus)))
