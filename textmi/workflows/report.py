"""What a report shows. Its size does not grow with the corpus."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmi.data.corpus import random_rows, subset
from textmi.display import Shown
from textmi.errors import Notice
from textmi.estimate.difference import summarise
from textmi.estimate.result import Estimate
from textmi.estimate.sanity import Sanity
from textmi.estimate.scores import PairScores, row_bits
from textmi.estimate.unrelated import mismatched_scores
from textmi.estimate.words import Word, word_bits
from textmi.io.rows import Reader
from textmi.models.family import Model
from textmi.runs.manifest import Provenance
from textmi.runs.outputs import check_output
from textmi.runs.stored import StoredRun
from textmi.scorer import Scorer
from textmi.workflows.score import scored

MISMATCHED_PAIRS = 5000
SHOWN_PAIRS = 6
SHOWN_DOUBTS = 20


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
    estimates: Mapping[str, Estimate]
    """`real` and `mismatched`; and `shuffled` where the run has one."""
    checked: Sanity | None
    beside: list[tuple[str, Estimate]]
    """Every model by name if there are several, lowest cross-entropies first."""
    training: Provenance | None
    settings: dict[str, Any]
    history: list[dict[str, float]]
    scores: PairScores
    mismatched_bits: NDArray[np.float64]
    highest: list[ShownPair]
    lowest: list[ShownPair]
    doubts: list[Doubt]


@dataclass(frozen=True, repr=False)
class Report(Shown):
    estimate: Estimate
    path: Path

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return self.estimate.warnings

    def to_dict(self) -> dict[str, Any]:
        return self.estimate.to_dict() | {"report": str(self.path)}


def gather_report(
    model: Model, given: Reader, out: Path, beside: Sequence[Model], *, own_test_split: bool
) -> Contents:
    check_output(out, [*given.paths, *(path for one in (model, *beside) for path in one.files)])
    run = model if isinstance(model, StoredRun) else None
    scorer, corpus, scores, real = scored(model, given)
    estimates, checked = {}, None
    if run and own_test_split:
        # Only the training saw what was skipped in the other splits.
        checked = run.sanity
        stored = (*run.estimate.warnings, *(checked.warnings if checked else ()))
        real = replace(real, warnings=tuple(dict.fromkeys(stored + real.warnings)))
        if checked and checked.shuffled:
            estimates["shuffled"] = checked.shuffled
    mismatched = mismatched_scores(scorer, corpus, random_rows(scores.scored, MISMATCHED_PAIRS))
    highest, lowest = extreme_pairs(scorer, corpus, scores)
    others = [(other.name, scored(other, given).estimate) for other in beside]
    return Contents(
        model_name=model.name,
        corpus_name=_without_folders(corpus),
        estimates=estimates | {"real": real, "mismatched": summarise(mismatched, scorer.info)},
        checked=checked,
        beside=sorted([(model.name, real), *others], key=_total_bits) if others else [],
        training=run.manifest.provenance if run else None,
        settings=run.config.model_dump() if run else {},
        history=run.history if run else [],
        scores=scores,
        mismatched_bits=mismatched.without_skips().pmi_bits,
        highest=highest,
        lowest=lowest,
        doubts=likely_mislabelled(corpus, scores) if scores.labels else [],
    )


def _total_bits(named: tuple[str, Estimate]) -> float:
    return named[1].h_x_bits + named[1].h_x_given_y_bits


def _without_folders(corpus: Reader) -> str:
    """The page is made to be sent on."""
    name = corpus.name
    for path in corpus.paths:
        name = name.replace(str(path), path.name)
    return name


def likely_mislabelled(corpus: Reader, scores: PairScores) -> list[Doubt]:
    """Of the rows that the model would label otherwise, those whose label it believes least."""
    records = scores.records
    rows = np.flatnonzero(scores.scored & (records["predicted"] != records["label"]))
    chosen = np.zeros(len(records), bool)
    chosen[rows[np.argsort(-records["h_x_given_y_bits"][rows])[:SHOWN_DOUBTS]]] = True
    doubts = (
        Doubt(
            row.line,
            row.source,
            row.target,
            scores.labels[record["predicted"]],
            2 ** -float(record["h_x_given_y_bits"]),
        )
        for row, record in zip(subset(corpus, chosen), records[chosen], strict=True)
    )
    return sorted(doubts, key=lambda doubt: doubt.chance)


def extreme_pairs(
    scorer: Scorer, corpus: Reader, scores: PairScores
) -> tuple[list[ShownPair], list[ShownPair]]:
    """The highest and the lowest, each from the extreme inwards, with no pair twice."""
    rows = np.flatnonzero(scores.scored)
    rows = rows[np.unique(scores.survey.pair_hashes[rows], return_index=True)[1]]
    rows = rows[scores.pmi_bits[rows].argsort()]
    chosen = np.zeros(len(scores.scored), bool)
    chosen[rows[:SHOWN_PAIRS]] = chosen[rows[-SHOWN_PAIRS:]] = True
    texts = list(subset(corpus, chosen))
    shown = [
        ShownPair(row.line, row.source, row.given, word_bits(row.target, bits), bits.pmi_bits)
        for row, bits in zip(texts, row_bits(scorer, texts), strict=True)
        if bits
    ]
    shown.sort(key=lambda pair: pair.pmi_bits)
    half = len(shown) // 2
    return shown[half:][::-1], shown[:half]
