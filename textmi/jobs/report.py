"""What a report shows. Its size does not grow with the corpus."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from textmi.data.corpus import Corpus, marking
from textmi.display import Block, Shown
from textmi.errors import Notice, TextmiError, option
from textmi.estimate.breakdown import Labels, estimates_by, label_rows
from textmi.estimate.result import Estimate, breakdown
from textmi.estimate.scores import ScoredRows
from textmi.estimate.words import word_bits
from textmi.io.opening import open_reader
from textmi.jobs.held_out import label_test_split
from textmi.jobs.inputs import as_run, open_model, read_corpus, reading_for
from textmi.jobs.measuring import Measurement, measure, measure_test_split
from textmi.jobs.options import ModelFlags, ReportOptions
from textmi.jobs.stages import MISMATCHING, READING, scoring_stage
from textmi.models.family import Model
from textmi.models.scoring import mismatched_sample
from textmi.progress import Stage, begin_stage, plan_stages
from textmi.report.page import Contents, Doubt, write_report
from textmi.report.shading import ShadedPairs, ShownPair, extreme_rows
from textmi.runs.outputs import check_page_output
from textmi.runs.result import read_result
from textmi.runs.stored import StoredRun

SHOWN_PAIRS = 6
SHOWN_DOUBTS = 20
_DRAWING = "drawing the page"


@dataclass(frozen=True, repr=False)
class Report(Shown):
    estimate: Estimate
    path: Path
    by: dict[str, Estimate] | None = None

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return self.estimate.warnings

    def to_dict(self) -> dict[str, Any]:
        result = self.estimate.to_dict() | {"report": str(self.path)}
        if self.by:
            result["by"] = {label: part.to_dict() for label, part in self.by.items()}
        return result

    def _blocks(self) -> list[Block]:
        parts = [breakdown("Bits a pair", self.by)] if self.by else []
        return [self.estimate.lines([("Report", str(self.path))]), *parts]


def report(model: Model, options: ReportOptions) -> Report:
    begin_stage(READING)
    corpus, out = read_corpus(options.pairs, model, options), Path(options.out)
    beside = [open_model(other, ModelFlags()) for other in options.beside or ()]
    files = [path for one in (model, *beside) for path in one.files]
    check_page_output(out, [*corpus.paths, *files], options.overwrite)
    contents = _gather(model, corpus, beside, options)
    write_report(out, contents)
    return Report(contents.estimates["real"], out, dict(contents.by) or None)


def _is_test_split(options: ReportOptions) -> bool:
    return options.pairs is None and options.split in (None, "test")


def _labels(model: Model, corpus: Corpus, options: ReportOptions) -> Labels | None:
    if options.by is None:
        return None
    if _is_test_split(options):
        return label_test_split(as_run(model), corpus, str(options.by))
    if options.pairs is None:
        raise TextmiError(f"{option('by')} is for the test split, or for {option('pairs')}.")
    reader = open_reader(options.pairs, reading_for(model, options), options.split)
    return label_rows(reader, str(options.by), reader.name)


def _gather(
    model: Model, corpus: Corpus, beside: Sequence[Model], options: ReportOptions
) -> Contents:
    run = model if isinstance(model, StoredRun) else None
    labels, is_test_split = _labels(model, corpus, options), _is_test_split(options)
    of_others = [scoring_stage(f"scoring with {other.name}", len(corpus)) for other in beside]
    plan_stages(
        scoring_stage("scoring", len(corpus)),
        scoring_stage(MISMATCHING, int(mismatched_sample(corpus).sum())),
        *of_others,
        Stage(_DRAWING),
    )
    checked = halfway = None
    if run and is_test_split:
        measured, checked = measure_test_split(run, corpus), run.sanity
        result = read_result(run.folder)
        title, text_names = run.manifest.title or corpus.name, run.manifest.text_names
        real = _with_warnings(measured.estimate, (checked or result).warnings)
        halfway = result.halfway
    else:
        measured = measure(model, corpus, by_word=True)
        title, text_names, real = corpus.title, list(corpus.text_names), measured.estimate
    begin_stage(MISMATCHING)
    mismatched_rows, mismatched = measured.mismatched(mismatched_sample(measured.corpus))
    mismatched_bits, info = mismatched_rows.without_skips.pmi_bits, measured.scorer.info
    estimates = {"real": real, "mismatched": mismatched}
    if checked and checked.shuffled:
        estimates["shuffled"] = checked.shuffled
    others = []
    for stage, other in zip(of_others, beside, strict=True):
        begin_stage(stage.name)
        others.append((other.name, measure(other, corpus).estimate))
    begin_stage(_DRAWING)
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
        mismatched_bits=mismatched_bits,
        by_name=options.by,
        by=estimates_by(labels, measured.rows, info, mismatched_bits) if labels else {},
        extremes=extreme_pairs(measured),
        doubts=likely_mislabelled(measured.corpus, measured.rows) if info.labels else [],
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


def extreme_pairs(measured: Measurement) -> ShadedPairs:
    """Gives those whose source explains most, and least, with no pair twice."""
    scores = measured.rows
    rows = np.flatnonzero(scores.is_counted)
    rows = rows[np.unique(scores.profile.pair_hashes[rows], return_index=True)[1]]
    highest, lowest = (rows[at] for at in extreme_rows(scores.explained_share[rows], SHOWN_PAIRS))
    is_shown = marking(np.r_[highest, lowest], len(scores))
    chosen = measured.corpus.subset(is_shown)
    details = zip(
        chosen.column("line"), chosen.examples(), measured.token_bits(is_shown), strict=True
    )
    by_row = {
        row: ShownPair(f"line {line}", pair.source, pair.given, word_bits(pair.target, bits))
        for row, (line, pair, bits) in zip(np.flatnonzero(is_shown), details, strict=True)
        if bits
    }
    sections = {"Highest": highest, "Lowest": lowest}
    return ShadedPairs({name: [by_row[row] for row in rows] for name, rows in sections.items()})
