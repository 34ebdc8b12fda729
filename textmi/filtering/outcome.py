"""What a filter did, and what it expects that to have cost."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from textmi.display import Shown
from textmi.estimate.result import Estimate
from textmi.filtering.decision import REASONS, Decision
from textmi.filtering.threshold import Threshold
from textmi.frames import data_frame
from textmi.notice import Notice

if TYPE_CHECKING:
    import pandas

# These advise on reporting an estimate, or tell of the very noise that is being removed.
_BESIDE_THE_POINT = {"many_unrelated", "negative_estimate", "still_improving"}


@dataclass(frozen=True, kw_only=True, repr=False)
class Filtered(Shown):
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
    _decision: Decision
    _index: Any = None

    @property
    def keep(self) -> NDArray[np.bool_]:
        """One for each input row."""
        return self._decision.kept

    def to_dict(self) -> dict[str, Any]:
        plain = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        warnings = [asdict(warning) for warning in self.warnings]
        return plain | {"warnings": warnings, "estimate": self.estimate.to_dict()}

    def to_pandas(self) -> "pandas.DataFrame":
        """`pmi_bits`, `kept` and `reason`, on the input's own index."""
        reasons = [REASONS[code] or None for code in self._decision.reasons.tolist()]
        columns = {"pmi_bits": self._decision.pmi_bits, "kept": self.keep, "reason": reasons}
        return data_frame(columns, self._index)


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
        _decision=decision,
    )
