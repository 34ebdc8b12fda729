"""One HTML page that shows an estimate and where its bits are. It needs no network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmi.display import interval, list_counts
from textmi.estimate.result import Estimate, Figures
from textmi.estimate.sanity import Sanity
from textmi.estimate.scores import ScoredRows
from textmi.estimate.words import Word
from textmi.report import BLUE, ORANGE, write_page
from textmi.report.methods import methods
from textmi.runs.folder import Manifest

SHOWN_WORDS = 120
SHOWN_WORD_CHARACTERS = 80
SHOWN_SOURCE_CHARACTERS = 800
FULL_SHADE_BITS = 12.0


class ShownPair(NamedTuple):
    line: int
    source: str
    given: str | None
    words: list[Word]
    """The last, "", is the end of the sequence."""
    pmi_bits: float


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
    highest: list[ShownPair]
    lowest: list[ShownPair]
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
        list_counts=list_counts,
        shade=_shade,
        shown_words=SHOWN_WORDS,
        word_characters=SHOWN_WORD_CHARACTERS,
        source_characters=SHOWN_SOURCE_CHARACTERS,
        full_shade_bits=FULL_SHADE_BITS,
        distribution=charts.distribution(scores.counted.pmi_bits, contents.mismatched_bits),
        by_length=charts.by_length(scores),
        by_position=charts.by_position(scores),
        training_curves=len(contents.history) > 1
        and charts.training_curves(contents.history, estimates["real"].entropy_names),
    )


def _sides(columns: Sequence[str]) -> tuple[str, str]:
    """What to call the source and the target."""
    *sources, target = columns or ["source", "target"]
    names = [f"column {name}" if name.isdecimal() else name for name in (*sources, target)]
    quoted = [f"the {n}" if n in ("source", "target") else f"“{n}”" for n in names]
    return " with ".join(quoted[:-1]) or "the source", quoted[-1]


def _shade(bits: float) -> str:
    strength = min(1.0, abs(bits) / FULL_SHADE_BITS)
    return f"{BLUE if bits > 0 else ORANGE}{round(140 * strength):02x}"
