"""Removing the pairs that are noise, or keeping the best."""

import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import compress, islice
from pathlib import Path

import pyarrow as pa

from textmi.data.corpus import Corpus, as_batch
from textmi.errors import Notice, TextmiError, option
from textmi.estimate.difference import estimate_corpus
from textmi.estimate.scores import ScoredRows, with_progress
from textmi.filter.classifier import MIN_PAIRS
from textmi.filter.encoder import Encoder
from textmi.filter.fitted import PMI, SCORE, Filter, fit_filter, keep_best
from textmi.filter.result import Filtered, summarise_filter, verdicts_of
from textmi.io.kept_rows import RowWriter, as_paths
from textmi.io.lines import STANDARD_INPUT
from textmi.io.live import LiveInput
from textmi.io.opening import HUB_PREFIX, open_reader, path_names
from textmi.io.rows import CHUNK_ROWS, Row, View, in_chunks
from textmi.jobs.filter_training import train_in_folds
from textmi.jobs.inputs import open_model, open_recipe, reading_for
from textmi.jobs.options import FilterOptions
from textmi.models.family import Model
from textmi.report.review import write_review
from textmi.runs.outputs import check_output, check_page_output, check_scores_output, write_scores
from textmi.scorer import Scorer
from textmi.training.devices import choose_device

SAMPLE_PAIRS, FIRST_ROWS_OF_A_STREAM = 100_000, 10_000
HELDOUT_PAIRS = 200  # no estimate is taken from them, so few are enough
_PMI_ALONE = Notice(
    "pmi_alone",
    f"The filter's score is learned from the corpus, and needs {MIN_PAIRS} distinct pairs that it "
    "can tell from mismatched ones. PMI alone decided, with no check of length, numbers or "
    "language, and no encoder.",
)


def filter_pairs(options: FilterOptions) -> Filtered:
    _check(options)
    model = None if options.model is None else open_model(options.model, options)
    encoder = open_encoder(options)
    if model and Path(STANDARD_INPUT) in as_paths(options.out):
        return _filter_stream(model, encoder, options)
    reader = open_reader(options.pairs, reading_for(model, options), options.split, "train")
    outputs = _checked_outputs(options, [*reader.paths, *(model.files if model else ())])
    writer = None
    if options.out:
        writer = RowWriter(
            reader.as_read or reader, options.out, options.removed, options.add_score
        )
    corpus, max_pairs = Corpus.read(reader), options.train_pairs or SAMPLE_PAIRS

    with _work_folder(outputs) as work:
        if model:
            scorer, corpus = model.scorer_for(corpus)
        else:
            recipe = open_recipe(options, heldout_max_pairs=HELDOUT_PAIRS)
            scorer = train_in_folds(corpus, recipe, options, max_pairs, work)
        fitted = choose_filter(scorer, corpus, encoder, options, max_pairs)
        applied = pa.Table.from_batches(map(fitted.apply, with_progress(corpus)))
        if options.keep_share is not None:
            applied, threshold = keep_best(applied, options.keep_share, fitted)
            fitted = replace(fitted, threshold=threshold)
        if writer:
            writer.write(verdicts_of(applied))
        result = sum_up(fitted, corpus, applied, options, writer.notices if writer else ())
        if options.scores:
            write_scores(Path(options.scores), result._verdicts.to_batches(CHUNK_ROWS))
        if options.report:
            write_review(Path(options.report), corpus, result)
    return replace(result, _index=reader.index)


def choose_filter(
    scorer: Scorer, corpus: Corpus, encoder: Encoder | None, options: FilterOptions, max_pairs: int
) -> Filter:
    """A ranking that the user chose has nothing to learn."""
    if (ranking := _ranking(options)) != SCORE:
        return Filter(scorer, ranking, options.min_bits, options.drop_copies)
    return fit_filter(scorer, corpus, max_pairs, encoder, options.drop_copies)


def sum_up(
    fitted: Filter,
    corpus: Corpus,
    applied: pa.Table,
    options: FilterOptions,
    notices: Sequence[Notice] = (),
) -> Filtered:
    """`applied` opens with the rows of `corpus`, which give the estimate."""
    rows = ScoredRows(applied[: len(corpus)], corpus.profile)
    if _ranking(options) != fitted.ranking and fitted.threshold is not None:
        notices = [*notices, _PMI_ALONE]
    return summarise_filter(fitted, applied, estimate_corpus(fitted.scorer, corpus, rows), notices)


