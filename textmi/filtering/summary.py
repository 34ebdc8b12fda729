"""What a filter did, and what it expects that to have cost."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from textmi.estimate.result import Estimate
from textmi.filtering.decision import Decision
from textmi.filtering.threshold import Threshold
from textmi.notice import Notice

# These advise on reporting an estimate, or tell of the very noise that is being removed.
_BESIDE_THE_POINT = {"many_unrelated", "negative_estimate", "still_improving"}


@dataclass(frozen=True, kw_only=True)
class Filtered:
    rows: int
    kept: int
    removed: dict[str, int]
    threshold_bits: float
    unrelated_share: float
    expected_good_removed: float
    expected_unrelated_kept: float
    copies: int
    warnings: tuple[Notice, ...]
    estimate: Estimate
    """Of the whole corpus, before filtering."""

    def to_dict(self) -> dict[str, Any]:
        return TypeAdapter(Filtered).dump_python(self, mode="json")


def summarise_filter(
    decision: Decision,
    threshold: Threshold,
    copies: NDArray[np.bool_],
    estimate: Estimate,
    notices: Iterable[Notice],
) -> Filtered:
    warnings = [*notices, *threshold.notices]
    warnings += [warning for warning in estimate.warnings if warning.code not in _BESIDE_THE_POINT]
    if kept_copies := int((copies & decision.kept).sum()):
        message = (
            f"{kept_copies:,} kept targets repeat their source. In a translation corpus they are "
            "noise, however high their PMI: --drop-copies removes them."
        )
        warnings.append(Notice("copies_kept", message))
    removed_bits = decision.pmi_bits[decision.removed_for("low_pmi")]
    kept_bits = decision.pmi_bits[decision.kept & ~np.isnan(decision.pmi_bits)]
    return Filtered(
        rows=len(decision.kept),
        kept=int(decision.kept.sum()),
        removed=decision.counts(),
        threshold_bits=decision.threshold_bits,
        unrelated_share=threshold.unrelated_share,
        expected_good_removed=float(threshold.chance_related(removed_bits).sum()),
        expected_unrelated_kept=float((1 - threshold.chance_related(kept_bits)).sum()),
        copies=int(copies.sum()),
        warnings=tuple(warnings),
        estimate=estimate,
    )
