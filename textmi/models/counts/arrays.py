"""Texts as flat arrays, and hashed keys, so that a whole corpus is counted with no Python loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[Any]
MISSING = -1
_ODD = np.int64(0x2545F4914F6CDD1D)


def joint_keys(first: Ints, second: Ints) -> Ints:
    """Return a hash of each two numbers, which depends on their order."""
    keys = (first + 1) * _ODD
    keys ^= keys >> 31
    keys += second
    return keys


class KeyIndex:
    """Finds keys' places in an array of distinct keys."""

    def __init__(self, keys: Ints) -> None:
        self._index = pd.Index(keys, copy=False)

    def places(self, keys: Ints) -> Ints:
        """Return each key's place, or MISSING."""
        return self._index.get_indexer(keys.ravel()).reshape(keys.shape)


def numbered(keys: Ints) -> tuple[Ints, Ints]:
    """Number the distinct keys. Return each key's number, and a place where each number occurs."""
    numbers, distinct = pd.factorize(keys)
    places = np.empty(len(distinct), np.int64)
    places[numbers] = np.arange(len(keys))
    return numbers, places


def at(values: NDArray[Any], places: Ints) -> NDArray[Any]:
    """Return the values at those places, with zero for MISSING."""
    if not len(values):
        return np.zeros(places.shape, values.dtype)
    return values[places] * (places != MISSING)


def log1p(values: Floats) -> Floats:
    """For features. numpy's own is exact near zero, and several times slower."""
    return np.log(np.add(values, 1, dtype=np.float32))


def spans(starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """List every place of several ranges. Return the range that each is in, and the place."""
    owners = np.repeat(np.arange(len(starts)), lengths)
    return owners, np.arange(len(owners)) + (starts - (lengths.cumsum() - lengths))[owners]


def ranks_within(groups: Ints) -> Ints:
    """Count from zero within each run of a sorted array."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


@dataclass(frozen=True)
class Ragged:
    """Rows of unequal length, one after another."""

    values: Ints
    lengths: Ints

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> Self:
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return cls(np.fromiter(chain.from_iterable(rows), np.int64), lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> Ints:
        return self.lengths.cumsum() - self.lengths

    @cached_property
    def rows(self) -> Ints:
        """The row of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def places(self) -> Ints:
        """The place of each value in its row."""
        return np.arange(len(self.values)) - self.starts[self.rows]

    def entries_of(self, rows: Ints) -> Ints:
        """Return where the values of those rows are."""
        return spans(self.starts[rows], self.lengths[rows])[1]

    def select(self, rows: Ints) -> "Ragged":
        return Ragged(self.values[self.entries_of(rows)], self.lengths[rows])

    def delayed(self, values: NDArray[Any], steps: int = 1) -> NDArray[Any]:
        """Return, for each entry, that of `values` so many steps before it in its row, or zero."""
        return np.roll(values, steps) * (self.places >= steps)

    def sums_before(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return, for each entry, the sum of `values` over the earlier entries of its row."""
        before = np.cumsum(values, dtype=np.result_type(values, np.int64)) - values
        return before - before[self.starts[self.rows]]

    def contexts(self, depth: int | None) -> Ints:
        """Return a hash of the `depth` values before each one, or of all before it in its row."""
        if depth is None:
            return self.sums_before(joint_keys(joint_keys(self.values, self.places), self.places))
        keys = np.zeros_like(self.values)
        for steps in range(1, depth + 1):
            keys = joint_keys(keys, self.delayed(self.values, steps))
        return keys
