"""Which tokens have stood at each place of a target. This learns lengths, and fixed forms."""

import numpy as np

from textmi.models.counts.arrays import Floats, Ints, Ragged, at
from textmi.models.counts.candidates import Candidates, Clues, Entries
from textmi.models.counts.successors import Successors


def count_places(targets: Ragged) -> Successors:
    return Successors.count(targets.places, targets.values, min_uses=2)


def place_clues(table: Successors, targets: Ragged, frequencies: Ints, end: int | None) -> Clues:
    places = table.find(targets.places)
    totals = at(table.totals, places)
    steps = np.arange(len(places))
    nominations = [] if end is None else [Entries(steps, np.full_like(steps, end))]

    def by_candidate(candidates: Candidates) -> list[Floats]:
        counts = table.counts_of(places[candidates.steps], candidates.tokens)
        expected = totals[candidates.steps] * (frequencies / frequencies.sum())[candidates.tokens]
        return [np.log((counts + 1) / (expected + 1), dtype=np.float32), candidates.tokens == end]

    return Clues(nominations, [np.log1p(targets.places), targets.places == 0], by_candidate)
