"""The rows that a person should look at, to see whether the threshold is where they want it."""

from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from textmi.data.corpus import random_rows
from textmi.filtering.decision import MEANINGS, REASONS, Decision
from textmi.io.rows import Reader

NEAR_ROWS, ROWS_A_REASON = 25, 5


class Reviewed(NamedTuple):
    line: int
    source: str
    target: str
    score: float
    reason: str


@dataclass(frozen=True)
class Review:
    corpus_name: str
    lowest_kept: list[Reviewed]
    highest_removed: list[Reviewed]
    """Both start at the threshold."""
    by_reason: dict[str, list[Reviewed]]
    """A few rows, drawn at random."""


def review(corpus: Reader, decision: Decision) -> Review:
    scores, reasons = decision.scores, decision.reasons
    ranked = np.argsort(scores, kind="stable")[: np.count_nonzero(~np.isnan(scores))]
    kept, removed = ranked[decision.kept[ranked]], ranked[~decision.kept[ranked]]
    # A dropped copy, or an IFD of 1 or more, goes whatever the threshold.
    removed = removed[scores[removed] <= scores[kept].min(initial=np.inf)]
    near = kept[:NEAR_ROWS], removed[::-1][:NEAR_ROWS]
    drawn = {
        reason: np.flatnonzero(random_rows(reasons == REASONS.index(reason), ROWS_A_REASON))
        for reason in decision.counts()
        if reason in MEANINGS
    }
    wanted = np.zeros(len(reasons), bool)
    wanted[np.concatenate([*near, *drawn.values()])] = True
    rows = {
        index: Reviewed(row.line, row.source, row.target, scores[index], REASONS[reasons[index]])
        for index, row in compress(enumerate(corpus), wanted)
    }
    above, below = ([rows[index] for index in side.tolist()] for side in near)
    by_reason = {reason: [rows[index] for index in own.tolist()] for reason, own in drawn.items()}
    return Review(corpus.name, above, below, by_reason)
