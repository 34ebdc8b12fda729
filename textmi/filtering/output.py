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
from numpy.typing import NDArray

from textmi.corpus.packing import Ending
from textmi.corpus.parquet_writing import column_types, write_parquet
from textmi.corpus.rows import Corpus, Row
from textmi.corpus.writing import (
    FORMATS,
    JsonLine,
    OutputRow,
    output_stream,
    spreadsheet_cell,
    write_rows,
)
from textmi.errors import TextmiError
from textmi.filtering.decision import REASONS, Decision
from textmi.notice import Notice

ADDED_COLUMNS: dict[str, type] = {"index": int, "pmi_bits": float, "reason": str}
RAW_COLUMN = "raw"
"""Of a removed row that gave no fields: what stood in the file."""

Output = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
"""One file, or a source's and a target's."""


class RowWriter:
    """Made before any training. It writes everything to nowhere, so that refusals come at once."""

    def __init__(self, corpus: Corpus, kept: Output, removed: Output | None) -> None:
        self._corpus = corpus
        self._kept, self._removed = as_paths(kept), as_paths(removed)
        self.notices: list[Notice] = []
        outputs = [paths for paths in (self._kept, self._removed) if paths]
        self._survey([_table_path(corpus, paths) for paths in outputs if not self._copies(paths)])
        everything = np.ones(self._rows, bool)
        as_if = Decision(np.zeros(self._rows), everything.astype(np.uint8), 0.0)
        with Path(os.devnull).open("wb") as nowhere:
            self._write(self._kept, [nowhere] * len(self._kept), everything)
            self._write(self._removed, [nowhere] * len(self._removed), everything, as_if)

    def write(self, decision: Decision) -> None:
        """No file takes its name before all are whole."""
        with ExitStack() as stack:
            kept, removed = (
                [stack.enter_context(output_stream(path)) for path in paths]
                for paths in (self._kept, self._removed)
            )
            self._write(self._kept, kept, decision.kept)
            self._write(self._removed, removed, ~decision.kept, decision)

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
        reasons: Decision | None = None,
    ) -> None:
        if not paths:
            return
        corpus, path = self._corpus, paths[0]
        try:
            if self._copies(paths):
                corpus.copy_rows(chosen, outs)
            elif corpus.is_arrow and Ending.of(path).format == "parquet":
                write_parquet(outs[0], path, self._arrow_tables(chosen, reasons))
            elif reasons:
                added = self._added_columns(self._has_raw)
                rows = self._removed_rows(chosen, reasons, list(added), path)
                write_rows(outs[0], path, self._columns | added, rows, exact_tsv=True)
            else:
                rows = (self._as_read(row) for row in compress(corpus, chosen))
                header = corpus.has_header
                write_rows(outs[0], path, self._columns, rows, header=header, exact_tsv=True)
        except UnicodeEncodeError as error:
            raise TextmiError(
                f"Cannot write {path}: a row holds {error.object[error.start]!a}, which is no "
                f"character in {error.encoding}. Write .jsonl."
            ) from None

    def _arrow_tables(self, chosen: NDArray[np.bool_], reasons: Decision | None) -> Iterator[Any]:
        import pyarrow as pa

        start, types = 0, (pa.int64(), pa.float64(), pa.string())
        for table in self._corpus.arrow_tables():
            mask = chosen[start : start + len(table)]
            indices, start = (start + np.flatnonzero(mask)).tolist(), start + len(table)
            table = table.filter(pa.array(mask))
            if reasons:
                verdicts = [_verdict(reasons, index) for index in indices]
                for place, name in enumerate(self._added_columns(raw=False)):
                    values = pa.array([verdict[place] for verdict in verdicts], types[place])
                    table = table.append_column(name, values)
            yield table

    def _removed_rows(
        self, chosen: NDArray[np.bool_], reasons: Decision, names: Sequence[str], path: Path
    ) -> Iterator[OutputRow]:
        for index, row in compress(enumerate(self._corpus), chosen):
            values = (*_verdict(reasons, index), row.raw and _printable(row.raw, path))
            added = dict(zip(names, values, strict=False))
            fields = self._named(row.fields) | added
            if row.json_line:
                opened = row.json_line.rstrip().removesuffix("}")
                yield JsonLine(fields, f"{opened}, {json.dumps(added)[1:]}")
            else:
                yield fields

    def _as_read(self, row: Row) -> OutputRow:
        return JsonLine(row.fields, row.json_line) if row.json_line else self._named(row.fields)

    def _added_columns(self, raw: bool) -> dict[str, type]:
        """The user's own columns keep their names."""
        added = ADDED_COLUMNS | ({RAW_COLUMN: str} if raw else {})
        return {self._free_name(name): kind for name, kind in added.items()}

    def _named(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        names = self._corpus.unnamed_columns
        return {names.get(name, name): value for name, value in fields.items()}

    def _free_name(self, name: str) -> str:
        return self._free_name(f"textmi_{name}") if name in self._columns else name


def as_paths(output: Output | None) -> list[Path]:
    return [*map(Path, [output] if isinstance(output, str | os.PathLike) else output or ())]


def _table_path(corpus: Corpus, paths: Sequence[Path]) -> Path:
    if len(paths) > 1 or Ending.of(paths[0]).format not in FORMATS:
        raise TextmiError(
            f"Cannot write {corpus.name} as {' and '.join(map(str, paths))}. Name one table, which "
            "must end in .jsonl, .tsv, .csv, .parquet or .json. Two aligned files can also be "
            "written as two of their kind, and one TMX or XLIFF file as itself, if each unit is "
            "one pair."
        )
    return paths[0]


def _verdict(decision: Decision, index: int) -> tuple[int, float | None, str]:
    bits = float(decision.pmi_bits[index])
    return index, None if math.isnan(bits) else bits, REASONS[decision.reasons[index]]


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


def _check_times(corpus: Corpus, path: Path) -> None:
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
