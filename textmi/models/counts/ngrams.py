"""The corpus's n-grams, interpolated as by Pitman and Yor (Teh 2006)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from textmi.models.counts.arrays import Floats, Ints, Ragged, at, joint_keys, log1p, numbered
from textmi.models.counts.candidates import Candidates, Clues, Entries
from textmi.models.counts.successors import Successors

DEPTHS = (0, 1, 2, 4, None)
"""How many tokens each context holds. The last is the whole target so far, for those that recur."""
NOMINEES = (16, 24, 8, 4, 64)
"""Of each context's successors. With fewer, q(X|Y) would gain even by an unrelated source, whose
translations give the head more of the frequent tokens to correct."""
SMOOTHINGS = np.array(list(product((0.1, 0.5, 0.7, 0.85, 0.95), (0.1, 1, 4, 16, 64, 1000))))
"""The discounts and strengths that are tried."""
NO_SAY = np.array([0.0, 1e12])
SMOOTHING_TOKENS = 3000
RARE_CHANCE = 1e-5
Floor = Callable[[Ints], Floats]
"""Each token's chance before anything has been counted."""


@dataclass(frozen=True)
class Ngrams:
    tables: Sequence[Successors]
    """One for each of the first DEPTHS."""
    smoothings: Floats
    """(tables, 2): each one's discount and strength."""

    @classmethod
    def count(cls, texts: Ragged, floor: Floor, orders: int = len(DEPTHS)) -> Self:
        """Each order takes the smoothing that best predicts a token from all the others."""
        tried = slice(None, None, 1 + len(texts.values) // SMOOTHING_TOKENS)
        tokens = texts.values[tried]
        tables, smoothings, chances = [], [], floor(tokens)
        for depth in DEPTHS[:orders]:
            contexts = texts.contexts(depth)
            counted: Ints | slice = slice(None)
            if depth == 0:  # a token counts once for each token that it has followed
                counted = numbered(joint_keys(texts.contexts(1), texts.values))[1]
            # A longer context that occurs once tells little, and would spell out its text.
            min_uses = 1 if depth in (0, 1) else 2
            table = Successors.count(contexts[counted], texts.values[counted], min_uses)
            tables.append(table)
            places = table.find(contexts[tried])
            others = (table.counts_of(places, tokens) - 1).clip(min=0)
            totals = (at(table.totals, places) - 1).clip(min=0)
            kinds = (at(table.kinds, places) - (others == 0)).clip(min=0)
            discounts, strengths = SMOOTHINGS.T[..., None]
            passed_down = (strengths + discounts * kinds) * chances
            by_smoothing = ((others - discounts).clip(min=0) + passed_down) / (totals + strengths)
            if depth not in (0, 1) and texts.lengths.max() == 1:
                # Labels have one context. Counted again, a new one would cost the more each time.
                smoothings.append(NO_SAY)
                continue
            best = np.log(by_smoothing).sum(1).argmax()
            smoothings.append(SMOOTHINGS[best])
            chances = by_smoothing[best]
        return cls(tables, np.array(smoothings))

    def frequencies(self, vocabulary_size: int) -> Ints:
        """Return how often each token of the vocabulary has occurred."""
        bigrams = self.tables[1]
        return np.bincount(bigrams.tokens, bigrams.counts, vocabulary_size).astype(np.int64)

    def at_steps(self, texts: Ragged, floor: Floor) -> "NgramForecast":
        return NgramForecast(self, texts, floor)


class NgramForecast:
    """The n-grams at each step of some texts."""

    def __init__(self, model: Ngrams, texts: Ragged, floor: Floor) -> None:
        self.model, self._floor = model, floor
        self.places = [
            table.find(texts.contexts(depth))
            for table, depth in zip(model.tables, DEPTHS, strict=False)
        ]
        """For each order, the place in its table of each step's context."""
        self._totals = [at(t.totals, p) for t, p in zip(model.tables, self.places, strict=True)]
        self._kinds = [at(t.kinds, p) for t, p in zip(model.tables, self.places, strict=True)]
        # What a step's chances owe to each order's counts, and to the floor, once all the longer
        # contexts have taken their shares.
        self._weights: list[Floats] = []
        self._floor_weights = np.ones(len(texts.values))
        orders = zip(self._totals, self._kinds, model.smoothings, strict=True)
        for totals, kinds, (discount, strength) in reversed(list(orders)):
            self._weights.insert(0, self._floor_weights / (totals + strength))
            self._floor_weights = self._weights[0] * (strength + discount * kinds)
        self._last: tuple[object, list[Floats], Floats] | None = None

    def counts_and_chances(self, entries: Entries | Candidates) -> tuple[list[Floats], Floats]:
        """Return each token's count in each of its step's contexts, and its chance there."""
        if self._last and self._last[0] is entries:
            return self._last[1:]
        by_order, chances = [], self._floor_weights[entries.steps] * self._floor(entries.tokens)
        # A token that has not followed a context has not followed any longer one.
        seen = np.arange(len(chances))
        orders = zip(
            self.model.tables, self.places, self._weights, self.model.smoothings, strict=True
        )
        for table, places, weights, (discount, _) in orders:
            counts = table.counts_of(places[entries.steps[seen]], entries.tokens[seen])
            seen, counts = seen[counts > 0], counts[counts > 0]
            chances[seen] += weights[entries.steps[seen]] * (counts - discount)
            by_order.append(np.zeros(len(chances), np.int32))
            by_order[-1][seen] = counts
        self._last = entries, by_order, chances
        return by_order, chances

    def log_chances(self, entries: Entries | Candidates) -> Floats:
        return np.log(self.counts_and_chances(entries)[1])

    def mass_of(self, known_tokens: Ints) -> Floats:
        return 1 - self._floor_weights * (1 - self._floor(known_tokens).sum())

    def clues(self) -> Clues:
        nominations = []
        for table, places, limit in zip(self.model.tables, self.places, NOMINEES, strict=True):
            steps, entries = table.most_frequent(places, limit)
            nominations.append(Entries(steps, table.tokens[entries]))

        def by_candidate(candidates: Candidates) -> list[Floats]:
            by_order, chances = self.counts_and_chances(candidates)
            return [log1p(each) for each in (chances / RARE_CHANCE, *by_order)]

        by_step = [np.log1p(each) for each in self._totals[1:] + self._kinds[1:]]
        return Clues(nominations, by_step, by_candidate)
