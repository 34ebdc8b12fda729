"""What a report shows. Its size does not grow with the corpus."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from textmi.data.corpus import Corpus, marking, random_rows
from textmi.display import Block, Shown
from textmi.errors import Notice
from textmi.estimate.difference import summarise
from textmi.estimate.result import Estimate
from textmi.estimate.scores import ScoredRows
from textmi.estimate.unrelated import mismatched_scores
from textmi.estimate.words import word_bits
from textmi.jobs.inputs import open_model, read_corpus
from textmi.jobs.options import ModelFlags, ReportOptions
from textmi.jobs.score import measure
from textmi.models.family import Model
from textmi.report.page import Contents, Doubt, ShownPair, write_report
from textmi.runs.outputs import check_page_output
from textmi.runs.stored import StoredRun
from textmi.scorer import Scorer

MISMATCHED_PAIRS = 2000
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
    own_test_split = options.pairs is None and options.split in (None, "test")
    contents = _gather(model, given, beside, own_test_split)
    write_report(out, contents)
    return Report(contents.estimates["real"], out)


def _gather(model: Model, given: Corpus, beside: Sequence[Model], own_test_split: bool) -> Contents:
    run = model if isinstance(model, StoredRun) else None
    scorer, corpus, scores, real = measure(model, given)
    estimates, checked = {}, None
    if run and own_test_split:
        # Only the training saw what was skipped in the other splits.
        checked, manifest = run.sanity, run.manifest
        corpus = replace(corpus, name=manifest.title or corpus.name, text_names=manifest.text_names)
        stored = (*run.estimate.warnings, *(checked.warnings if checked else ()))
        real = replace(real, warnings=tuple(dict.fromkeys(stored + real.warnings)))
        if checked and checked.shuffled:
            estimates["shuffled"] = checked.shuffled
    mismatched = mismatched_scores(scorer, corpus, random_rows(scores.is_counted, MISMATCHED_PAIRS))
    highest, lowest = extreme_pairs(scorer, corpus, scores)
    others = [(other.name, measure(other, given).estimate) for other in beside]
    return Contents(
        model_name=model.name,
        corpus_name=corpus.title,
        text_names=corpus.text_names,
        estimates=estimates | {"real": real, "mismatched": summarise(mismatched, scorer.info)},
        checked=checked,
        beside=sorted([(model.name, real), *others], key=_total_bits) if others else [],
        training=run.manifest.provenance if run else None,
        settings=run.config.model_dump() if run else {},
        history=run.history if run else [],
        scores=scores,
        mismatched_bits=mismatched.without_skips.pmi_bits,
        highest=highest,
        lowest=lowest,
        doubts=likely_mislabelled(corpus, scores) if scorer.info.labels else [],
    )


def _total_bits(named: tuple[str, Estimate]) -> float:
    return named[1].h_x_bits + named[1].h_x_given_y_bits


def likely_mislabelled(corpus: Corpus, scores: ScoredRows) -> list[Doubt]:
    """Of the rows that the model would label otherwise, those whose label it believes least."""
    rows = np.flatnonzero(scores.is_scored & (scores["predicted"] != scores["label"]))
    rows = np.sort(rows[np.argsort(-scores["h_x_given_y_bits"][rows])[:SHOWN_DOUBTS]])
    texts = map(corpus.subset(marking(rows, len(corpus))).column, ("line", "source", "target"))
    doubts = map(Doubt, *texts, scores["predicted"][rows], 2 ** -scores["h_x_given_y_bits"][rows])
    return sorted(doubts, key=lambda doubt: doubt.chance)


def extreme_pairs(
    scorer: Scorer, corpus: Corpus, scores: ScoredRows
) -> tuple[list[ShownPair], list[ShownPair]]:
    """The highest and the lowest, each from the extreme inwards, with no pair twice."""
    rows = np.flatnonzero(scores.is_counted)
    rows = rows[np.unique(scores.profile.pair_hashes[rows], return_index=True)[1]]
    rows = rows[scores.pmi_bits[rows].argsort()]
    chosen = corpus.subset(marking(np.r_[rows[:SHOWN_PAIRS], rows[-SHOWN_PAIRS:]], len(corpus)))
    examples = [*chosen.examples()]
    found = zip(chosen.column("line"), examples, scorer.token_bits(examples), strict=True)
    shown = [
        ShownPair(line, row.source, row.given, word_bits(row.target, bits), bits.pmi_bits)
        for line, row, bits in found
        if bits
    ]
    shown.sort(key=lambda pair: pair.pmi_bits)
    half = len(shown) // 2
    return shown[half:][::-1], shown[:half]
