"""Removing the pairs that are noise, or keeping the best."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.data.corpus import Corpus, as_batch
from textmi.errors import Notice, TextmiError, option
from textmi.estimate.scores import ScoredRows, marking_leaked
from textmi.filter.encoder import DEFAULT_NAME, DEFAULT_REVISION, Encoder
from textmi.filter.fitted import IFD, PMI, SCORE, Filter, fit_filter, keep_best
from textmi.filter.learning import MIN_PAIRS, is_translation
from textmi.filter.result import Filtered, summarise_filter
from textmi.filter.saving import take_apart
from textmi.filter.suitability import check_suits
from textmi.filter.word_model import WordModel
from textmi.io.frames import FrameLabels
from textmi.io.kept_rows import as_paths
from textmi.io.lines import STANDARD_INPUT
from textmi.io.live import LiveInput
from textmi.io.opening import HUB_PREFIX, open_reader, path_names
from textmi.io.rows import Row, View, in_chunks
from textmi.io.writing import check_row_count
from textmi.jobs.filter_options import FilterOptions
from textmi.jobs.filter_training import train_on_corpus
from textmi.jobs.inputs import as_run, open_model, reading_for
from textmi.jobs.part_files import as_folder, check_folder
from textmi.jobs.row_files import KeptFiles, write_verdicts
from textmi.jobs.stored_filter import Origin, Runs, StoredFilter, check_destination, save_filter
from textmi.jobs.unfinished import Results, note_written, was_written, work_folder
from textmi.jobs.workers import open_workers
from textmi.models.family import Model, Prompted
from textmi.models.scoring import estimate_corpus, with_progress
from textmi.report.review import write_review
from textmi.runs.outputs import check_output, check_page_output, check_scores_output
from textmi.scorer import Scorer
from textmi.training.devices import choose_device

SAMPLE_PAIRS, FIRST_ROWS_OF_A_STREAM = 100_000, 10_000
NO_ENCODER = "none"
_PMI_ALONE = Notice(
    "pmi_alone",
    f"The filter's score is learned from the corpus, and needs {MIN_PAIRS} distinct pairs that it "
    "can tell from mismatched ones. PMI alone decided, with no check of length, numbers or "
    "language, and no encoder.",
)


def filter_pairs(options: FilterOptions) -> Filtered:
    _check(options)
    model = None if options.model is None else open_model(options.model, options)
    if model and Path(STANDARD_INPUT) in as_paths(options.out):
        return _filter_stream(model, options)
    reader = open_reader(options.pairs, reading_for(model, options), options.split, "train")
    outputs = _checked_outputs(options, [*reader.paths, *(model.files if model else ())])
    max_pairs = options.train_pairs or SAMPLE_PAIRS
    with (
        work_folder(next(iter(outputs), None), options.ray) as work,
        open_workers(options.ray, options.device, work) as workers,
    ):
        files = KeptFiles(reader.as_read or reader, options, workers)
        spool = workers.parse(reader)
        check_row_count(outputs, len(spool))
        sample, places = spool.sample(max(SAMPLE_PAIRS, max_pairs))
        encoder = open_encoder(options, model, sample, max_pairs)
        if model:
            origin, (scorer, sample) = _origin(model, sample), model.scorer_for(sample)
        else:
            ranks_by_bits = _ranking(options) != SCORE
            trained = train_on_corpus(sample, options, ranks_by_bits, max_pairs, work / "training")
            origin = trained if isinstance(trained, WordModel) else Runs([trained])
            scorer = trained if isinstance(trained, WordModel) else trained.scorer
        fitted = choose_filter(model, scorer, sample, encoder, options, max_pairs)
        results = Results.open(work, spool, _identity(fitted), must_continue=False)
        results.fill(workers, fitted.apply)
        applied = pa.Table.from_batches(results)
        if options.keep_share is not None:
            applied, threshold = keep_best(applied, options.keep_share)
            fitted = replace(fitted, threshold=threshold)
        result = sum_up(fitted, sample, applied, options, files.notices, places)
        files.write_rows(results, result._verdicts)
        note_written(work, as_paths(options.out) + as_paths(options.removed))
        files.write_scores(results, result._verdicts)
        note_written(work, as_paths(options.scores))
        if options.report:
            write_review(Path(options.report), spool, result)
            note_written(work, as_paths(options.report))
        if options.save:
            save_filter(Path(options.save), fitted, origin)
    return replace(result, _labels=FrameLabels.of(reader))


def _origin(model: Model, sample: Corpus) -> Origin:
    if isinstance(model, Prompted):
        return model.prompt_for(sample)
    return model.origin if isinstance(model, StoredFilter) else Runs([as_run(model)])


def _identity(fitted: Filter) -> list[object]:
    """All that decides a row's fate."""
    learned = fitted.classifier and take_apart(fitted.classifier)[0].model_dump_json()
    rule = fitted.ranking, fitted.threshold, fitted.drop_copies, fitted.mismatched_bar
    return [fitted.scorer.info.signature, *rule, learned]