def _filter_stream(model: Model, encoder: Encoder | None, options: FilterOptions) -> Filtered:
    """From standard input to standard output. The first rows teach the filter."""
    live = LiveInput(reading_for(model, options))
    _checked_outputs(replace(options, out=None), [*live.paths, *model.files])
    rows, max_pairs = live.rows(), options.train_pairs or FIRST_ROWS_OF_A_STREAM
    first = list(islice(rows, max_pairs))
    scorer, corpus = model.scorer_for(Corpus.read(View(live.corpus, lambda: first)))
    fitted = choose_filter(scorer, corpus, encoder, options, max_pairs)
    applied = [*map(fitted.apply, with_progress(corpus))]

    def kept_lines(chunk: Iterable[Row], found: pa.Table | pa.RecordBatch) -> Iterator[str]:
        yield from (f"{row.raw}\n" for row in compress(chunk, found["reason"].to_numpy() == 0))
        sys.stdout.buffer.flush()

    def lines() -> Iterator[str]:
        yield from (f"{line}\n" for line in live.header)
        yield from kept_lines(first, pa.Table.from_batches(applied))
        for chunk in in_chunks(rows):
            applied.append(fitted.apply(as_batch(chunk)))
            yield from kept_lines(chunk, applied[-1])

    with suppress(BrokenPipeError):  # its reader has all that it wants
        live.write_lines(lines(), sys.stdout.buffer)
    result = sum_up(fitted, corpus, pa.Table.from_batches(applied), options)
    if options.scores:
        write_scores(Path(options.scores), result._verdicts.to_batches(CHUNK_ROWS))
    return result


def open_encoder(options: FilterOptions) -> Encoder | None:
    if options.encoder is None:
        return None
    if not options.encoder.startswith(HUB_PREFIX):
        raise TextmiError(f"Write {option('encoder', f'{HUB_PREFIX}{options.encoder}')}.")
    return Encoder.load(options.encoder.removeprefix(HUB_PREFIX), choose_device(options.device))


def _ranking(options: FilterOptions) -> str:
    return options.rank_by or (SCORE if options.min_bits is None else PMI)


def _check(options: FilterOptions) -> None:
    if options.given_column or options.context:
        raise TextmiError("A filter takes no third text. Choose rows by the scores of `score`.")
    if options.keep_share is not None and options.min_bits is not None:
        raise TextmiError(f"Give {option('keep_share')} or {option('min_bits')}, not both.")
    if options.rank_by and options.keep_share is None:
        raise TextmiError(f"{option('rank_by')} needs a share to keep. Add {option('keep_share')}.")
    if options.encoder is not None and _ranking(options) != SCORE:
        raise TextmiError(f"Here {_ranking(options)} alone decides, so drop {option('encoder')}.")
    if (options.removed or options.add_score) and not options.out:
        raise TextmiError(f"Name a file for the kept rows too, with {option('out')}.")
    if options.model is not None:
        for name in options.non_default("config", "settings", "epochs", "seed"):
            raise TextmiError(f"With {option('model')} nothing is trained, so drop {option(name)}.")
    if Path(STANDARD_INPUT) in (outs := as_paths(options.out)):
        if options.model is None or path_names(options.pairs) != [STANDARD_INPUT] or len(outs) > 1:
            raise TextmiError(
                f"Only a stream goes to standard output: give - as {option('pairs')}, and a "
                f"trained {option('model')}. Otherwise name a file with {option('out')}."
            )
        for name in options.non_default("keep_share", "removed", "add_score", "report"):
            raise TextmiError(
                f"A stream is read only once, so it takes no {option(name)}. Name a file with "
                f"{option('out')}, or get each row's score and reason with {option('scores')}."
            )


def _checked_outputs(options: FilterOptions, inputs: Sequence[Path]) -> list[Path]:
    outputs: list[Path] = []
    for given, check in (
        (options.out, check_output),
        (options.removed, check_output),
        (options.scores, check_scores_output),
        (options.report, check_page_output),
    ):
        for path in as_paths(given):
            check(path, [*inputs, *outputs], options.overwrite)
            outputs.append(path)
    return outputs


@contextmanager
def _work_folder(outputs: Sequence[Path]) -> Iterator[Path]:
    """For the trainings. Beside an output, the same command finds them again after a stop."""
    if not outputs:
        with tempfile.TemporaryDirectory(prefix="textmi-") as scratch:
            yield Path(scratch)
        return
    work = outputs[0].with_name(f".{outputs[0].name}.training")
    yield work
    shutil.rmtree(work, ignore_errors=True)
