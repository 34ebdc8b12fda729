"""An estimate for each domain, talk or band of length."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmi.errors import TextmiError, option
from textmi.estimate.difference import summarise
from textmi.estimate.result import Estimate
from textmi.estimate.scores import ScoredRows
from textmi.io.columns import find_column, flatten
from textmi.io.rows import Row
from textmi.scorer import ScorerInfo

LENGTH = "length"
MAX_LABELS = 10_000
BAND_TOPS_WORDS = (5, 10, 20, 40, 80, 160, 320)
BANDS = (
    *(
        f"{low + 1}-{top} words"
        for low, top in zip((0, *BAND_TOPS_WORDS), BAND_TOPS_WORDS, strict=False)
    ),
    f"over {BAND_TOPS_WORDS[-1]} words",
)


class Labels(NamedTuple):
    names: list[str]
    codes: NDArray[np.int32]
    """Each row's place in `names`, or -1 for a row that will not be scored."""

    def select(self, rows: NDArray[np.bool_]) -> "Labels":
        return Labels(self.names, self.codes[rows])


def label_rows(rows: Iterable[Row], column: str, corpus_name: str) -> Labels:
    """By that column; `length`, unless a column has that name, is the target's band of length."""
    places = {band: place for place, band in enumerate(BANDS)}
    codes = array("i")
    columns: dict[str, None] = {}
    for row in rows:
        fields = flatten(row.fields)
        columns |= dict.fromkeys(fields)
        label = None if row.skipped else _label(fields, column, row.target)
        codes.append(-1 if label is None else places.setdefault(label, len(places)))
        if len(places) > MAX_LABELS + len(BANDS):
            raise TextmiError(
                f"{option('by', column)} has over {MAX_LABELS:,} values. Choose a coarser column."
            )
    if column != LENGTH and not find_column(column, [*columns]):
        raise TextmiError(
            f"{corpus_name} has no column {column!r} for {option('by')}. "
            f"Choose from {', '.join([*columns, LENGTH])}."
        )
    return Labels(list(places), np.asarray(codes))


def _label(fields: Mapping[str, Any], column: str, target: str) -> str:
    if name := find_column(column, list(fields)):
        return "" if fields[name] is None else str(fields[name]).strip()
    return BANDS[bisect_left(BAND_TOPS_WORDS, len(target.split()))] if column == LENGTH else ""


def estimates_by(
    labels: Labels, scores: ScoredRows, info: ScorerInfo, mismatched_bits: NDArray[np.float64]
) -> dict[str, Estimate]:
    estimates = {}
    for code in np.unique(labels.codes[scores.is_counted]):
        rows = labels.codes == code
        if (rows & scores.is_counted).sum() == 1:  # or its leaked pairs would come back
            rows &= scores.is_counted
        estimates[labels.names[code]] = summarise(scores.select(rows), info, mismatched_bits)
    return estimates
