"""Words that stand unchanged on both sides, though this corpus usually translates them.

A name or a unit is shared wherever it occurs, and close languages share most of their words. So
each word has its own chance of being shared, counted in the corpus.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import regex
from numpy.typing import NDArray

from textmi.filter.features import Features
from textmi.filter.words import Sides, Words
from textmi.models.counts.arrays import Floats, Ints, KeyIndex, at, numbered

MIN_USES = 3
"""A rarer word is judged by its kind, or its own pair would vouch for it."""
PRIOR_USES = 1.0
COPIED_SHARE = 0.9
"""A pair that shares so many of its words teaches nothing."""
SMALL, CAPITALISED, OPENING = KINDS = range(3)
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}\p{N}]|\p{Default_Ignorable_Code_Point}")
"""Vowel signs and tone marks are letters of their scripts; a variation selector is not."""


def is_copy(source: str, target: str) -> bool:
    """Say whether they are equal whatever the case, spacing and punctuation."""
    one, other = (_NOT_LETTERS.sub("", text.casefold()) or text for text in (source, target))
    return one == other


@dataclass(frozen=True)
class SharedWords:
    keys: Ints
    uses: Floats
    """For each word, how often it occurs on either side."""
    shared_uses: Floats
    """How often the other side then has it too."""
    chances_by_kind: Floats
    """That a rare word is shared."""

    @classmethod
    def fit(cls, sides: Sides) -> Self:
        keys, is_shared, kinds = [], [], []
        for words, other in (sides, sides[::-1]):
            shared = _is_shared(words, other)
            is_copied = words.by_row(shared) >= COPIED_SHARE * words.plain.lengths
            chosen = words.is_alphabetic & ~is_copied[words.plain.rows]
            keys.append(words.keys[chosen])
            is_shared.append(shared[chosen])
            kinds.append(_kinds(words)[chosen])
        all_keys, all_kinds = np.concatenate(keys), np.concatenate(kinds)
        shared = np.concatenate(is_shared)
        numbers, places = numbered(all_keys)
        uses, shared_uses = np.bincount(numbers), np.bincount(numbers, shared)
        is_rare = uses[numbers] < 2 * MIN_USES
        rare_shared, rare = (
            np.bincount(all_kinds, w, len(KINDS)) for w in (shared & is_rare, is_rare)
        )
        kept = uses >= MIN_USES
        return cls(
            all_keys[places[kept]], uses[kept], shared_uses[kept], (rare_shared + 1) / (rare + 2)
        )

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.keys)

    def _chances(self, words: Words) -> Floats:
        """Return for each word the chance that the other side has it too."""
        places = self._index.places(words.keys)
        prior = PRIOR_USES * self.chances_by_kind[_kinds(words)]
        return (at(self.shared_uses, places) + prior) / (at(self.uses, places) + PRIOR_USES)

    def features(self, sides: Sides) -> Features:
        """Measure the surprise at the words that are usually shared, and here are not."""
        lost_bits = []
        for words, other in (sides, sides[::-1]):
            is_lost = ~np.isin(words.in_rows(words.stems), other.in_rows(other.stems))
            bits = -np.log2(1 - self._chances(words)) * (is_lost & words.is_alphabetic)
            lost_bits.append(words.by_row(bits) / np.sqrt(words.plain.lengths + 1))
        return {
            "names.lost_from_source": -lost_bits[0],
            "names.lost_from_target": -lost_bits[1],
            "names.lost_from_both": -np.minimum(*lost_bits),
        }

    def untranslated_bits(self, sides: Sides) -> Floats:
        """Return the surprise at the words that each pair's sides share."""
        source, target = sides
        chances = self._chances(target)
        is_shared = _is_shared(target, source) & target.is_alphabetic
        # One shared word is often a loan or a false friend. A stretch of them is not.
        in_source = np.isin(_with_the_next(target, end=0), _with_the_next(source, end=1))
        in_stretch = in_source | target.plain.delayed(in_source)
        is_alone = target.by_row(target.is_alphabetic)[target.plain.rows] == 1
        # A letter by itself is a symbol, as in "Mbit/s", unless its script has no spaces.
        is_symbol = target.marking(lambda word: len(word) == 1 and word.isascii())
        return target.by_row(-np.log2(chances) * (is_shared & (in_stretch | is_alone) & ~is_symbol))


def _is_shared(words: Words, other: Words) -> NDArray[np.bool_]:
    return np.isin(words.in_rows(words.keys), other.in_rows(other.keys))


def _with_the_next(words: Words, end: int) -> Ints:
    """Hash each word with the next one of its text. `end` follows the last word."""
    is_last = words.plain.places == words.plain.lengths[words.plain.rows] - 1
    following = np.where(is_last, end, np.roll(words.keys, -1))
    return words.in_rows(words.keys * 31 + following)


def _kinds(words: Words) -> Ints:
    is_upper = words.marking(lambda word: word[:1].isupper())
    return np.where(words.is_capitalised, CAPITALISED, np.where(is_upper, OPENING, SMALL))
