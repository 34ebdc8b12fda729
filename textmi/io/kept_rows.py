"""Writing the kept rows as they were read, and the removed ones with their scores."""

import json
import math
import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.errors import Notice, TextmiError, option
from textmi.io.lines import printable
from textmi.io.packing import Ending
from textmi.io.parquet import UNDECODED, as_tables, check_parquet, column_types, write_parquet
from textmi.io.rows import Reader, Row
from textmi.io.workbook import stored_text
from textmi.io.writing import (
    ENDINGS,
    FORMATS,
    JsonLine,
    OutputRow,
    check_table_name,
    check_tsv_cells,
    is_formula,
    output_streams,
    write_rows,
)

ADDED_COLUMNS: dict[str, type] = {"index": int, "pmi_bits": float, "reason": str}
SCORE_COLUMN, RAW_COLUMN = "score", "raw"
"""The second is of a removed row that gave no fields: what stood in the file."""
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")

Output = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
"""One file, or a source's and a target's."""


class RowWriter:
    """Made before any training, so that what an output cannot hold is refused at once."""

    def __init__(
        self, corpus: Reader, kept: Output, removed: Output | None, add_score: bool = False
    ) -> None:
        self._corpus = corpus
        self._kept, self._removed = as_paths(kept), as_paths(removed)
        self._score: dict[str, type] = {SCORE_COLUMN: float} if add_score else {}
        if add_score and self._copies(self._kept, adds_columns=True):
            raise TextmiError(
                f"{self._kept[0]} has no column for a score. Write a table, such as .jsonl or "
                f".tsv, or put the scores in a file of their own with {option('scores')}."
            )
        outputs = [(self._kept, add_score), (self._removed, True)]
        tables = [
            _table_path(corpus, paths)
            for paths, adds_columns in outputs
            if paths and not self._copies(paths, adds_columns)
        ]
        self._columns: dict[str, Any] = {}
        self._has_raw = False
        formulas = self._survey(tables)
        self._check_types(tables)
        self.notices = [
            _formula_notice(formulas, path, is_guarded=not self._is_own_format([path]))
            for path in (*self._kept[:1], *self._removed[:1])
            if formulas and Ending.of(path).format in ("csv", "tsv") and len(self._kept) == 1
        ][:1]

    def write(self, verdicts: pa.Table) -> None:
        """`verdicts` has a row for each input row: `index`, `score`, `pmi_bits`, `kept`, `reason`.

        The files change together or not at all.
        """
        chosen, count = verdicts["kept"].to_numpy(), len(self._kept)
        why = ADDED_COLUMNS | self._score | ({RAW_COLUMN: str} if self._has_raw else {})
        with output_streams([*self._kept, *self._removed]) as outs:
            self._write(self._kept, outs[:count], chosen, verdicts, self._score)
            if self._removed:
                self._write(self._removed, outs[count:], ~chosen, verdicts, why)

    def write_beside(self, added: pa.Table) -> None:
        """Every row, with its row of `added`, to the one table for kept rows."""
        types = {column.name: column.type for column in added.schema}
        with output_streams(self._kept) as outs:
            self._write(self._kept, outs, np.ones(len(added), bool), added, types)

    def _is_own_format(self, paths: Sequence[Path]) -> bool:
        return self._corpus.can_copy_to([Ending.of(path).format for path in paths])

    def _copies(self, paths: Sequence[Path], adds_columns: bool) -> bool:
        is_table = len(paths) == 1 and Ending.of(paths[0]).format in FORMATS
        return self._is_own_format(paths) and not (adds_columns and is_table)

    def _survey(self, tables: Sequence[Path]) -> int:
        """Collects the columns, checks each value, and counts the cells that start as formulas."""
        by_format = {Ending.of(path).format: path for path in tables}
        formulas = 0
        for row in self._corpus:
            self._has_raw |= row.raw is not None
            self._columns |= dict.fromkeys(row.fields)
            formulas += sum(is_formula(v) for v in row.fields.values() if isinstance(v, str))
            for ending, path in by_format.items():
                _check_values(row, ending, path)
                if self._corpus.has_inner_rows:
                    _check_is_decoded(row, path)
        return formulas

    def _check_types(self, tables: Sequence[Path]) -> None:
        corpus = self._corpus
        for path in tables:
            if Ending.of(path).format != "parquet":
                _check_times(corpus, path)
            elif corpus.is_arrow:
                check_parquet(path, corpus.arrow_tables())
            else:
                self._columns |= column_types(path, (row.fields for row in corpus))
                cells = ([*map(row.fields.get, self._columns)] for row in corpus)
                check_parquet(path, as_tables(self._columns, cells))

    def _write(
        self,
        paths: Sequence[Path],
        outs: Sequence[IO[bytes]],
        chosen: NDArray[np.bool_],
        verdicts: pa.Table,
        added: Mapping[str, type],
    ) -> None:
        corpus, path = self._corpus, paths[0]
        if self._copies(paths, adds_columns=bool(added)):
            corpus.copy_rows(chosen, outs)
        elif corpus.is_arrow and Ending.of(path).format == "parquet":
            write_parquet(outs[0], path, self._arrow_tables(chosen, verdicts, added))
        else:
            columns = self._columns | {
                free_name(name, self._columns): added[name] for name in added
            }
            rows = self._rows_with(added, chosen, verdicts, path)
            write_rows(outs[0], path, columns, rows, guard_formulas=not self._is_own_format(paths))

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
                table = table.append_column(free_name(name, self._columns), values)
            yield table

    def _rows_with(
        self, names: Iterable[str], chosen: NDArray[np.bool_], verdicts: pa.Table, path: Path
    ) -> Iterator[OutputRow]:
        each = (own for batch in verdicts.to_batches(4096) for own in batch.to_pylist())
        for row, verdict in compress(zip(self._corpus, each, strict=True), chosen):
            values = verdict | {RAW_COLUMN: row.raw and _escaped(row.raw, path)}
            added = {free_name(name, self._columns): values[name] for name in names}
            fields, line = {**row.fields, **added}, row.json_line
            if line and added:
                line = f"{line.rstrip().removesuffix('}')}, {json.dumps(added)[1:]}"
            yield JsonLine(fields, line) if line else fields


