"""Writing the kept rows as they were read, and the removed ones with their scores."""

import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import compress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.errors import Notice, TextmiError, option
from textmi.io.packing import Ending
from textmi.io.parquet_writing import column_types, write_parquet
from textmi.io.rows import Reader, Row
from textmi.io.writing import (
    FORMATS,
    JsonLine,
    OutputRow,
    output_stream,
    spreadsheet_cell,
    write_rows,
)

ADDED_COLUMNS: dict[str, type] = {"index": int, "pmi_bits": float, "reason": str}
SCORE_COLUMN, RAW_COLUMN = "score", "raw"
"""The second is of a removed row that gave no fields: what stood in the file."""

Output = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
"""One file, or a source's and a target's."""


class RowWriter:
    """Made before any training. It writes everything to nowhere, so that refusals come at once."""

    def __init__(
        self, corpus: Reader, kept: Output, removed: Output | None, add_score: bool = False
    ) -> None:
        self._corpus = corpus
        self._kept, self._removed = as_paths(kept), as_paths(removed)
        self._score: dict[str, type] = {SCORE_COLUMN: float} if add_score else {}
        if add_score and self._copies(self._kept):
            raise TextmiError(
                f"{self._kept[0]} has no column for a score. Write a table, such as .jsonl or "
                f".tsv, or put the scores in a file of their own with {option('scores')}."
            )
        self.notices: list[Notice] = []
        outputs = [paths for paths in (self._kept, self._removed) if paths]
        self._survey([_table_path(corpus, paths) for paths in outputs if not self._copies(paths)])
        everything = np.ones(self._rows, bool)
        zeros = np.zeros(self._rows)
        as_if = pa.table(
            {
                "index": np.arange(self._rows),
                "score": zeros,
                "pmi_bits": zeros,
                "reason": [""] * self._rows,
            }
        )
        with Path(os.devnull).open("wb") as nowhere:
            self._write(self._kept, [nowhere] * len(self._kept), everything, as_if, self._score)
            self._write(self._removed, [nowhere] * len(self._removed), everything, as_if, self._why)

    def write(self, verdicts: pa.Table) -> None:
        """`verdicts` has a row for each input row: `index`, `score`, `pmi_bits`, `kept`, `reason`.

        No file takes its name before all are whole.
        """
        chosen = verdicts["kept"].to_numpy()
        with ExitStack() as stack:
            kept, removed = (
                [stack.enter_context(output_stream(path)) for path in paths]
                for paths in (self._kept, self._removed)
            )
            self._write(self._kept, kept, chosen, verdicts, self._score)
            self._write(self._removed, removed, ~chosen, verdicts, self._why)

    @property
    def _why(self) -> dict[str, type]:
        """The columns that removed rows gain."""
        return ADDED_COLUMNS | self._score | ({RAW_COLUMN: str} if self._has_raw else {})

    def _copies(self, paths: Sequence[Path]) -> bool:
        return self._corpus.can_copy_to([Ending.of(path).format for path in paths])

    def _survey(self, tables: Sequence[Path]) -> None:
        by_format = {Ending.of(path).format: path for path in tables}
        untyped = [ending for ending in ("csv", "tsv") if ending in by_format]
        self._columns: dict[str, Any] = {}
        self._rows, self._has_raw, formulas = 0, False, 0
        for row in self._corpus:
            self._rows += 1
            self._has_raw |= row.raw is not None
            self._columns |= dict.fromkeys(self._named(row.fields))
            for ending, path in by_format.items():
                _check_values(row, ending, path)
            if untyped:
                texts = (value for value in row.fields.values() if isinstance(value, str))
                formulas += sum(spreadsheet_cell(text) != text for text in texts)
        if formulas:
            self.notices += [_formula_notice(formulas, by_format[ending]) for ending in untyped]
        if not self._corpus.is_arrow:
            if "parquet" in by_format:
                records = (self._named(row.fields) for row in self._corpus)
                self._columns |= column_types(by_format["parquet"], records)
        elif paths := [path for ending, path in by_format.items() if ending != "parquet"]:
            _check_times(self._corpus, paths[0])

    def _write(
        self,
        paths: Sequence[Path],
        outs: Sequence[IO[bytes]],
        chosen: NDArray[np.bool_],
        verdicts: pa.Table,
        added: Mapping[str, type],
    ) -> None:
        if not paths:
            return
        corpus, path = self._corpus, paths[0]
        try:
            if self._copies(paths):
                corpus.copy_rows(chosen, outs)
            elif corpus.is_arrow and Ending.of(path).format == "parquet":
                write_parquet(outs[0], path, self._arrow_tables(chosen, verdicts, added))
            elif added:
                columns = self._columns | {self._free_name(name): added[name] for name in added}
                rows = self._rows_with(added, chosen, verdicts, path)
                write_rows(outs[0], path, columns, rows, exact_tsv=True)
            else:
                rows = (self._as_read(row) for row in compress(corpus, chosen))
                header = corpus.has_header
                write_rows(outs[0], path, self._columns, rows, header=header, exact_tsv=True)
        except UnicodeEncodeError as error:
            raise TextmiError(
                f"Cannot write {path}: a row holds {error.object[error.start]!a}, which is no "
                f"character in {error.encoding}. Write .jsonl."
            ) from None

    def _arrow_tables(
        self, chosen: NDArray[np.bool_], verdicts: pa.Table, added: Mapping[str, type]
    ) -> Iterator[Any]:
        start = 0
        names = [name for name in added if name != RAW_COLUMN]
        for table in self._corpus.arrow_tables():
            mask = chosen[start : start + len(table)]
            indices, start = (start + np.flatnonzero(mask)).tolist(), start + len(table)
            table = table.filter(pa.array(mask))
            for name in names:
                values = verdicts[name].take(pa.array(indices, pa.int64()))
                table = table.append_column(self._free_name(name), values)
            yield table

    def _rows_with(
        self, names: Iterable[str], chosen: NDArray[np.bool_], verdicts: pa.Table, path: Path
    ) -> Iterator[OutputRow]:
        each = (own for batch in verdicts.to_batches(4096) for own in batch.to_pylist())
        for row, verdict in compress(zip(self._corpus, each, strict=True), chosen):
            values = verdict | {RAW_COLUMN: row.raw and _printable(row.raw, path)}
            added = {self._free_name(name): values[name] for name in names}
            fields = self._named(row.fields) | added
            if row.json_line:
                opened = row.json_line.rstrip().removesuffix("}")
                yield JsonLine(fields, f"{opened}, {json.dumps(added)[1:]}")
            else:
                yield fields

    def _as_read(self, row: Row) -> OutputRow:
        return JsonLine(row.fields, row.json_line) if row.json_line else self._named(row.fields)

    def _named(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        names = self._corpus.unnamed_columns
        return {names.get(name, name): value for name, value in fields.items()}

    def _free_name(self, name: str) -> str:
        """The user's own columns keep their names."""
        return self._free_name(f"textmi_{name}") if name in self._columns else name


def as_paths(output: Output | None) -> list[Path]:
    return [*map(Path, [output] if isinstance(output, str | os.PathLike) else output or ())]


def _table_path(corpus: Reader, paths: Sequence[Path]) -> Path:
    if len(paths) > 1 or Ending.of(paths[0]).format not in FORMATS:
        raise TextmiError(
            f"Cannot write {corpus.name} as {' and '.join(map(str, paths))}. Name one table, which "
            "must end in .jsonl, .tsv, .csv, .parquet or .json. Two aligned files can also be "
            "written as two of their kind, and one TMX or XLIFF file as itself, if each unit is "
            "one pair."
        )
    return paths[0]


def _printable(raw: str, path: Path) -> str:
    """With backslash escapes for what made the row unreadable, where the file cannot hold it."""
    try:
        text = raw.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:
        text = raw.encode(errors="backslashreplace").decode()
    text = text.replace("\0", r"\x00")
    if Ending.of(path).format == "tsv":
        return spreadsheet_cell(text.replace("\t", r"\t").replace("\n", r"\n"))
    return text


def _check_values(row: Row, ending: str, path: Path) -> None:
    is_json = "json" in ending
    if ending == "parquet" or (is_json and row.json_line):
        return
    for name, value in row.fields.items():
        if not (_fits_json(value) if is_json else _fits_a_cell(value)):
            raise TextmiError(
                f"Cannot write {path}: {name!r}, in line {row.line} of the input, holds a value "
                f"({type(value).__name__}) that .{ending} cannot keep as it is. Write "
                f"{'.jsonl or ' * bool(row.json_line)}.parquet."
            )


def _fits_json(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(map(_fits_json, value.values()))
    if isinstance(value, list | tuple | np.ndarray):
        return all(map(_fits_json, value))
    if isinstance(value, float | np.floating):
        return math.isfinite(value)
    return isinstance(value, str | int | np.integer | np.bool_ | None)


def _fits_a_cell(value: Any) -> bool:
    """A number or a time has one exact text. Bytes and nested values have none."""
    return isinstance(value, str) or not isinstance(value, Iterable)


def _check_times(corpus: Reader, path: Path) -> None:
    """Python's time of day stops at microseconds, so such values cannot pass through it."""
    import pyarrow

    try:
        schema = next((str(table.schema) for table in corpus.arrow_tables()), "")
    except pyarrow.ArrowException:  # a data frame of mixed types, which holds no such column
        return
    if "time64[ns]" in schema:
        raise TextmiError(f"Cannot write {path}: it would lose nanoseconds. Write .parquet.")


def _formula_notice(count: int, path: Path) -> Notice:
    effect = (
        "in the CSV they get a leading apostrophe. To keep them exactly, write .jsonl, .tsv or "
        ".parquet"
        if Ending.of(path).format == "csv"
        else f"a spreadsheet would run them from {path}, where they stay unchanged. To open the "
        "rows in one, write .csv"
    )
    return Notice("formula_cells", f"{count:,} cells start as a formula does, so {effect}.")