def choose_filter(
    model: Model | None,
    scorer: Scorer,
    corpus: Corpus,
    encoder: Encoder | None,
    options: FilterOptions,
    max_pairs: int,
) -> Filter:
    """A saved filter, and a ranking by PMI that the user chose, have nothing to learn."""
    saved, ranking = model.fitted if isinstance(model, StoredFilter) else None, _ranking(options)
    if model and saved and saved.classifier:
        check_suits(saved.classifier, corpus, model.name)
    if ranking not in (SCORE, IFD):
        fitted = Filter(scorer, ranking, options.min_bits, bool(saved and saved.drop_copies))
    elif saved and (ranking == SCORE or saved.mismatched_bar is not None):
        fitted = saved
    else:
        fitted = fit_filter(scorer, corpus, max_pairs, encoder)
    if ranking == IFD:
        fitted = replace(fitted, ranking=IFD, threshold=None)
    return replace(fitted, drop_copies=fitted.drop_copies or options.drop_copies)


def sum_up(
    fitted: Filter,
    sample: Corpus,
    applied: pa.Table,
    options: FilterOptions,
    notices: Sequence[Notice] = (),
    places: NDArray[np.integer] | None = None,
) -> Filtered:
    """`sample` gives the estimate. Its rows open `applied`, or are at those `places`."""
    own = applied[: len(sample)] if places is None else applied.take(places)
    rows = ScoredRows(
        pa.Table.from_batches(marking_leaked(own.to_batches(), sample.leaked)), sample.profile
    )
    notices = [*sample.notices, *notices]
    if fitted.ranking == PMI != _ranking(options) and fitted.threshold is not None:
        notices = [*notices, _PMI_ALONE]
    return summarise_filter(fitted, applied, estimate_corpus(fitted.scorer, sample, rows), notices)


def _filter_stream(model: Model, options: FilterOptions) -> Filtered:
    """From standard input to standard output. The first rows teach the filter."""
    live = LiveInput(reading_for(model, options))
    _checked_outputs(replace(options, out=None), [*live.paths, *model.files])
    rows, max_pairs = live.rows(), options.train_pairs or FIRST_ROWS_OF_A_STREAM
    first = list(islice(rows, max_pairs))
    scorer, corpus = model.scorer_for(Corpus.read(View(live.corpus, lambda: first)))
    encoder = open_encoder(options, model, corpus, max_pairs)
    fitted = choose_filter(model, scorer, corpus, encoder, options, max_pairs)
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
        write_verdicts(Path(options.scores), result._verdicts)
    return result


def open_encoder(
    options: FilterOptions, model: Model | None, corpus: Corpus, max_pairs: int
) -> Encoder | None:
    """Before any training, so that one which cannot be had costs no time."""
    name, device = options.encoder, choose_device(options.device)
    if isinstance(model, StoredFilter):
        if name is not None:
            raise TextmiError(f"A saved filter learns nothing more, so drop {option('encoder')}.")
        return None
    if name == NO_ENCODER or _ranking(options) not in (SCORE, IFD):
        return None
    if name is not None:
        if not name.startswith(HUB_PREFIX):
            raise TextmiError(f"Write {option('encoder', f'{HUB_PREFIX}{name}')}.")
        return Encoder.load(name.removeprefix(HUB_PREFIX), device)
    if not is_translation(corpus, max_pairs, MIN_PAIRS):
        return None
    try:
        return Encoder.load(DEFAULT_NAME, device, DEFAULT_REVISION)
    except TextmiError as error:
        raise TextmiError(f"{error} {option('encoder', NO_ENCODER)} needs no download.") from None


def _ranking(options: FilterOptions) -> str:
    return options.rank_by or (SCORE if options.min_bits is None else PMI)


def _check(options: FilterOptions) -> None:
    if options.given_column or options.context:
        raise TextmiError("A filter takes no third text. Choose rows by the scores of `score`.")
    if options.keep_share is not None and options.min_bits is not None:
        raise TextmiError(f"Give {option('keep_share')} or {option('min_bits')}, not both.")
    if options.rank_by and options.keep_share is None:
        raise TextmiError(f"{option('rank_by')} needs a share to keep. Add {option('keep_share')}.")
    if options.encoder not in (None, NO_ENCODER) and _ranking(options) not in (SCORE, IFD):
        raise TextmiError(f"Here {_ranking(options)} alone decides, so drop {option('encoder')}.")
    if (options.removed or options.add_score) and not options.out:
        raise TextmiError(f"Name a file for the kept rows too, with {option('out')}.")
    if options.removed and bool(as_folder(options.out)) != bool(as_folder(options.removed)):
        raise TextmiError(
            f"{option('out')} and {option('removed')} must both be folders, or neither."
        )
    if options.model is not None:
        for name in options.non_default("config", "settings", "epochs", "seed"):
            raise TextmiError(f"With {option('model')} nothing is trained, so drop {option(name)}.")
    if Path(STANDARD_INPUT) in (outs := as_paths(options.out)):
        if options.model is None or path_names(options.pairs) != [STANDARD_INPUT] or len(outs) > 1:
            raise TextmiError(
                f"Only a stream goes to standard output: give - as {option('pairs')}, and a "
                f"trained {option('model')}. Otherwise name a file with {option('out')}."
            )
        if as_folder(options.scores):
            raise TextmiError(f"A stream has no parts. Name one file with {option('scores')}.")
        for name in options.non_default(
            "keep_share", "removed", "add_score", "report", "save", "ray"
        ):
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
            first_output = outputs[0] if outputs else path
            overwrite = options.overwrite or (options.resume and was_written(first_output, path))
            if as_folder(given) and check is not check_page_output:
                check_folder(path, [*inputs, *outputs], overwrite, options.resume)
            else:
                check(path, [*inputs, *outputs], overwrite)
            outputs.append(path)
    if options.save:
        check_destination(Path(options.save), [*inputs, *outputs], options.overwrite)
    return outputs + as_paths(options.save)