def free_name(name: str, taken: Container[str]) -> str:
    """The user's own columns keep their names."""
    return free_name(f"textmi_{name}", taken) if name in taken else name


def as_paths(output: Output | None) -> list[Path]:
    return [*map(Path, [output] if isinstance(output, str | os.PathLike) else output or ())]


def _table_path(corpus: Reader, paths: Sequence[Path]) -> Path:
    if len(paths) > 1 or Ending.of(paths[0]).format not in FORMATS:
        raise TextmiError(
            f"Cannot write {corpus.name} as {' and '.join(map(str, paths))}. Name one table, which "
            f"must end in {ENDINGS}. Two aligned files can also be "
            "written as two of their kind, and one TMX or XLIFF file as itself, if each unit is "
            "one pair."
        )
    check_table_name(paths[0])
    return paths[0]


def _escaped(raw: str, path: Path) -> str:
    """With backslash escapes for what made the row unreadable, where the file cannot hold it."""
    text, is_tsv = printable(raw), Ending.of(path).format == "tsv"
    return text.replace("\t", r"\t").replace("\n", r"\n") if is_tsv else text


def _check_values(row: Row, ending: str, path: Path) -> None:
    is_json = "json" in ending
    if ending == "parquet" or (is_json and row.json_line):
        return
    if ending == "tsv":
        check_tsv_cells([*row.fields, *row.fields.values()], path, f"line {row.line} of the input")
    for name, value in row.fields.items():
        if ending == "xlsx" and isinstance(value, str):
            stored_text(value, path, f"line {row.line} of the input")
        if _HALF_CHARACTER.search(f"{name}{value}"):
            raise TextmiError(
                f"Cannot write {path}: {name!r}, in line {row.line} of the input, holds half of "
                "a surrogate pair, which is no character. Remove it."
            )
        if not (_fits_json(value) if is_json else _fits_a_cell(value)):
            raise TextmiError(
                f"Cannot write {path}: {name!r}, in line {row.line} of the input, holds a value "
                f"({type(value).__name__}) that .{ending} cannot keep as it is. Write "
                f"{'.jsonl or ' * bool(row.json_line)}.parquet."
            )


def _check_is_decoded(row: Row, path: Path) -> None:
    """Rows from inside a list are written from their fields, and not copied from a table."""
    for name, value in row.fields.items():
        if value is UNDECODED:
            raise TextmiError(
                f"Cannot write {path}: the column {name!r} holds no text, and cannot be repeated "
                f"for each inner record. Drop it, or choose the rows by {option('scores')}."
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
    try:
        tables = corpus.arrow_tables() if corpus.is_arrow else ()
        schema = next((str(table.schema) for table in tables), "")
    except pa.ArrowException:  # a data frame of mixed types, which holds no such column
        return
    if "time64[ns]" in schema:
        raise TextmiError(f"Cannot write {path}: it would lose nanoseconds. Write .parquet.")


def _formula_notice(count: int, path: Path, is_guarded: bool) -> Notice:
    effect = (
        f"in {path} they get a leading apostrophe. To keep them exactly, write .jsonl, .parquet "
        "or the input's own format"
        if is_guarded
        else f"a spreadsheet would run them from {path}, where they stay unchanged"
    )
    return Notice("formula_cells", f"{count:,} cells start as a formula does, so {effect}.")
