"""Which rows stay, and why the others go."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.data.profile import skip_code
from textmi.filtering.signals.surface import is_copy
from textmi.io.rows import SKIP_REASONS, Row

MEANINGS = {
    "low_pmi": "The source says too little about the target",
    "copy": "The target repeats the source",
    "near_miss": "The two are alike, but a part of each has no match in the other",
    "target_incomplete": "The target lacks a part of the source",
    "source_incomplete": "The source lacks a part of the target",
    "numbers_differ": "Their numbers do not agree",
    "source_language": "The source is not in the language of most sources",
    "target_language": "The target is not in the language of most targets",
    "low_rank": "It ranks below the share that was to be kept",
    "ifd_not_below_1": "The source does not make the target any cheaper",
}
REASONS = ("", *SKIP_REASONS, *MEANINGS)
"""By code. 0 is a kept row."""
SCORE, PMI, IFD = "score", "pmi_bits", "ifd"
RANKINGS = (SCORE, PMI, "pmi_bits_per_token", IFD)
# Nothing is known against these.
_UNSCORED = [skip_code("too_long"), skip_code("example")]


class Rating(NamedTuple):
    """One entry a row. The figures are NaN for a row that was not scored."""

    pmi_bits: NDArray[np.float64]
    scores: NDArray[np.float64]
    faults: NDArray[np.uint8]
    """The code of the reason to give, should the row's score be too low."""
    skip_codes: NDArray[np.uint8]
    copies: NDArray[np.bool_]

    @property
    def unscored(self) -> NDArray[np.bool_]:
        return np.isin(self.skip_codes, _UNSCORED)


@dataclass(frozen=True)
class Decision:
    pmi_bits: NDArray[np.float64]
    reasons: NDArray[np.uint8]
    threshold: float | None
    """None where there is none, since no row could be judged."""
    other_scores: NDArray[np.float64] | None = None
    """What it decided by, if not the PMI."""

    @property
    def scores(self) -> NDArray[np.float64]:
        return self.pmi_bits if self.other_scores is None else self.other_scores

    @property
    def kept(self) -> NDArray[np.bool_]:
        return self.reasons == 0

    @property
    def table(self) -> pa.Table:
        reasons = pa.array([reason or None for reason in REASONS]).take(self.reasons)
        scores, bits = (pa.array(own, from_pandas=True) for own in (self.scores, self.pmi_bits))
        index = np.arange(len(reasons))
        return pa.table(
            {
                "index": index,
                "score": scores,
                "pmi_bits": bits,
                "kept": self.kept,
                "reason": reasons,
            }
        )

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.reasons, minlength=len(REASONS)).tolist()
        return {reason: n for reason, n in zip(REASONS, counts, strict=True) if reason and n}


def find_copies(rows: Iterable[Row]) -> NDArray[np.bool_]:
    """Rows whose target repeats the source, whatever the case, spacing and punctuation."""
    return np.fromiter((not row.skipped and is_copy(row.source, row.target) for row in rows), bool)


def keep_from(rating: Rating, threshold: float | None, drop_copies: bool) -> Decision:
    """Rows that could not be scored stay."""
    reasons = np.where(rating.unscored, 0, rating.skip_codes).astype(np.uint8)
    if threshold is not None:
        low = rating.scores < threshold
        reasons[low] = rating.faults[low]
    reasons[rating.copies & drop_copies] = REASONS.index("copy")
    return Decision(rating.pmi_bits, reasons, threshold, rating.scores)


def keep_best(rating: Rating, share: float, drop_copies: bool, ranking: str) -> Decision:
    """`share` is of the scored rows that are not dropped copies. A row with no rank goes."""
    reasons = rating.skip_codes.copy()
    reasons[rating.copies & drop_copies] = REASONS.index("copy")
    count = math.floor(share * np.count_nonzero(reasons == 0) + 0.5)
    if ranking == IFD:
        reasons[(reasons == 0) & ~(rating.scores < 1)] = REASONS.index("ifd_not_below_1")
    ranked = np.flatnonzero(reasons == 0)
    ranked = ranked[np.argsort(-rating.scores[ranked], kind="stable")]
    reasons[ranked[count:]] = rating.faults[ranked[count:]]
    threshold = float(rating.scores[ranked[: max(1, count)][-1]]) if len(ranked) else None
    return Decision(rating.pmi_bits, reasons, threshold, rating.scores)
