"""Giving each row the number that it is kept or removed by."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from textmi.data.profile import Profile
from textmi.estimate.scores import PairScores, row_bits, to_records
from textmi.filtering.decision import PMI, REASONS, SCORE, Rating, find_copies
from textmi.filtering.judge import Judge
from textmi.io.rows import Row
from textmi.scorer import Scorer

_NO_SURVEY = Profile(np.empty(0, "u8"), np.empty(0, "u8"), np.empty(0, "u4"), np.empty(0, "u1"))


@dataclass(frozen=True)
class Rater:
    scorer: Scorer
    ranking: str
    judge: Judge | None = None
    """There is one if, and only if, the ranking is by score."""

    def rate(self, rows: Sequence[Row]) -> tuple[Rating, NDArray[np.void]]:
        """Also the rows' records, as `PairScores` holds them."""
        all_bits = row_bits(self.scorer, rows)
        found = PairScores(to_records(rows, all_bits), _NO_SURVEY)
        reason = "low_pmi" if self.ranking == PMI else "low_rank"
        faults = np.full(len(rows), REASONS.index(reason), np.uint8)
        scores = getattr(found, PMI if self.ranking == SCORE else self.ranking)
        if self.judge and (scored := np.flatnonzero(found.scored).tolist()):
            pairs = [(rows[row].source, rows[row].target) for row in scored]
            scores[scored], reasons = self.judge.judge(pairs, [*filter(None, all_bits)])
            faults[scored] = [*map(REASONS.index, reasons)]
        codes = found.records["skip_code"].copy()
        return Rating(found.pmi_bits, scores, faults, codes, find_copies(rows)), found.records


def joined(ratings: Iterable[Rating]) -> Rating:
    return Rating(*map(np.concatenate, zip(*ratings, strict=True)))
