"""One side of some pairs, cut into words once for everything that reads them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from textmi.filter.markup import without_markup
from textmi.models.counts.arrays import Floats, Ints, Ragged, joint_keys
from textmi.models.counts.pairs import Texts
from textmi.models.counts.words import CLOSING, OPENING, WordCutter
from textmi.scorer import Pair


@dataclass(frozen=True)
class Words:
    """A sign is a word too, and so is each letter of a script without spaces."""

    prose: Sequence[str]
    """The texts, with blanks for their markup."""
    texts: Texts
    spellings: Sequence[str]
    """Of each word of the lexicon."""

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        prose = [without_markup(text) for text in texts]
        spellings: list[str] = []

        def note_spellings(words: Sequence[str]) -> list[list[int]]:
            spellings.extend(word.strip() for word in words)
            return [[]] * len(words)  # there are no tokens to copy

        cut = WordCutter(parts=()).cut(prose, [()] * len(prose), note_spellings)
        return cls(prose, cut, spellings)

    def __len__(self) -> int:
        return len(self.prose)

    @cached_property
    def ended(self) -> Ragged:
        """Each text's words, as places in the lexicon, and then its closing mark."""
        marked = self.texts.words
        return Ragged(marked.values[marked.values != OPENING], marked.lengths - 1)

    @cached_property
    def plain(self) -> Ragged:
        """The same without the mark."""
        return Ragged(self.ended.values[self.ended.values != CLOSING], self.ended.lengths - 1)

    @cached_property
    def stems(self) -> Ints:
        """For each of the plain words, a hash of its first sounds."""
        return self.texts.lexicon.stems[self.plain.values]

    @cached_property
    def keys(self) -> Ints:
        """For each of the plain words, a hash of it that ignores its case."""
        return self.texts.lexicon.pieces[self.plain.values, 0]

    @cached_property
    def is_alphabetic(self) -> NDArray[np.bool_]:
        return self.marking(lambda word: word[:1].isalpha() and not any(map(str.isdigit, word)))

    @cached_property
    def is_capitalised(self) -> NDArray[np.bool_]:
        """Capitals tell nothing at the start of a text, or in one that has no small letters."""
        has_small_letters = np.array([not text.isupper() for text in self.prose], bool)
        is_telling = (self.plain.places > 0) & has_small_letters[self.plain.rows]
        return self.marking(lambda word: word[:1].isupper()) & is_telling

    def marking(self, test: Callable[[str], Any]) -> NDArray[np.bool_]:
        """Mark the plain words that pass the test."""
        return np.array([bool(test(word)) for word in self.spellings])[self.plain.values]

    def in_rows(self, hashes: Ints) -> Ints:
        """Make the plain words' hashes equal only within one pair."""
        return joint_keys(self.plain.rows, hashes)

    def by_row(self, values: Floats) -> Floats:
        """Sum a value of each plain word over its text."""
        return np.bincount(self.plain.rows, values, len(self))


Sides = tuple[Words, Words]
"""The sources, then the targets."""


def cut_sides(pairs: Sequence[Pair]) -> Sides:
    return Words.of([source for source, _ in pairs]), Words.of([target for _, target in pairs])
