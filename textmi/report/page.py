"""One HTML page that shows an estimate and where its bits are. It needs no network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmi.display import interval
from textmi.estimate.phrases import describe_skips
from textmi.estimate.result import Estimate, Figures
from textmi.estimate.sanity import Sanity
from textmi.estimate.scores import ScoredRows
from textmi.report import write_page
from textmi.report.methods import methods
from textmi.report.shading import SHOWN_SOURCE_CHARACTERS, SHOWN_WORD_CHARACTERS, ShadedPairs
from textmi.runs.folder import Manifest

SHOWN_PARTS = 50


class Doubt(NamedTuple):
    line: int
    source: str
    label: str
    predicted: str
    chance: float
    """Of the row's own label, under q(X|Y)."""


@dataclass(frozen=True, kw_only=True)
class Contents:
    model_name: str
    corpus_name: str
    text_names: Sequence[str]
    estimates: Mapping[str, Estimate]
    """`real` and `mismatched`; and `shuffled` where the run has one."""
    checked: Sanity | None
    halfway: Figures | None
    beside: list[tuple[str, Estimate]]
    """Every model by name if there are several, lowest cross-entropies first."""
    manifest: Manifest | None
    is_test_split: bool
    """Whether the pairs are those that the run itself held out."""
    settings: dict[str, Any]
    history: list[dict[str, float]]
    scores: ScoredRows
    mismatched_bits: NDArray[np.float64]
    by_name: str | None
    by: Mapping[str, Estimate]
    """An estimate for each value of that column."""
    extremes: ShadedPairs
    doubts: list[Doubt]


def write_report(path: Path, contents: Contents) -> None:
    from textmi.report import charts  # matplotlib is slow to import

    estimates, scores = contents.estimates, contents.scores
    write_page(
        path,
        "page.html",
        contents=contents,
        real=estimates["real"],
        sanity=contents.checked,
        sides=_sides(contents.text_names),
        names=estimates["real"].entropy_names,
        methods=methods(estimates, contents.model_name, contents.manifest, contents.is_test_split),
        learning_curve=contents.checked
        and contents.checked.curve
        and charts.learning_curve(contents.checked.curve),
        interval=interval,
        describe_skips=describe_skips,
        shaded=contents.extremes._repr_html_(),
        by=_largest(contents.by),
        word_characters=SHOWN_WORD_CHARACTERS,
        source_characters=SHOWN_SOURCE_CHARACTERS,
        distribution=charts.distribution(scores.counted.pmi_bits, contents.mismatched_bits),
        by_length=charts.by_length(scores),
        by_position=charts.by_position(scores),
        training_curves=len(contents.history) > 1
        and charts.training_curves(contents.history, estimates["real"].entropy_names),
    )


def _largest(parts: Mapping[str, Estimate]) -> dict[str, Estimate]:
    """Keeps their order."""
    kept = set(sorted(parts, key=lambda label: -parts[label].pairs)[:SHOWN_PARTS])
    return {label: part for label, part in parts.items() if label in kept}


def _sides(columns: Sequence[str]) -> tuple[str, str]:
    """What to call the source and the target."""
    *sources, target = columns or ["source", "target"]
    names = [f"column {name}" if name.isdecimal() else name for name in (*sources, target)]
    quoted = [f"the {n}" if n in ("source", "target") else f"“{n}”" for n in names]
    return " with ".join(quoted[:-1]) or "the source", quoted[-1]
