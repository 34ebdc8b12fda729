"""Removing the pairs that are noise, or keeping the best."""

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from textmi.data.profile import survey
from textmi.errors import Interrupted, Notice, TextmiError, option
from textmi.estimate.result import Estimate
from textmi.estimate.scores import chunks_to_score, gather
from textmi.filtering.decision import (
    PMI,
    SCORE,
    Decision,
    Rating,
    find_copies,
    keep_best,
    keep_from,
)
from textmi.filtering.judge import MIN_PAIRS, learn_judge
from textmi.filtering.outcome import Filtered, summarise_filter
from textmi.filtering.rating import Rater, joined
from textmi.filtering.signals.encoder import Encoder
from textmi.filtering.threshold import Threshold, choose_threshold
from textmi.io.kept_rows import RowWriter
from textmi.io.rows import Reader
from textmi.io.writing import write_batches
from textmi.models.family import Model
from textmi.progress import is_lead_process
from textmi.runs.outputs import check_output, check_table_output
from textmi.scorer import Scorer
from textmi.training.devices import process_count
from textmi.workflows.crossfit import TRAIN_PAIRS, CrossFitting
from textmi.workflows.score import scored_by

_PMI_ALONE = Notice(
    "pmi_alone",
    f"The filter's score is learned from the corpus, and needs {MIN_PAIRS} distinct pairs that it "
    "can tell from mismatched ones. PMI alone decided, with no check of length, numbers or "
    "language, and no encoder.",
)


@dataclass(frozen=True, kw_only=True)
class Rule:
    ranking: str = SCORE
    drop_copies: bool = False
    keep_share: float | None = None
    min_bits: float | None = None
    encoder: Encoder | None = None
    sample_pairs: int = TRAIN_PAIRS
    """At most this many pairs are learned from."""


@dataclass(frozen=True, kw_only=True)
class Outputs:
    kept: Sequence[Path] = ()
    removed: Sequence[Path] = ()
    add_score: bool = False
    scores: Path | None = None
    report: Path | None = None

    @property
    def paths(self) -> list[Path]:
        return [*self.kept, *self.removed, *filter(None, (self.scores, self.report))]

    def check(self, inputs: Sequence[Path]) -> None:
        for place, path in enumerate(self.paths):
            check = check_table_output if path is self.scores else check_output
            check(path, [*inputs, *self.paths[:place]])


class Assessed(NamedTuple):
    """A corpus's rows as rated, and what it takes to treat further rows alike."""

    rule: Rule
    rater: Rater
    rating: Rating
    threshold: Threshold | None
    estimate: Estimate

    @property
    def lowest_kept(self) -> float | None:
        """Unless a share is to be kept. None where no threshold can be chosen."""
        if self.rule.min_bits is not None:
            return self.rule.min_bits
        if self.rater.judge:
            return self.rater.judge.threshold
        return None if not self.threshold or self.threshold.is_blind else self.threshold.bits

    def decide(self, rating: Rating) -> Decision:
        if self.rule.keep_share is None:
            return keep_from(rating, self.lowest_kept, self.rule.drop_copies)
        return keep_best(rating, self.rule.keep_share, self.rule.drop_copies, self.rater.ranking)

    def summarise(self, decision: Decision, notices: Sequence[Notice] = ()) -> Filtered:
        if self.rule.ranking == SCORE and not self.rater.judge and self.lowest_kept is not None:
            notices = [*notices, _PMI_ALONE]
        parts = self.rating, self.rater, self.threshold, self.estimate
        return summarise_filter(decision, *parts, notices)


def assess(scorer: Scorer, corpus: Reader, rule: Rule) -> Assessed:
    rater = Rater(scorer, rule.ranking)
    if rule.ranking == SCORE:
        usable = survey(corpus).usable
        judge = learn_judge(scorer, corpus, usable, rule.encoder, rule.sample_pairs)
        rater = Rater(scorer, SCORE if judge else PMI, judge)
    ratings, records = zip(*map(rater.rate, chunks_to_score(corpus)), strict=True)
    found = scored_by(scorer, corpus, gather(iter(records), survey(corpus)))
    seeks_noise = rule.ranking in (SCORE, PMI)
    threshold = choose_threshold(scorer, corpus, found.scores) if seeks_noise else None
    return Assessed(rule, rater, joined(ratings), threshold, found.estimate)


def filter_corpus(
    corpus: Reader, model: Model | CrossFitting, rule: Rule, outputs: Outputs
) -> Filtered:
    """With `CrossFitting` for a model, it trains on the corpus itself."""
    outputs.check([*corpus.paths, *(() if isinstance(model, CrossFitting) else model.files)])
    writer, index = _writer(corpus, outputs), corpus.index
    with ExitStack() as stack:
        beside = None
        if isinstance(model, CrossFitting):
            # Beside the output, the same command finds the trainings again.
            for first in outputs.paths[:1]:
                beside = first.with_name(f".{first.name}.training")
            work = beside or Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="textmi-"))
            )
            allowed = survey(corpus).usable & ~(find_copies(corpus) & rule.drop_copies)
            try:
                scorer: Scorer = model.fit(corpus, allowed, work)
            except Interrupted:
                again = "The same command continues from here."
                raise Interrupted(again if beside else "") from None
        else:
            scorer, corpus = model.scorer_for(corpus)
        found = assess(scorer, corpus, rule)
    decision = found.decide(found.rating)
    if is_lead_process():
        if writer:
            writer.write(decision.table)
        if outputs.scores:
            write_batches(outputs.scores, decision.table.schema, decision.table.to_batches(4096))
        if beside:
            shutil.rmtree(beside, ignore_errors=True)
    return replace(found.summarise(decision, writer.notices if writer else ()), _index=index)


def _writer(corpus: Reader, outputs: Outputs) -> RowWriter | None:
    if outputs.kept:
        rows = corpus.as_read or corpus
        return RowWriter(rows, outputs.kept, outputs.removed, outputs.add_score)
    if outputs.removed or outputs.add_score or (process_count() > 1 and not outputs.paths):
        raise TextmiError(f"Name a file for the kept rows too, with {option('out')}.")
    return None
