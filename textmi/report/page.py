"""One HTML page that shows an estimate and where its bits are. It needs no network."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmi.display import interval, list_counts
from textmi.estimate.result import Estimate
from textmi.estimate.sanity import Sanity
from textmi.estimate.scores import ScoredRows
from textmi.estimate.words import Word
from textmi.report import BLUE, ORANGE, write_page
from textmi.runs.folder import Provenance
from textmi.version import __version__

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
    beside: list[tuple[str, Estimate]]
    """Every model by name if there are several, lowest cross-entropies first."""
    training: Provenance | None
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
        methods=methods(estimates["real"], contents.model_name, contents.training),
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


def methods(estimate: Estimate, model_name: str, training: Provenance | None) -> str:
    roles = "q(X|Z) and q(X|Y,Z)" if estimate.given else "q(X) and q(X|Y)"
    sentences = [
        f"We estimated {'I(X;Y|Z)' if estimate.given else 'I(X;Y)'} as the difference between the "
        f"held-out cross-entropies of {roles} (McAllester and Stratos, 2020), with textmi "
        f"{__version__}."
    ]
    if estimate.context:
        sentences.append(f"Y is {estimate.context_phrase}.")
    if estimate.given:
        sentences.append(f"Z is each row's {estimate.given!r}.")
    if training:
        versions = ", ".join(f"{name} {version}" for name, version in training.versions.items())
        path = f", on the {training.path} path" * (training.path not in ("", "plain"))
        processes = f"{training.processes} process{'es' * (training.processes > 1)}"
        threads = f"{training.threads} thread{'s' * (training.threads > 1)}"
        sentences += [
            f"Each role was {training.description or 'a model of the family in its config'}, "
            f"{_data(training)}.",
            f"Training ran on {training.device} in {processes} of {threads}, "
            f"with {versions}{path}.",
        ]
        sentences += [f"The command was: {training.command}."] * bool(training.command)
    else:
        sentences.append(f"The model was {model_name}.")
    sentences.append(
        f"On {estimate.pairs:,} pairs ({estimate.tokens:,} target tokens), the cross-entropies are "
        f"{estimate.h_x_bits:.2f} and {estimate.h_x_given_y_bits:.2f} bits a pair, and their "
        f"difference is {estimate.mi_bits:.2f} (95% interval {interval(estimate.ci95_bits)}, by "
        f"the jackknife over {estimate.groups:,} independent pairs or groups)."
    )
    if seeds := re.search(r"\|seeds:(\d+)", estimate.signature):
        sentences.append(
            f"Each pair's bits are the mean of {seeds[1]} seeds, and the interval adds the "
            "variance of that mean by Welch's rule."
        )
    if whole := estimate.with_leaked:
        sentences.append(
            f"That leaves out {estimate.seen_pairs:,} pairs that leak from training; with them "
            f"it is {whole.mi_bits:.2f}."
        )
    return " ".join(sentences)


def _data(training: Provenance) -> str:
    pairs = training.pairs
    extra = f" and {pairs['extra']:,} unpaired targets" if "extra" in pairs else ""
    if not {"train", "valid"} <= pairs.keys():
        return f"trained for each fold on the other folds{extra}"
    return (
        f"trained on {pairs['train']:,} pairs{extra}, and chosen by its own loss on "
        f"{pairs['valid']:,} validation pairs"
    )
