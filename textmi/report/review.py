"""The rows that a person should look at, to see whether the threshold is where they want it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from textmi.data.corpus import random_rows
from textmi.data.spool import Spool
from textmi.filter.fitted import MEANINGS
from textmi.filter.result import Filtered
from textmi.report import write_page

NEAR_ROWS, ROWS_PER_REASON, SHOWN_CHARACTERS = 25, 5, 600


class Reviewed(NamedTuple):
    line: int
    source: str
    target: str
    score: float
    reason: str


def write_review(path: Path, spool: Spool, result: Filtered) -> None:
    scores, reasons = (result._verdicts[name].to_numpy() for name in ("score", "reason"))
    ranked = np.argsort(scores, kind="stable")[: np.count_nonzero(~np.isnan(scores))]
    kept, removed = ranked[result.keep[ranked]], ranked[~result.keep[ranked]]
    # A barred row, such as a copy, goes whatever the threshold.
    removed = removed[scores[removed] <= scores[kept].min(initial=np.inf)]
    near = kept[:NEAR_ROWS], removed[::-1][:NEAR_ROWS]
    drawn = {
        reason: np.flatnonzero(random_rows(reasons == reason, ROWS_PER_REASON))
        for reason in result.removed
        if reason in MEANINGS
    }
    wanted = np.unique(np.concatenate([*near, *drawn.values()]))
    batches = [*spool.rows_at(wanted)]
    texts = (
        [cell for b in batches for cell in b[name].to_pylist()] for name in Reviewed._fields[:3]
    )
    rows = {
        index: Reviewed(line, source, target, scores[index], reasons[index] or "")
        for index, line, source, target in zip(wanted, *texts, strict=True)
    }
    write_page(
        path,
        "review.html",
        result=result,
        summary=result.lines(),
        corpus_name=spool.reader.name,
        lowest_kept=[rows[index] for index in near[0]],
        highest_removed=[rows[index] for index in near[1]],
        by_reason={reason: [rows[index] for index in own] for reason, own in drawn.items()},
        meanings=MEANINGS,
        characters=SHOWN_CHARACTERS,
    )
