"""Summing up what a filter did, and what it can honestly say of the cost."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.display import Block, Grid, Lines, Shown
from textmi.errors import Notice
from textmi.estimate.columns import ColumnsRead, column_lines
from textmi.estimate.result import Estimate
from textmi.estimate.scores import explained_share
from textmi.estimate.unrelated import chance_related
from textmi.filter.fitted import MEANINGS, PMI, REASONS, SCORE, UNSCORED, Filter
from textmi.io.frames import FrameLabels, data_frame

if TYPE_CHECKING:
    import pandas

MAX_DOUBT = 0.04
"""Where PMI decides: the share of rows that it expects to get wrong, above which it is weak."""
MAX_MISMATCHED_KEPT = 0.25
"""Where the score decides: the share of mismatched pairs that it keeps, above which it is weak."""
_CANNOT_TELL = Notice(
    "no_threshold",
    "The given pairs score hardly above mismatched ones, so no threshold can be chosen. Check the "
    "alignment, train on more pairs, or pass --model.",
)
_REVIEW = "--report shows the rows near the threshold, and --keep-share moves it."
_WEAK_PMI = Notice(
    "weak_filter",
    "Good and bad pairs score too much alike here. Expect bad pairs among the kept ones and good "
    "pairs among the removed; how many cannot be said. The filter's own score, which needs 200 "
    f"pairs, sees more than PMI does. {_REVIEW}",
)
_UNRELATED = [REASONS.index("low_pmi"), REASONS.index("near_miss")]
_UNITS = {
    "score": "on the score, which is log2 of the odds that a pair is good",
    "pmi_bits": "bits of PMI",
    "pmi_bits_per_token": "bits of PMI a token",
    "explained_share": "of the target's bits explained",
    "ifd": "of IFD, and under 1",
}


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
    """The same, where that ranking is the PMI."""
    languages: list[str] | None
    """Of the sources and the targets, where the corpus was taken for a translation."""
    unrelated_share: float
    expected_good_removed: float | None
    expected_unrelated_kept: float | None
    """None, as the last is, unless PMI decides and tells the pairs well apart."""
    copies: int
    warnings: tuple[Notice, ...]
    estimate: Estimate
    """Before filtering: of the whole corpus, or of a large one's sample."""
    _verdicts: pa.Table
    _labels: FrameLabels = field(default_factory=FrameLabels)

    @property
    def keep(self) -> NDArray[np.bool_]:
        """One for each input row."""
        return self._verdicts["kept"].to_numpy()

    @property
    def columns(self) -> ColumnsRead | None:
        return self.estimate.columns

    def to_dict(self) -> dict[str, Any]:
        plain = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        warnings = [asdict(warning) for warning in self.warnings]
        estimate = self.estimate.to_dict()
        return plain | {"columns": estimate["columns"], "warnings": warnings, "estimate": estimate}

    def to_pandas(self) -> "pandas.DataFrame":
        """The columns of the file of scores, on the input's own index."""
        return data_frame(self._verdicts, self._labels)

    def _blocks(self) -> list[Block]:
        rows = [
            (f"{reason}: {MEANINGS[reason]}" if reason in MEANINGS else reason, f"{count:,}")
            for reason, count in self.removed.items()
        ]
        return [self.lines(), *([Grid(("Removed for", "Rows"), rows)] if rows else [])]

    def lines(self) -> Lines:
        cut = self.threshold
        lines = [
            ("Kept", f"{self.kept:,} of {self.rows:,} rows"),
            ("Threshold", "none" if cut is None else f"{cut:.2f} {_UNITS[self.ranked_by]}"),
        ]
        if self.ranked_by == SCORE:
            translations = f"translations from {' to '.join(self.languages or ())}"
            other = "no translations, so length, numbers and language do not count"
            lines.append(("Taken for", translations if self.languages else other))
        if not self.estimate.unrelated_share_is_ceiling and self.ranked_by in (SCORE, PMI):
            lines.append(("Unrelated pairs", f"{self.unrelated_share:.1%} of the corpus"))
        if self.expected_good_removed is not None:
            errors = (
                f"up to about {self.expected_good_removed:,.0f} good pairs removed, and "
                f"{self.expected_unrelated_kept:,.0f} bad ones kept"
            )
            lines.append(("Expected errors", errors))
        lines.append(("Copies of the source", f"{self.copies:,}"))
        return [*lines, *column_lines(self.columns), ("Signature", self.estimate.signature)]


