"""Pairs as the model of counts sees them. A step is one token of one target."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from textmi.models.counts.arrays import Ints, Ragged

CHUNK_STEPS = 2048
"""So many steps' evidence stays in a processor's cache."""


class Lexicon(NamedTuple):
    """What is known of each distinct word of the texts that are read."""

    pieces: Ints
    """(words, views): hashes of the whole word and of parts of it. Zero is for none."""
    stems: Ints
    """Equal to the stem of a target token that opens with the same letters."""
    first_tokens: Ints
    """The target token that a copy of the word would open with."""


@dataclass(frozen=True)
class Texts:
    """A text that is read beside each target: its source, or its third text."""

    words: Ragged
    """Places in the lexicon. Each row opens and closes with a mark."""
    lexicon: Lexicon
    tokens: Ragged
    """The text in the target's tokens, for copying."""

    def select(self, rows: Ints) -> Self:
        return replace(self, words=self.words.select(rows), tokens=self.tokens.select(rows))


@dataclass(frozen=True)
class Pairs:
    targets: Ragged
    source: Texts
    given: Texts | None
    token_stems: Ints
    """For each token of the vocabulary, a hash of its first letters."""
    end: int | None
    """The token that ends every target. Labels have none."""
    spellings: Ragged | None = None
    """In an open vocabulary, each token's bytes."""

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def vocabulary_size(self) -> int:
        return len(self.token_stems)

    def select(self, rows: Ints) -> Self:
        return replace(
            self,
            targets=self.targets.select(rows),
            source=self.source.select(rows),
            given=self.given and self.given.select(rows),
        )

    def chunks(self) -> Iterator[Ints]:
        """Yield the rows in order, about CHUNK_STEPS steps at a time."""
        numbers = self.targets.starts // CHUNK_STEPS
        yield from np.split(np.arange(len(self)), np.flatnonzero(np.diff(numbers)) + 1)
