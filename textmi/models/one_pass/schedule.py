"""The order of a pass, and each row's fold. Both follow the rows' places, and not their texts."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from textmi.data.groups import Rows, occurrences
from textmi.data.profile import Profile
from textmi.data.shuffling import by_given, new_partners
from textmi.models.counts.arrays import Ints, ranks_within
from textmi.models.counts.crossfit import FOLDS

MIN_GROUPS = 3
"""One to score, one to fit its head on, and one to count."""
BATCH_TARGET_TOKENS = 400
"""Long targets fill a batch with fewer pairs."""
FIRST_ROUNDS, FIRST_BATCH_PAIRS = 4, 4
"""A corpus's style takes a few steps to learn, and few pairs."""
OPENING_SHARE, MIN_OPENING_PAIRS, MAX_OPENING_PAIRS = 0.05, 16, 64
NO_ROWS: Ints = np.empty(0, np.int64)


class Round(NamedTuple):
    """Whole groups. All their rows are scored, and only then are any learned."""

    scored: Ints
    batches: list[Ints]

    @property
    def learned(self) -> Ints:
        return np.concatenate([NO_ROWS, *self.batches])


@dataclass(frozen=True)
class Schedule:
    order: Ints
    """The rows, a group at a time."""
    groups: Ints
    """Each row's group, numbered in that order."""
    is_taught: Rows
    """Of near-copies only one is, since a second would be a second pass, which overfits."""

    @classmethod
    def of(cls, profile: Profile, seeds: tuple[int, ...]) -> Self:
        """Groups that are too few to be held out give way to finer ones, and at last to rows."""
        for keys in (profile.independent_hashes, profile.groups.units, np.arange(len(profile))):
            _, first_rows, groups = np.unique(keys, return_index=True, return_inverse=True)
            if len(first_rows) >= MIN_GROUPS:
                break
        rng = np.random.default_rng(seeds)
        groups = rng.permutation(len(first_rows))[first_rows.argsort().argsort()][groups]
        order = np.lexsort((rng.random(len(groups)), groups))
        is_repeat = occurrences(profile.groups.units) > 0
        is_taught = ~(is_repeat & profile.groups.are_alike)
        is_taught[first_rows] = True
        return cls(order, groups, is_taught)

    @property
    def folds(self) -> Ints:
        return self.groups % FOLDS

    def varied(self, count: int) -> Ints:
        """Return so many taught rows, in order: one of every group before a second of any."""
        taught = self.order[self.is_taught[self.order]]
        return taught[np.sort(ranks_within(self.groups[taught]).argsort(kind="stable")[:count])]

    def rounds(self, rows: Ints, target_lengths: Ints, batch_pairs: int) -> list[Round]:
        """Cut those rows, which are in order, into rounds of about a batch each."""
        rounds: list[Round] = []
        scored: list[int] = []
        batches: list[list[int]] = [[]]

        def is_full(batch: list[int]) -> bool:
            size = (
                min(batch_pairs, FIRST_BATCH_PAIRS) if len(rounds) < FIRST_ROUNDS else batch_pairs
            )
            return len(batch) >= size or target_lengths[batch].sum() >= BATCH_TARGET_TOKENS

        for place, row in enumerate(rows.tolist(), 1):
            scored.append(row)
            if self.is_taught[row]:
                if is_full(batches[-1]):
                    batches.append([])
                batches[-1].append(row)
            ends_group = place < len(rows) and self.groups[rows[place]] != self.groups[row]
            if place == len(rows) or (ends_group and is_full(batches[0])):
                if len(batches) > 1 and 2 * len(batches[-1]) < len(batches[-2]):
                    batches[-2:] = [batches[-2] + batches[-1]]
                rounds.append(Round(np.array(scored), [np.array(b) for b in batches if b]))
                scored, batches = [], [[]]
        return rounds

    def mismatched(self, profile: Profile, limit: int) -> tuple[Ints, Ints]:
        """Return some late rows, and for each a row to take a source from.

        That row is of the same fold where there is one, so that the counts have not seen either.
        """
        rng, partners = np.random.default_rng(0), np.arange(len(self.order))
        units, texts = profile.groups.units, profile.text_keys
        for alike in by_given(np.arange(len(self.order)), texts.get("given")):
            for rows in (alike, *(alike[self.folds[alike] == fold] for fold in range(FOLDS))):
                keys = units[rows], texts["source"][rows], texts["target"][rows]
                givers = rows[new_partners(*keys, rng)]
                is_other = units[givers] != units[rows]
                partners[rows[is_other]] = givers[is_other]
        rows = self.order[partners[self.order] != self.order][-limit:]
        return rows, partners[rows]


def opening_again(rounds: list[Round]) -> list[Round]:
    """Return a short pass that learns from the last rounds, and then scores the first ones.

    In the main pass those meet a model that has learned next to nothing.
    """
    share = OPENING_SHARE * sum(len(each.scored) for each in rounds)
    pairs = int(np.clip(share, MIN_OPENING_PAIRS, MAX_OPENING_PAIRS))
    learned_before = np.cumsum([0] + [len(each.learned) for each in rounds])
    count = min(len(rounds) // 2, int(np.searchsorted(learned_before, pairs)))
    opening = np.concatenate([NO_ROWS, *(each.scored for each in rounds[:count])])
    late = np.concatenate([NO_ROWS, *(each.learned for each in rounds[count:])])[-pairs:]
    if not (len(opening) and len(late)):
        return []
    size = min(FIRST_BATCH_PAIRS, max(len(batch) for each in rounds for batch in each.batches))
    learning = [Round(NO_ROWS, [late[n : n + size]]) for n in range(0, len(late), size)]
    return [*learning, Round(opening, [])]
