"""The few tokens that the head weighs at each step. They are chosen without the answer."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from textmi.models.counts.arrays import MISSING, Floats, Ints, KeyIndex, joint_keys, numbered


class Entries(NamedTuple):
    """Tokens, each at one step."""

    steps: Ints
    tokens: Ints

    @property
    def keys(self) -> Ints:
        return self.steps.astype(np.int64) << 32 | self.tokens

    def where(self, marks: np.ndarray) -> "Entries":
        return Entries(self.steps[marks], self.tokens[marks])


class Candidates:
    """Each token that some model has nominated for a step, once, in the order of the steps."""

    def __init__(self, nominations: Sequence[Entries]) -> None:
        keys = np.sort(np.concatenate([entries.keys for entries in nominations]))
        keys = keys[np.append(True, keys[1:] != keys[:-1])]
        self.steps, self.tokens = keys >> 32, keys & 0xFFFFFFFF
        self._index = KeyIndex(keys)

    def __len__(self) -> int:
        return len(self.steps)

    def places(self, entries: Entries) -> Ints:
        """Return each entry's place among the candidates, or MISSING."""
        return self._index.places(entries.keys)

    def tally(self, entries: Entries, *weights: Floats) -> list[Floats]:
        """Return each candidate's total over the entries, for each weighting of them."""
        bins = self.places(entries) - MISSING
        return [np.bincount(bins, each, len(self) + 1)[1:] for each in weights]


class Grouped:
    """The candidates, with those of a step that share a key taken together."""

    def __init__(self, candidates: Candidates, keys: Ints) -> None:
        keys = joint_keys(candidates.steps, keys)
        self._group_of, places = numbered(keys)
        self._index, self._count = KeyIndex(keys[places]), len(places)

    def tally(self, steps: Ints, keys: Ints, *weights: Floats) -> list[Floats]:
        """Return for each candidate the total weight, by each weighting, of its step and key."""
        bins = self._index.places(joint_keys(steps, keys)) - MISSING
        return [np.bincount(bins, each, self._count + 1)[1:][self._group_of] for each in weights]

    def of_the_others(self, values: Floats) -> Floats:
        """Return for each candidate the total of the other candidates of its group."""
        return (np.bincount(self._group_of, values)[self._group_of] - values).clip(min=0)


class Clues(NamedTuple):
    """What one model has to say of the steps of some targets."""

    nominations: Sequence[Entries]
    by_step: Sequence[Floats]
    by_candidate: Callable[[Candidates], Sequence[Floats]]
    """Each is zero where there is nothing to say for the candidate."""
