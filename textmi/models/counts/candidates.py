"""The few tokens that the head weighs at each step. They are chosen without the answer."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from textmi.models.counts.arrays import MISSING, Floats, Ints


class Entries(NamedTuple):
    """Tokens, each at one step."""

    steps: Ints
    tokens: Ints

    def where(self, marks: np.ndarray) -> "Entries":
        return Entries(self.steps[marks], self.tokens[marks])


class Candidates:
    """Each token that some model has nominated for a step, once, in the order of the steps."""

    def __init__(self, nominations: Sequence[Entries], step_count: int, token_count: int) -> None:
        # A table has a row for each step, and a column for each token that is nominated anywhere.
        # Column 0 is for every other token, and for MISSING.
        is_nominated = np.zeros(token_count + 1, bool)
        for entries in nominations:
            is_nominated[entries.tokens] = True
        self._columns = is_nominated.cumsum() * is_nominated
        self._width = int(is_nominated.sum()) + 1
        is_candidate = np.zeros(step_count * self._width, bool)
        for entries in nominations:
            is_candidate[self._cells(entries)] = True
        cells = np.flatnonzero(is_candidate)
        self.steps, columns = np.divmod(cells, self._width)
        self.tokens = np.flatnonzero(is_nominated)[columns - 1]
        self._numbers = np.zeros(len(is_candidate), np.int32)
        self._numbers[cells] = np.arange(1, len(cells) + 1)

    def _cells(self, entries: Entries) -> Ints:
        return entries.steps * np.int64(self._width) + self._columns[entries.tokens]

    def __len__(self) -> int:
        return len(self.steps)

    def places(self, entries: Entries) -> Ints:
        """Return each entry's place among the candidates, or MISSING."""
        return self._numbers[self._cells(entries)] + np.int64(MISSING)

    def tally(self, entries: Entries, *weights: Floats) -> list[Floats]:
        """Return each candidate's total over the entries, for each weighting of them."""
        bins = self._numbers[self._cells(entries)].astype(np.intp)
        return [np.bincount(bins, each, len(self) + 1)[1:] for each in weights]


class Grouped:
    """The candidates, with those of a step whose tokens are of one kind taken together."""

    def __init__(self, candidates: Candidates, kind_of_token: Ints, step_count: int) -> None:
        kinds = Entries(candidates.steps, kind_of_token[candidates.tokens])
        self._groups = Candidates([kinds], step_count, len(kind_of_token))
        self._group_of = self._groups.places(kinds)

    def tally(self, kinds: Entries, *weights: Floats) -> list[Floats]:
        """Return for each candidate the total weight, by each weighting, of its step and kind."""
        return [totals[self._group_of] for totals in self._groups.tally(kinds, *weights)]

    def of_the_others(self, values: Floats) -> Floats:
        """Return for each candidate the total of the other candidates of its group."""
        return (np.bincount(self._group_of, values)[self._group_of] - values).clip(min=0)


class Clues(NamedTuple):
    """What one model has to say of the steps of some targets."""

    nominations: Sequence[Entries]
    by_step: Sequence[Floats]
    by_candidate: Callable[[Candidates], Sequence[Floats]]
    """Each is zero where there is nothing to say for the candidate."""
