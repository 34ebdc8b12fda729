"""What a filter did, and what it can honestly say of the cost."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy
from numpy.typing import NDArray

from textmi.display import Shown
from textmi.errors import Notice
from textmi.estimate.result import Estimate
from textmi.filtering.decision import REASONS, Decision, Rating
from textmi.filtering.rating import Rater
from textmi.filtering.threshold import Threshold
from textmi.frames import data_frame

if TYPE_CHECKING:
    import pandas

# These advise on reporting an estimate, or tell of the very noise that is being removed.
_BESIDE_THE_POINT = {"many_unrelated", "negative_estimate", "still_improving"}
MAX_DOUBT = 0.04
"""The share of rows that the fit itself expects to get wrong, above which it gives no counts."""
_CANNOT_TELL = Notice(
    "no_threshold",
    "The given pairs score hardly above mismatched ones, so no threshold can be chosen. Check the "
    "alignment, train on more pairs, or pass --model.",
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Filtered(Shown):
    rows: int
    kept: int
    removed: dict[str, int]
    unscored: int
    """Rows that were too long for the model, or that it took as examples."""
    ranked_by: str
    threshold: float | None
    """On that ranking."""
    threshold_bits: float | None
    """Of PMI. Where the score decides, this is where a filter by PMI alone would cut."""
    languages: list[str] | None
    """Of the sources and the targets, where the corpus was taken for a translation."""
    unrelated_share: float
    expected_good_removed: float | None
    expected_unrelated_kept: float | None
    """None, as the last is, where the filter is too weak to back a count."""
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
        """The columns of the file of scores, on the input's own index."""
        decision = self._decision
        reasons = [REASONS[code] or None for code in decision.reasons.tolist()]
        columns = {"score": decision.scores, "pmi_bits": decision.pmi_bits, "kept": self.keep}
        return data_frame(columns | {"reason": reasons}, self._index)


def summarise_filter(
    decision: Decision,
    rating: Rating,
    rater: Rater,
    threshold: Threshold | None,
    estimate: Estimate,
    notices: Iterable[Notice],
) -> Filtered:
    """`threshold` is None for a ranking that asks which pairs are best, not which are noise."""
    judge, warnings = rater.judge, list(notices)
    judged = ~np.isnan(decision.scores)
    good = _chance_good(decision.scores[judged], rater, threshold)
    if good is not None and np.minimum(good, 1 - good).mean() > MAX_DOUBT:
        good = None
    if threshold:
        share = judge.unrelated_share if judge else threshold.unrelated_share
        estimate = replace(estimate, unrelated_share=share, unrelated_share_is_ceiling=good is None)
        if good is None:
            warnings.append(_CANNOT_TELL if threshold.is_blind and not judge else _weak(rater))
    warnings += [warning for warning in estimate.warnings if warning.code not in _BESIDE_THE_POINT]
    warnings += _about_rows(decision, rating)
    kept, languages = decision.kept[judged], judge and judge.gauge.languages
    by_pmi = rater.ranking == "pmi_bits" and decision.threshold is not None
    return Filtered(
        rows=len(decision.kept),
        kept=int(decision.kept.sum()),
        removed=decision.counts(),
        unscored=int(rating.unscored.sum()),
        ranked_by=rater.ranking,
        threshold=decision.threshold,
        threshold_bits=decision.threshold if by_pmi else threshold.bits if threshold else None,
        languages=list(languages) if languages else None,
        unrelated_share=estimate.unrelated_share,
        expected_good_removed=None if good is None else float(good[~kept].sum()),
        expected_unrelated_kept=None if good is None else float((1 - good[kept]).sum()),
        copies=int(rating.copies.sum()),
        warnings=tuple(warnings),
        estimate=estimate,
        _decision=decision,
    )


def _chance_good(
    scores: NDArray[np.float64], rater: Rater, threshold: Threshold | None
) -> NDArray[np.float64] | None:
    """None where the fit is known to miss much of the noise."""
    if rater.judge:
        return None if rater.judge.near_miss_share else scipy.special.expit(scores * np.log(2))
    return threshold.chance_related(scores) if threshold and threshold.is_sharp else None


def _weak(rater: Rater) -> Notice:
    if not rater.judge:
        remedy = "The filter's own score, which needs 200 pairs, sees more than PMI does"
    elif rater.judge.gauge.has_encoder:
        remedy = "Give more pairs, or pass --model with a run that was trained on more"
    else:
        remedy = "Add --encoder hf:NAME, give more pairs, or pass --model"
    return Notice(
        "weak_filter",
        "Good and bad pairs score too much alike here. Expect bad pairs among the kept ones and "
        f"good pairs among the removed; how many cannot be said. {remedy}. --report shows the "
        "rows near the threshold, and --keep-share moves it.",
    )


def _about_rows(decision: Decision, rating: Rating) -> list[Notice]:
    notices = []
    if kept_copies := int((rating.copies & decision.kept).sum()):
        message = (
            f"{kept_copies:,} kept targets repeat their source. In a translation corpus they are "
            "noise, however high their PMI: --drop-copies removes them."
        )
        notices.append(Notice("copies_kept", message))
    if unscored := int(rating.unscored.sum()):
        kept = decision.kept[rating.unscored].any()
        message = (
            f"{unscored:,} rows have no score, since they were too long for the model or served "
            f"as its examples. They were {'kept unchecked' if kept else 'left out'}. To score "
            "them, use a model with a higher max_tokens, or --examples 0."
        )
        notices.append(Notice("unscored_rows", message))
    return notices
