"""What a report shows. Its size does not grow with the corpus."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from textmi.data.corpus import Corpus, marking
from textmi.display import Block, Shown
from textmi.errors import Notice
from textmi.estimate.result import Estimate
from textmi.estimate.scores import ScoredRows
from textmi.estimate.words import word_bits
from textmi.jobs.inputs import open_model, read_corpus
from textmi.jobs.measuring import Measurement, measure, measure_test_split
from textmi.jobs.options import ModelFlags, ReportOptions
from textmi.models.family import Model
from textmi.models.scoring import mismatched_sample
from textmi.report.page import Contents, Doubt, ShownPair, write_report
from textmi.runs.outputs import check_page_output
from textmi.runs.result import read_result
from textmi.runs.stored import StoredRun

SHOWN_PAIRS = 6
SHOWN_DOUBTS = 20


@dataclass(frozen=True, repr=False)
class Report(Shown):
    estimate: Estimate
    path: Path

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return self.estimate.warnings

    def to_dict(self) -> dict[str, Any]:
        return self.estimate.to_dict() | {"report": str(self.path)}

    def _blocks(self) -> list[Block]:
        return [self.estimate.lines([("Report", str(self.path))])]


def report(model: Model, options: ReportOptions) -> Report:
    given, out = read_corpus(options.pairs, model, options), Path(options.out)
    beside = [open_model(other, ModelFlags()) for other in options.beside or ()]
    files = [path for one in (model, *beside) for path in one.files]
    check_page_output(out, [*given.paths, *files], options.overwrite)
    is_test_split = options.pairs is None and options.split in (None, "test")
    contents = _gather(model, given, beside, is_test_split)
    write_report(out, contents)
    return Report(contents.estimates["real"], out)


def _gather(model: Model, corpus: Corpus, beside: Sequence[Model], is_test_split: bool) -> Contents:
    run = model if isinstance(model, StoredRun) else None
    checked = halfway = None
    if run and is_test_split:
        measured, checked = measure_test_split(run, corpus), run.sanity
        result = read_result(run.folder)
        title, text_names = run.manifest.title or corpus.name, run.manifest.text_names
        real = _with_warnings(measured.estimate, (checked or result).warnings)
        halfway = result.halfway
    else:
        measured = measure(model, corpus)
        title, text_names, real = corpus.title, list(corpus.text_names), measured.estimate
    mismatched_rows, mismatched = measured.mismatched(mismatched_sample(measured.corpus))
    estimates = {"real": real, "mismatched": mismatched}
    if checked and checked.shuffled:
        estimates["shuffled"] = checked.shuffled
    highest, lowest = extreme_pairs(measured)
    others = [(other.name, measure(other, corpus).estimate) for other in beside]
    has_labels = bool(measured.scorer.info.labels)
    return Contents(
        model_name=model.name,
        corpus_name=title,
        text_names=text_names,
        estimates=estimates,
        checked=checked,
        halfway=halfway,
        beside=sorted([(model.name, real), *others], key=_total_bits) if others else [],
        manifest=run.manifest if run else None,
        is_test_split=is_test_split,
        settings=run.config.model_dump() if run else {},
        history=run.trainings[0].history if run else [],
        scores=measured.rows,
        mismatched_bits=mismatched_rows.without_skips.pmi_bits,
        highest=highest,
        lowest=lowest,
        doubts=likely_mislabelled(measured.corpus, measured.rows) if has_labels else [],
    )


def _with_warnings(estimate: Estimate, stored: Sequence[Notice]) -> Estimate:
    """The stored warnings come first, since only the training saw the other splits."""
    codes = {notice.code for notice in stored}
    further = [notice for notice in estimate.warnings if notice.code not in codes]
    return replace(estimate, warnings=(*stored, *further))


def _total_bits(named: tuple[str, Estimate]) -> float:
    return named[1].h_x_bits + named[1].h_x_given_y_bits


def likely_mislabelled(corpus: Corpus, scores: ScoredRows) -> list[Doubt]:
    """Of the rows that the model would label otherwise, those whose label it believes least."""
    rows = np.flatnonzero(scores.is_scored & (scores["predicted"] != scores["label"]))
    rows = np.sort(rows[np.argsort(-scores["h_x_given_y_bits"][rows])[:SHOWN_DOUBTS]])
    texts = map(corpus.subset(marking(rows, len(corpus))).column, ("line", "source", "target"))
    doubts = map(Doubt, *texts, scores["predicted"][rows], 2 ** -scores["h_x_given_y_bits"][rows])
    return sorted(doubts, key=lambda doubt: doubt.chance)


def extreme_pairs(measured: Measurement) -> tuple[list[ShownPair], list[ShownPair]]:
    """Gives the highest and the lowest, each from the extreme inwards, with no pair twice."""
    scores = measured.rows
    rows = np.flatnonzero(scores.is_counted)
    rows = rows[np.unique(scores.profile.pair_hashes[rows], return_index=True)[1]]
    rows = rows[scores.pmi_bits[rows].argsort()]
    is_shown = marking(np.r_[rows[:SHOWN_PAIRS], rows[-SHOWN_PAIRS:]], len(scores))
    chosen = measured.corpus.subset(is_shown)
    pairs = zip(
        chosen.column("line"), chosen.examples(), measured.token_bits(is_shown), strict=True
    )
    shown = [
        ShownPair(line, pair.source, pair.given, word_bits(pair.target, bits), bits.pmi_bits)
        for line, pair, bits in pairs
        if bits
    ]
    shown.sort(key=lambda pair: pair.pmi_bits)
    half = len(shown) // 2
    return shown[half:][::-1], shown[:half]
