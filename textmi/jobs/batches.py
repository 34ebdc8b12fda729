"""Scores for a batch of someone else's pipeline."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from textmi.data.corpus import Corpus, as_batch
from textmi.errors import TextmiError, option
from textmi.estimate.scores import per_pair_columns
from textmi.filter.fitted import Filter
from textmi.filter.result import verdicts_of
from textmi.io.kept_rows import free_name
from textmi.io.opening import open_reader
from textmi.io.options import ReadOptions
from textmi.io.records import is_missing
from textmi.io.rows import Row, in_chunks
from textmi.jobs.inputs import has_labels, open_model
from textmi.jobs.options import BatchOptions
from textmi.jobs.stored_filter import StoredFilter
from textmi.models.family import Prompted
from textmi.models.scoring import score_batch
from textmi.scorer import Scorer

_OF_A_WHOLE_CORPUS = ("index", "leaked")


@dataclass(frozen=True)
class BatchScorer:
    """Call it with an Arrow table or record batch, or a mapping of columns. It returns a table with
    the scores as further columns. No row's depend on the other rows. A pickled one names its model,
    and loads it again."""

    _model: Scorer | Filter
    _reading: ReadOptions

    def __call__(self, batch: pa.Table | pa.RecordBatch | Mapping[str, Any]) -> pa.Table:
        table = _as_table(batch)
        # An empty batch still gets its columns, from a row that is skipped.
        rows = self._rows_of(table) if len(table) else [Row("", "", 1, skipped="empty")]
        scores = pa.concat_tables(self._scores(as_batch(chunk)) for chunk in in_chunks(rows))
        for name in scores.column_names:
            if name not in _OF_A_WHOLE_CORPUS:
                free = free_name(name, table.column_names)
                table = table.append_column(free, scores[name][: len(table)])
        return table

    def _rows_of(self, table: pa.Table) -> Iterable[Row]:
        reader = open_reader(table, self._reading)
        if reader.has_inner_rows:
            raise TextmiError(
                "A batch gets one score a row, but these columns lie in a list of several pairs. "
                "Give each pair a row of its own first."
            )
        return reader

    def _scores(self, batch: pa.RecordBatch) -> pa.Table:
        if isinstance(self._model, Filter):
            return verdicts_of(pa.table(self._model.apply(batch)))
        return pa.table(per_pair_columns(score_batch(self._model, batch), 0))


def _as_table(batch: Any) -> pa.Table:
    try:
        if isinstance(batch, Mapping):
            return pa.table({name: _as_column(values) for name, values in batch.items()})
        return pa.table(batch)
    except (pa.ArrowException, OverflowError) as error:
        raise TextmiError(
            f"The batch is no table ({error}). Give columns of one length, each of one type; "
            "convert numbers among the texts to strings."
        ) from None


def _as_column(values: Any) -> pa.Array | pa.ChunkedArray:
    """Among numbers a NaN stays as it is. Among texts it is how pandas writes a missing one."""
    try:
        return pa.table({"column": values})["column"]
    except pa.ArrowException:
        return pa.array([None if is_missing(value) else value for value in values])


def batch_scorer(options: BatchOptions) -> BatchScorer:
    model = open_model(options.model, options)
    reading = ReadOptions(
        source_column=options.source_column,
        target_column=options.target_column,
        skip_bad_rows=options.skip_bad_rows,
        labels=has_labels(model),
    )
    if isinstance(model, StoredFilter):
        return BatchScorer(model.fitted, reading)
    if isinstance(model, Prompted) and model.draws_examples:
        raise TextmiError(
            f"A batch has no examples to spare. Give {option('examples')}: pairs, or 0."
        )
    # A model is fitted to a corpus's way of reading, and needs none of its rows.
    blank = Corpus.of("", lambda: iter([as_batch([Row("-", "-", 1)])]), reading)
    return BatchScorer(model.scorer_for(blank)[0], reading)