def verdicts_of(applied: pa.Table) -> pa.Table:
    """The columns of `--scores`, from those that `Filter.apply` gave."""
    alone, informed = applied["h_x_bits"].to_numpy(), applied["h_x_given_y_bits"].to_numpy()
    pmi_bits = alone - informed
    reasons = applied["reason"].to_numpy()
    explained_shares = explained_share(alone, informed)
    return pa.table(
        {
            "index": np.arange(len(applied)),
            "score": pa.array(applied["score"].to_numpy(), from_pandas=True),
            "pmi_bits": pa.array(pmi_bits, from_pandas=True),
            "kept": reasons == 0,
            "reason": pa.array(REASONS).take(reasons),
            "explained_share": pa.array(explained_shares, from_pandas=True),
        }
    )


def summarise_filter(
    by: Filter, applied: pa.Table, estimate: Estimate, notices: Iterable[Notice]
) -> Filtered:
    scores, reasons, copies, codes = (
        applied[name].to_numpy() for name in ("score", "reason", "copy", "skip_code")
    )
    kept, ranked, unscored = reasons == 0, ~np.isnan(scores), np.isin(codes, UNSCORED)
    good, warnings = None, list(notices)
    if by.ranking == PMI:
        good = _chance_good(scores[ranked], estimate)
        if good is None:
            warnings.append(_CANNOT_TELL if by.threshold is None else _WEAK_PMI)
    elif by.ranking == SCORE and (by.mismatched_kept or 0) > MAX_MISMATCHED_KEPT:
        warnings.append(_weak_score(by))
    elif by.ranking == SCORE:
        is_unrelated = np.isin(applied["fault"].to_numpy(), _UNRELATED) & (scores < 0)
        share = float(is_unrelated.sum() / max(1, ranked.sum()))
        estimate = replace(estimate, unrelated_share=share, unrelated_share_is_ceiling=False)
    warnings += _about_rows(kept, copies, unscored)
    counts = np.bincount(reasons, minlength=len(REASONS)).tolist()
    languages = by.classifier and by.classifier.languages
    return Filtered(
        rows=len(kept),
        kept=int(kept.sum()),
        removed={reason: n for reason, n in zip(REASONS, counts, strict=True) if reason and n},
        unscored=int(unscored.sum()),
        ranked_by=by.ranking,
        threshold=by.threshold,
        threshold_bits=by.threshold if by.ranking == PMI else None,
        languages=list(languages) if languages else None,
        unrelated_share=estimate.unrelated_share,
        expected_good_removed=None if good is None else float(good[~kept[ranked]].sum()),
        expected_unrelated_kept=None if good is None else float((1 - good[kept[ranked]]).sum()),
        copies=int(copies.sum()),
        warnings=tuple(warnings),
        estimate=estimate,
        _verdicts=verdicts_of(applied),
    )


def _chance_good(pmi_bits: NDArray[np.float64], estimate: Estimate) -> NDArray[np.float64] | None:
    """Return None where the fit is unsure."""
    if estimate.unrelated_share_is_ceiling:
        return None
    good = chance_related(pmi_bits, estimate.unrelated_share)
    return good if np.minimum(good, 1 - good).mean() <= MAX_DOUBT else None


def _weak_score(by: Filter) -> Notice:
    remedy = "Give more pairs, or pass --model with a run that was trained on more"
    if by.classifier and by.classifier.languages and not by.classifier.encoder:
        remedy = "Drop --encoder none, give more pairs, or pass --model"
    return Notice(
        "weak_filter",
        f"The filter would keep {by.mismatched_kept:.0%} of this corpus's texts if they were "
        f"paired at random, so it misses much of any misalignment. {remedy}. {_REVIEW}",
    )


def _about_rows(
    kept: NDArray[np.bool_], copies: NDArray[np.bool_], unscored: NDArray[np.bool_]
) -> Iterator[Notice]:
    if kept_copies := int((copies & kept).sum()):
        yield Notice(
            "copies_kept",
            f"{kept_copies:,} kept targets repeat their source. If those are noise here, "
            "--drop-copies removes them.",
        )
    if unscored.any():
        fate = "kept unchecked" if kept[unscored].any() else "left out"
        yield Notice(
            "unscored_rows",
            f"{unscored.sum():,} rows have no score, since they were too long for the model or "
            f"served as its examples. They were {fate}. To score them, use a model with a higher "
            "max_tokens, or --examples 0.",
        )
