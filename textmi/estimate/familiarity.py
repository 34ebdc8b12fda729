"""Warnings of sources unlike the training's, and of a validation split that is not held out."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmi.data.corpus import Corpus
from textmi.data.leaks import Seen
from textmi.errors import Notice

SAME_SPLIT_SHARE = 0.5
TRIGRAM_BITS, SAMPLED_SOURCES, SAMPLED_CHARACTERS = 15, 2000, 1000
UNFAMILIAR_EXTRA_BITS = 1.25
"""For each three bytes of a source, over what the validation split's cost."""


def source_spelling(train: Corpus, valid: Corpus) -> dict[str, NDArray[Any]]:
    counts = _trigram_counts(train) + 0.5
    costs = -np.log2(counts / counts.sum()).astype(np.float16)
    return {"trigram_bits": costs, "usual_trigram_bits": np.array([_mean_bits(valid, costs)])}


def about_sources(corpus: Corpus, seen: Seen) -> Iterator[Notice]:
    if "trigram_bits" in seen:
        extra = _mean_bits(corpus, seen["trigram_bits"]) - seen["usual_trigram_bits"][0]
        if extra > UNFAMILIAR_EXTRA_BITS:
            yield Notice(
                "unlike_sources",
                "These sources are spelled unlike those that the run was trained on, so it "
                "can make little of them. Check their language, case and tokenisation.",
            )


def about_splits(splits: Mapping[str, Corpus]) -> Iterator[Notice]:
    """The validation split chooses the models, so it must be neither of the others."""
    valid = splits["valid"].profile
    for name, effect in (("test", "chosen on its own test pairs"), ("train", "left to overfit")):
        shared = np.isin(valid.pair_hashes[valid.usable], splits[name].profile.pair_hashes)
        shared &= ~valid.groups.is_frequent("near_copy")[valid.usable]
        if shared.mean() > SAME_SPLIT_SHARE:
            yield Notice(
                "valid_not_held_out",
                f"{shared.sum():,} of the {len(shared):,} validation pairs "
                f"({splits['valid'].name}) are the {name} split's, so each model was {effect}. "
                "Give other validation pairs, or let textmi make them.",
            )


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
