"""What follows the target's last tokens where the text that is read holds a certain word.

This learns phrases, labels, and answers that one word of a question decides.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from textmi.models.counts.arrays import Floats, Ints, Ragged, joint_keys, log1p, numbered, spans
from textmi.models.counts.candidates import Candidates, Clues, Entries
from textmi.models.counts.ngrams import DEPTHS, NgramForecast
from textmi.models.counts.pairs import Texts
from textmi.models.counts.successors import Successors

ORDERS = (DEPTHS.index(1), DEPTHS.index(None))
MAX_TRIGGERS = 48
"""Of a text's distinct words: its first and its last."""
SUCCESSORS = 3
NOMINATING_SHARE = 0.2


@dataclass(frozen=True)
class Triggers:
    tables: Sequence[Successors]
    """One for each of ORDERS."""

    @classmethod
    def count(cls, targets: Ragged, texts: Texts, ngrams: NgramForecast) -> Self:
        tables, triggers = [], _trigger_words(texts)
        for order in ORDERS:
            steps, contexts = _contexts(targets, triggers, ngrams, order)
            tables.append(Successors.count(contexts, targets.values[steps], min_uses=2))
        return cls(tables)

    def clues(self, targets: Ragged, texts: Texts, ngrams: NgramForecast) -> Clues:
        nominations, by_step, votes = [], [], []
        triggers = _trigger_words(texts)
        for table, order in zip(self.tables, ORDERS, strict=True):
            steps, contexts = _contexts(targets, triggers, ngrams, order)
            places = table.find(contexts)
            voters, entries = table.most_frequent(places, SUCCESSORS)
            counts, totals = table.counts[entries], table.totals[places[voters]]
            shares = (counts - 0.5) / (totals + 0.5)
            voted = Entries(steps[voters], table.tokens[entries])
            nominations.append(voted.where(shares >= NOMINATING_SHARE))
            # The higher power picks out a word that has always meant one thing.
            votes.append((voted, shares, shares**4))
            by_step.append(np.log1p(np.bincount(voted.steps, shares**4, len(targets.values))))

        def by_candidate(candidates: Candidates) -> list[Floats]:
            tallies = (tally for vote in votes for tally in candidates.tally(*vote))
            return [log1p(tally / 0.02) for tally in tallies]

        return Clues(nominations, by_step, by_candidate)


def _trigger_words(texts: Texts) -> Ragged:
    words, half = texts.words, MAX_TRIGGERS // 2
    from_end = words.lengths[words.rows] - 1 - words.places
    is_kept = (words.places > 0) & (from_end > 0) & ((words.places <= half) | (from_end <= half))
    rows, keys = words.rows[is_kept], texts.lexicon.pieces[words.values[is_kept], 0]
    distinct = np.sort(numbered(joint_keys(rows, keys))[1])
    return Ragged(keys[distinct], np.bincount(rows[distinct], minlength=len(words)))


def _contexts(
    targets: Ragged, triggers: Ragged, ngrams: NgramForecast, order: int
) -> tuple[Ints, Ints]:
    """Pair each step whose context is known with each trigger. Return the steps and joint keys."""
    known = np.flatnonzero(ngrams.places[order] >= 0)
    rows = targets.rows[known]
    owners, entries = spans(triggers.starts[rows], triggers.lengths[rows])
    contexts = ngrams.model.tables[order].contexts[ngrams.places[order][known]]
    return known[owners], joint_keys(contexts[owners], triggers.values[entries])
