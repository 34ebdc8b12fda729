"""Which rows stay, and why the others go."""

import math
from dataclasses import dataclass

import numpy as np
import regex
from numpy.typing import NDArray

from textmi.corpus.rows import SKIP_REASONS, Corpus
from textmi.corpus.survey import skip_code
from textmi.estimate.scores import PairScores

REASONS = ("", *SKIP_REASONS, "low_pmi", "copy")
"""By code. 0 is a kept row."""
# Nothing is known against these, so they stay.
_KEPT_UNSCORED = [skip_code("too_long"), skip_code("example")]
# Vowel signs and tone marks are letters of their scripts; a variation selector is not.
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}\p{N}]|\p{Default_Ignorable_Code_Point}")


@dataclass(frozen=True)
class Decision:
    pmi_bits: NDArray[np.float64]
    reasons: NDArray[np.uint8]
    threshold_bits: float

    @property
    def kept(self) -> NDArray[np.bool_]:
        return self.reasons == 0

    def removed_for(self, reason: str) -> NDArray[np.bool_]:
        return self.reasons == REASONS.index(reason)

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.reasons, minlength=len(REASONS)).tolist()
        return {reason: n for reason, n in zip(REASONS, counts, strict=True) if reason and n}


def find_copies(corpus: Corpus) -> NDArray[np.bool_]:
    """Rows whose target repeats the source, whatever the case, spacing and punctuation."""

    def bare(text: str) -> str:
        return _NOT_LETTERS.sub("", text.casefold()) or text

    copies = (not row.skipped and bare(row.source) == bare(row.target) for row in corpus)
    return np.fromiter(copies, bool)


def decide(
    scores: PairScores,
    dropped_copies: NDArray[np.bool_],
    min_bits: float,
    keep_share: float | None = None,
) -> Decision:
    """`keep_share`, of the scored rows that are not dropped copies, overrides `min_bits`."""
    pmi_bits, reasons = scores.pmi_bits, scores.records["skip_code"].copy()
    reasons[np.isin(reasons, _KEPT_UNSCORED)] = 0
    reasons[dropped_copies] = REASONS.index("copy")
    judged = np.flatnonzero(scores.scored & ~dropped_copies)
    if keep_share is None or not len(judged):
        low = judged[pmi_bits[judged] < min_bits]
    else:
        ranked = judged[np.argsort(-pmi_bits[judged], kind="stable")]
        count = math.floor(keep_share * len(judged) + 0.5)
        low, min_bits = ranked[count:], float(pmi_bits[ranked[max(0, count - 1)]])
    reasons[low] = REASONS.index("low_pmi")
    return Decision(pmi_bits, reasons, min_bits)
