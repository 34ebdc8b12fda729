"""Removing the pairs whose source says nothing about their target."""

import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from textmi.corpus.rows import Corpus
from textmi.corpus.survey import survey
from textmi.devices import process_count
from textmi.errors import Interrupted, TextmiError, option
from textmi.families.seam import Model
from textmi.files import check_output
from textmi.filtering.decision import decide, find_copies
from textmi.filtering.outcome import Filtered, summarise_filter
from textmi.filtering.output import Output, RowWriter, as_paths
from textmi.filtering.threshold import choose_threshold
from textmi.progress import is_lead_process
from textmi.workflows.crossfit import CrossFitting
from textmi.workflows.score import scored, scored_by


@dataclass(frozen=True, kw_only=True)
class Rule:
    drop_copies: bool = False
    keep_share: float | None = None
    min_bits: float | None = None


def filter_corpus(
    corpus: Corpus,
    model: Model | CrossFitting,
    rule: Rule,
    out: Output | None,
    removed: Output | None,
) -> Filtered:
    """With `CrossFitting` for a model, it trains on the corpus itself."""
    kept = as_paths(out)
    writer = _checked_writer(corpus, model, kept, as_paths(removed))
    copies = find_copies(corpus)
    dropped = copies & rule.drop_copies
    with ExitStack() as stack:
        if isinstance(model, CrossFitting):
            # Beside the output, the same command finds the trainings again.
            beside = kept[0].with_name(f".{kept[0].name}.training") if kept else None
            work = beside or Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="textmi-"))
            )
            try:
                scorer = model.fit(corpus, survey(corpus).usable & ~dropped, work)
            except Interrupted:
                raise Interrupted("The same command continues from here." if out else "") from None
            found = scored_by(scorer, corpus)
        else:
            beside, found = None, scored(model, corpus)
    threshold = choose_threshold(found.scorer, found.corpus, found.scores)
    min_bits = threshold.bits if rule.min_bits is None else rule.min_bits
    decision = decide(found.scores, dropped, min_bits, rule.keep_share)
    if writer and is_lead_process():
        writer.write(decision)
        if beside:
            shutil.rmtree(beside, ignore_errors=True)
    notices = writer.notices if writer else ()
    result = summarise_filter(decision, threshold, copies, found.estimate, notices)
    return replace(result, _index=corpus.index)


def _checked_writer(
    corpus: Corpus, model: Model | CrossFitting, kept: list[Path], removed: list[Path]
) -> RowWriter | None:
    if not kept:
        if removed or process_count() > 1:
            raise TextmiError(f"Name a file for the kept rows too, with {option('out')}.")
        return None
    inputs = [*corpus.paths, *(() if isinstance(model, CrossFitting) else model.files)]
    for output in (*kept, *removed):
        check_output(output, inputs)
        inputs.append(output)
    return RowWriter(corpus.as_read or corpus, kept, removed)
