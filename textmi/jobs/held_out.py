"""A run's own held-out rows, with the scores that it stored and the user's columns."""

from collections.abc import Iterator

import pyarrow as pa

from textmi.data.corpus import Corpus
from textmi.errors import TextmiError, option
from textmi.estimate.breakdown import LENGTH, Labels, estimates_by, label_rows
from textmi.estimate.top_words import top_gains
from textmi.estimate.words import word_columns
from textmi.io.frames import FrameLabels
from textmi.io.own_columns import POSITION, row_labels, users_columns
from textmi.io.rows import Row
from textmi.jobs.measuring import measure_test_split
from textmi.jobs.options import HeldOutOptions
from textmi.jobs.scored import TEXT_COLUMNS, Scores
from textmi.runs.folder import read_manifest, read_own_columns
from textmi.runs.stored import StoredRun


def held_out(run: StoredRun, options: HeldOutOptions) -> Scores:
    test = run.split("test")
    if read_manifest(run.folder).sha256 != run.manifest.sha256:
        raise TextmiError(f"{run.folder} has been replaced since it was loaded. Load it again.")
    labels = label_test_split(run, test, options.by) if options.by else None
    measured = measure_test_split(run, test)
    assert measured.table
    pairs, table = pa.Table.from_batches(test.batches()), measured.rows.table
    for name, column in word_columns(pairs, measured.table.token_bits("real")).items():
        table = table.append_column(name, column)
    by = None
    if labels:
        mismatched_bits = measured.table.mismatched_pmi_bits
        by = estimates_by(labels, measured.rows, run.scorer.info, mismatched_bits)
    columns = read_own_columns(run.folder, len(test))
    index = None if columns is None else row_labels(columns)
    columns = _or_texts(columns, test)
    return Scores(
        estimate=run.estimate,
        top_words=top_gains(table.to_batches(), measured.rows),
        by=by,
        _table=table,
        _labels=FrameLabels(index, users_columns(columns).column_names),
        _by_labels=labels,
        _texts=pairs.select(TEXT_COLUMNS),
        _own_columns=columns,
    )


def label_test_split(run: StoredRun, test: Corpus, column: str) -> Labels:
    """Labels each held-out row by one of the columns that the run has kept."""
    columns = read_own_columns(run.folder, len(test))
    if columns is None and column != LENGTH:
        raise TextmiError(
            f"{run.name} has kept no columns but its texts, so cannot take {option('by', column)}. "
            f"Give its corpus as {option('pairs')}, or train it again."
        )

    def rows() -> Iterator[Row]:
        records = users_columns(_or_texts(columns, test)).to_pylist()
        for target, fields in zip(test.column("target"), records, strict=True):
            yield Row("", target, line=0, fields=fields)

    return label_rows(rows(), str(column), f"the corpus of {run.name}")


def _or_texts(columns: pa.Table | None, test: Corpus) -> pa.Table:
    """The stored texts stand in where the run has no columns, or its corpus was no table."""
    if columns is not None and users_columns(columns).num_columns:
        return columns
    names = ["source", "target", "given"] if test.profile.given else ["source", "target"]
    texts = pa.Table.from_batches(batch.select(names) for batch in test.batches())
    positions = pa.array(range(len(texts))) if columns is None else columns[POSITION]
    return texts.append_column(POSITION, positions)
