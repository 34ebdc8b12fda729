"""A table of the tokens that have followed each context."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from textmi.models.counts.arrays import MISSING, Ints, KeyIndex, Ragged, at, numbered, spans

MAX_TABLE_CELLS = 1 << 22
"""Up to so many, a plain table is several times quicker than a hash."""


@dataclass(frozen=True)
class Successors:
    contexts: Ints
    """Distinct hashes."""
    kinds: Ints
    """For each context, how many distinct tokens have followed it."""
    tokens: Ints
    """Those of each context in turn, with its most frequent first."""
    counts: Ints

    @classmethod
    def count(cls, contexts: Ints, tokens: Ints, min_uses: int = 1) -> Self:
        """A context that occurs under `min_uses` times is not kept."""
        numbers, _ = numbered(contexts)
        is_kept = np.bincount(numbers)[numbers] >= min_uses
        contexts, tokens = contexts[is_kept], tokens[is_kept]
        numbers, places = numbered(contexts)
        keys, counts = np.unique(numbers << 32 | tokens, return_counts=True)
        owners = keys >> 32
        order = (owners << 32 | (1 << 31) - counts).argsort(kind="stable")
        return cls(contexts[places], np.bincount(owners), keys[order] & 0xFFFFFFFF, counts[order])

    @cached_property
    def _lists(self) -> Ragged:
        return Ragged(self.tokens, self.kinds)

    @cached_property
    def totals(self) -> Ints:
        return np.bincount(self._lists.rows, self.counts, len(self.kinds)).astype(np.int64)

    @cached_property
    def _by_context(self) -> KeyIndex:
        return KeyIndex(self.contexts)

    @cached_property
    def _by_entry(self) -> KeyIndex:
        return KeyIndex(self._lists.rows << 32 | self.tokens)

    @cached_property
    def _as_table(self) -> np.ndarray | None:
        """Where it is small, every count by context and token. The last row and column are 0."""
        shape = len(self.contexts) + 1, int(self.tokens.max(initial=0)) + 2
        if shape[0] * shape[1] > MAX_TABLE_CELLS:
            return None
        table = np.zeros(shape, np.int32)
        table[self._lists.rows, self.tokens] = self.counts
        return table

    def find(self, contexts: Ints) -> Ints:
        """Return each context's place in the table, or MISSING."""
        return self._by_context.places(contexts)

    def counts_of(self, places: Ints, tokens: Ints) -> Ints:
        """Return how often each token has followed the context at each place."""
        if (table := self._as_table) is not None:
            columns = table.shape[1]
            return table.take(places * columns + np.minimum(tokens, columns - 1))
        counts, known = np.zeros(len(places), np.int64), np.flatnonzero(places != MISSING)
        counts[known] = at(self.counts, self._by_entry.places(places[known] << 32 | tokens[known]))
        return counts

    def most_frequent(self, places: Ints, limit: int) -> tuple[Ints, Ints]:
        """List the first successors of each place. Return which place, and which entry, each is."""
        return spans(at(self._lists.starts, places), at(self.kinds, places).clip(max=limit))
