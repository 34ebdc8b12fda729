"""Rows out, atomically, in the format and the compression that the file's name asks for."""

import codecs
import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa

from textmi.errors import TextmiError
from textmi.io import workbook
from textmi.io.files import atomic_paths
from textmi.io.packing import Ending, packed_as
from textmi.io.parquet import as_tables, write_parquet

FORMATS = ("jsonl", "ndjson", "json", "tsv", "csv", "parquet", "xlsx")
ENDINGS = ".jsonl, .tsv, .csv, .parquet, .xlsx or .json"
_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"\s*[+-]?[.,]?\d[\d.,'’\s]*+(e[+-]?\d+)?%?", re.IGNORECASE)


class JsonLine(NamedTuple):
    """A record with the very line it was read from, which JSON output repeats."""

    fields: Mapping[str, Any]
    line: str


OutputRow = Mapping[str, Any] | JsonLine


def check_table_name(path: Path) -> None:
    if Ending.of(path).format not in FORMATS:
        raise TextmiError(f"Cannot write {path}: its name must end in {ENDINGS}.")
    if Ending.of(path).format == "xlsx":
        workbook.check_can_write(path)


def check_row_count(paths: Iterable[Path], rows: int) -> None:
    """Refuses, before they are scored, more rows than one of these outputs can hold."""
    for path in paths:
        if Ending.of(path).format == "xlsx":
            workbook.check_sheet_rows(path, rows)


@contextmanager
def output_streams(paths: Sequence[Path]) -> Iterator[list[IO[bytes]]]:
    """No file takes its name before all are whole and closed."""
    with atomic_paths(paths) as scratches, ExitStack() as stack:
        files = [stack.enter_context(scratch.open("wb")) for scratch in scratches]
        yield [stack.enter_context(packed_as(*each)) for each in zip(paths, files, strict=True)]


def is_formula(text: str) -> bool:
    return bool(_FORMULA_START.match(text)) and not _NUMBER.fullmatch(text)


def spreadsheet_cell(value: Any) -> str:
    """A cell that no spreadsheet runs as a formula: such text gets a leading apostrophe."""
    text = _cell(value)
    return f"'{text}" if is_formula(text) else text


def write_table(path: Path, columns: Mapping[str, Any], rows: Iterable[OutputRow]) -> None:
    """`columns` gives each name's Python or Arrow type, or None where the first values tell."""
    with output_streams([path]) as (out,):
        write_rows(out, path, columns, rows)


def write_rows(
    out: IO[bytes],
    path: Path,
    columns: Mapping[str, Any],
    rows: Iterable[OutputRow],
    guard_formulas: bool = True,
) -> None:
    ending, text = Ending.of(path).format, codecs.getwriter("utf-8")(out)
    cells = ([_fields(row).get(name) for name in columns] for row in rows)
    as_text = spreadsheet_cell if guard_formulas else _cell
    lines = ([*map(as_text, row)] for row in chain([columns], cells))
    if ending == "parquet":
        write_parquet(out, path, as_tables(columns, cells))
    elif ending == "xlsx":
        workbook.write_workbook(out, path, chain([columns], cells), _cell)
    elif ending == "csv":
        csv.writer(text).writerows(lines)
    elif ending == "tsv":
        for number, texts in enumerate(lines):
            check_tsv_cells(texts, path, f"row {number}")
            text.write("\t".join(texts) + "\n")
    elif ending == "json":
        text.write("[")
        for place, row in enumerate(rows):
            text.write(f"{',' * (place > 0)}\n{_json(row)}")
        text.write("\n]\n")
    else:
        for row in rows:
            text.write(f"{_json(row)}\n")


def check_tsv_cells(cells: Iterable[Any], path: Path, place: str) -> None:
    if any(isinstance(cell, str) and ("\t" in cell or "\n" in cell) for cell in cells):
        raise TextmiError(
            f"Cannot write {path}: {place} holds a tab or a line break, which TSV cannot. "
            "Write .jsonl, .csv or .parquet."
        )


def _fields(row: OutputRow) -> Mapping[str, Any]:
    return row.fields if isinstance(row, JsonLine) else row


def _json(value: Any) -> str:
    if isinstance(value, JsonLine):
        return value.line
    return _ENCODER.encode(value)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, default=_plain)


def _cell(value: Any) -> str:
    if value is None:
        return ""
    return _json(value) if isinstance(value, dict | list | bool) else str(value)


def write_batches(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """A table that textmi itself composes, such as per-pair scores."""
    with output_streams([path]) as (out,):
        if Ending.of(path).format == "parquet":
            tables = (pa.Table.from_batches([batch]) for batch in batches)
            write_parquet(out, path, chain([schema.empty_table()], tables))
        else:
            rows = (row for batch in batches for row in batch.to_pylist())
            write_rows(out, path, dict.fromkeys(schema.names), rows)
