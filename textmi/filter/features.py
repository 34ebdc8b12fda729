"""What a corpus is like, and with that, every feature of a pair."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from textmi.data.groups import text_key
from textmi.filter.alignment import Ids, WordTable
from textmi.filter.encoder import Encoder
from textmi.filter.text_features import (
    NO_LANGUAGE,
    Features,
    language_features,
    length_features,
    length_ratios,
    majority_language,
    named,
    overlap_features,
    steady_language,
    summarise_gains,
    words,
)
from textmi.scorer import Pair, TokenBits

LANGUAGE_PAIRS = 500
MAX_SHARED_WORDS = 0.2
MAX_LENGTH_FACTOR = 2.0
MAX_LENGTH_SPREAD = 0.35
"""The median distance of a log length ratio from the usual one. Translations have about 0.1."""


@dataclass(frozen=True)
class FeatureExtractor:
    languages: tuple[str, str] | None
    steady_languages: Sequence[str | None]
    usual_ratio: float
    table: WordTable
    folds: Mapping[tuple[int, int], int]
    """Of each sampled pair's wording, the word table's fold."""
    encoder: Encoder | None = None

    @classmethod
    def fit(cls, sample: Sequence[Pair], folds: Ids) -> Self:
        """`sample` is in random order, and holds no near-copies."""
        return cls(
            translated_languages(sample),
            [*map(steady_language, zip(*sample[:LANGUAGE_PAIRS], strict=True))],
            float(np.median(length_ratios(sample))),
            WordTable.fit(sample, folds),
            dict(zip(map(wording, sample), folds.tolist(), strict=True)),
        )

    def of_meaning(
        self,
        pairs: Sequence[Pair],
        all_bits: Sequence[TokenBits],
        fold: int | None = None,
    ) -> Features:
        """`fold` is that of the pairs which corrupted ones were made from."""
        folds = [self.folds.get(wording(pair), 0) if fold is None else fold for pair in pairs]
        features = network_features(pairs, all_bits) | self.table.features(pairs, np.array(folds))
        return features | (self.encoder.features(pairs) if self.encoder else {})

    def of_form(self, pairs: Sequence[Pair]) -> Features:
        """These assume a translation, so another corpus has none."""
        if not self.languages:
            return {}
        features = overlap_features(pairs) | length_features(pairs, self.usual_ratio)
        return features | language_features(pairs, self.steady_languages)


def wording(pair: Pair) -> tuple[int, int]:
    """Equal for near-copies."""
    return text_key(pair[0]), text_key(pair[1])


def translated_languages(sample: Sequence[Pair]) -> tuple[str, str] | None:
    """The two sides' languages, if they differ and the sides' lengths go together."""
    ratios = length_ratios(sample)
    usual = np.median(ratios)
    # Chinese is short in characters and Hindi long in bytes, but neither is so in both.
    in_bytes = np.median(np.log([len(x.encode()) / len(y.encode()) for y, x in sample]))
    if min(abs(usual), abs(in_bytes)) > np.log(MAX_LENGTH_FACTOR):
        return None
    if np.median(abs(ratios - usual)) > MAX_LENGTH_SPREAD:
        return None
    source, target = map(majority_language, zip(*sample[:LANGUAGE_PAIRS], strict=True))
    named_apart = source != target and NO_LANGUAGE not in (source, target)
    # Two languages that the identifier lacks may get one name.
    differ = named_apart or _shared_words(sample[:LANGUAGE_PAIRS]) < MAX_SHARED_WORDS
    return (source, target) if differ else None


def _shared_words(pairs: Sequence[Pair]) -> float:
    """The overlap of the two sides' word frequencies, from 0 to 1."""
    ys, xs = (
        Counter(word for text in side for word in words(text.casefold()) if word.isalpha())
        for side in zip(*pairs, strict=True)
    )
    totals = ys.total(), xs.total()
    return sum(min(ys[word] / totals[0], xs[word] / totals[1]) for word in ys & xs)


_NAMES = ("pmi", "per_character", "worst_stretch", "end_gain", "end_cost", "explained_share")


def network_features(pairs: Sequence[Pair], all_bits: Sequence[TokenBits]) -> Features:
    rows = []
    for (_, target), bits in zip(pairs, all_bits, strict=True):
        gains = np.subtract(bits.marginal, bits.conditional, dtype=float)
        pmi, _, worst = summarise_gains(gains)
        share = pmi / max(1.0, float(bits.marginal.sum()))
        rows.append((pmi, pmi / len(target), worst, gains[-1], -bits.conditional[-1], share))
    return named("network", _NAMES, rows)
