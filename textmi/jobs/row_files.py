"""The outputs that have a row for each input row: one file, or a folder of parts."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from uuid import uuid4

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.errors import Notice
from textmi.estimate.scores import marking_leaked, per_pair_batches
from textmi.io.kept_rows import RowWriter
from textmi.io.lines import InputFile
from textmi.io.rows import CHUNK_ROWS, Reader, text_hash
from textmi.io.writing import write_batches
from textmi.jobs.filter_options import FilterOptions
from textmi.jobs.part_files import as_folder, own_ending, part_path, write_parts
from textmi.jobs.unfinished import Results, load_results
from textmi.jobs.workers import ThisProcess, Workers
from textmi.runs.outputs import write_scores

SCORES_ENDING = "parquet"


class ScoreFiles:
    """Made before any scoring, so that what an output cannot hold is refused at once."""

    def __init__(
        self,
        reader: Reader,
        out: Path | None,
        folder: Path | None,
        with_columns: bool,
        workers: Workers,
    ) -> None:
        self._folder, self._workers = (
            folder,
            _able_to_read(reader, workers) if folder else ThisProcess(),
        )
        files, self._paths = [reader], [out] if out else []
        if folder:
            files = [*reader.files]
            endings = (own_ending(file, True) if with_columns else SCORES_ENDING for file in files)
            self._paths = [part_path(folder, *each) for each in enumerate(endings)]
        self._copied = reader if with_columns else None
        self._writers: list[RowWriter | None] = [None] * len(self._paths)
        if out and with_columns:
            tasks = [
                (file, path, None, True) for file, path in zip(files, self._paths, strict=True)
            ]
            writers = [*self._workers.map(RowWriter, tasks)]
            reader.notices += _first_notice(writers)
            self._writers = [*writers]

    def write(self, results: Results, leaked: NDArray[np.bool_]) -> None:
        spool, write = results.spool, partial(_write_scores, results.folder)
        spans = spool.by_file() if self._folder else [range(len(spool.pieces))]
        tasks = [
            (path, writer, span, spool.starts[span.start], leaked[_rows(results, span)])
            for path, writer, span in zip(self._paths, self._writers, spans, strict=False)
        ]
        if self._folder:
            copied = self._copied and _digest_of_columns(self._copied, self._workers)
            job, paths = f"{results.folder.name} {copied}", [[path] for path in self._paths]
            write_parts([self._folder], job, tasks, paths, partial(self._workers.map, write))
        elif tasks:
            write(*tasks[0])


def _write_scores(
    results: Path,
    path: Path,
    writer: RowWriter | None,
    span: range,
    start: int,
    leaked: NDArray[np.bool_],
) -> None:
    found = marking_leaked(load_results(results, span), leaked)
    if not span:  # a file without rows
        found = (batch[:0] for batch in load_results(results, range(1)))
    per_pair = per_pair_batches(found, start)
    if writer:
        writer.write_beside(pa.Table.from_batches(per_pair))
    else:
        write_scores(path, per_pair)


class KeptFiles:
    """A filter's kept rows, removed rows and scores. Made before any training."""

    def __init__(self, reader: Reader, options: FilterOptions, workers: Workers) -> None:
        self._reader, self._options = reader, options
        self._workers = _able_to_read(reader, workers)
        kept, removed, add_score = (
            as_folder(options.out),
            as_folder(options.removed),
            options.add_score,
        )
        self._folders = [*filter(None, (kept, removed))]
        self._writers = []
        if kept:
            self._paths = [
                [part_path(kept, number, own_ending(file, add_score))]
                + ([part_path(removed, number, own_ending(file, True))] if removed else [])
                for number, file in enumerate(reader.files)
            ]
            tasks = [
                (f, p[0], p[1:], add_score) for f, p in zip(reader.files, self._paths, strict=True)
            ]
            self._writers = [*self._workers.map(RowWriter, tasks)]
        elif options.out:
            self._writers = [RowWriter(reader, options.out, options.removed, add_score)]
        self.notices = _first_notice(self._writers)

    def _job(self, results: Results) -> str:
        return f"{results.folder.name} {self._options.keep_share} {self._options.add_score}"

    def write_rows(self, results: Results, verdicts: pa.Table) -> None:
        if self._folders:
            job = f"{self._job(results)} {_digest_of_columns(self._reader, self._workers)}"
            tasks = [*zip(self._writers, _by_file(results, verdicts), strict=True)]
            write_parts(
                self._folders, job, tasks, self._paths, partial(self._workers.map, RowWriter.write)
            )
        elif self._writers:
            self._writers[0].write(verdicts)

    def write_scores(self, results: Results, verdicts: pa.Table) -> None:
        options = self._options
        if folder := as_folder(options.scores):
            tables = enumerate(_by_file(results, verdicts))
            parts = [(part_path(folder, number, SCORES_ENDING), own) for number, own in tables]
            write = partial(ThisProcess().map, write_verdicts)
            write_parts([folder], self._job(results), parts, [each[:1] for each in parts], write)
        elif options.scores:
            write_verdicts(Path(options.scores), verdicts)


def write_verdicts(path: Path, verdicts: pa.Table) -> None:
    write_batches(path, verdicts.schema, verdicts.to_batches(CHUNK_ROWS))


def _digest_of_columns(reader: Reader, workers: Workers) -> str:
    """Parts that copy the input's rows depend on all of its bytes, and not only on its texts."""
    files = [table.table_file for table in reader.files]
    if None in files:  # the corpus makes a single part, which is then written again
        return uuid4().hex
    digests = workers.map(InputFile.digest, [[file] for file in files])
    return f"{text_hash(repr(reader.options), *digests):016x}"


def _able_to_read(reader: Reader, workers: Workers) -> Workers:
    return workers if reader.is_stored else ThisProcess()


def _first_notice(writers: list[RowWriter]) -> list[Notice]:
    return [notice for writer in writers for notice in writer.notices][:1]


def _rows(results: Results, span: range) -> slice:
    return slice(*results.spool.starts[[span.start, span.stop]].tolist())


def _by_file(results: Results, table: pa.Table) -> Iterator[pa.Table]:
    return (table[_rows(results, span)] for span in results.spool.by_file())
