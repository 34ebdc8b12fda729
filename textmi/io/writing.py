"""Rows out, atomically, in the format and the compression that the file's name asks for."""

import codecs
import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa

from textmi.errors import TextmiError
from textmi.io.files import atomic_path
from textmi.io.packing import Ending, packed_as
from textmi.io.parquet_writing import as_tables, write_parquet

FORMATS = ("jsonl", "ndjson", "json", "tsv", "csv", "parquet")
_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?(e[+-]?\d+)?", re.IGNORECASE)


class JsonLine(NamedTuple):
    """A record with the very line it was read from, which JSON output repeats."""

    fields: Mapping[str, Any]
    line: str


OutputRow = Mapping[str, Any] | JsonLine


def check_table_name(path: Path) -> None:
    if Ending.of(path).format not in FORMATS:
        raise TextmiError(
            f"Cannot write {path}: its name must end in .jsonl, .tsv, .csv, .parquet or .json."
        )


@contextmanager
def output_stream(path: Path) -> Iterator[IO[bytes]]:
    with atomic_path(path) as scratch, scratch.open("wb") as file, packed_as(path, file) as out:
        yield out


def spreadsheet_cell(value: Any) -> str:
    """A cell that no spreadsheet runs as a formula: such text gets a leading apostrophe."""
    text = _cell(value)
    return f"'{text}" if _FORMULA_START.match(text) and not _NUMBER.fullmatch(text) else text


def write_table(
    path: Path, columns: Mapping[str, Any], rows: Iterable[OutputRow], header: bool = True
) -> None:
    """`columns` gives each name's Python or Arrow type, or None where the first values tell."""
    with output_stream(path) as out:
        write_rows(out, path, columns, rows, header=header)


def write_rows(
    out: IO[bytes],
    path: Path,
    columns: Mapping[str, Any],
    rows: Iterable[OutputRow],
    *,
    header: bool = True,
    exact_tsv: bool = False,
) -> None:
    """With `exact_tsv`, a TSV's cells go unguarded against a spreadsheet."""
    ending, text = Ending.of(path).format, codecs.getwriter("utf-8")(out)
    cells = ([_fields(row).get(name) for name in columns] for row in rows)
    if ending == "parquet":
        write_parquet(out, path, as_tables(columns, cells))
    elif ending == "csv":
        table = csv.writer(text)
        table.writerows([map(spreadsheet_cell, columns)] if header else [])
        table.writerows(map(spreadsheet_cell, row) for row in cells)
    elif ending == "tsv":
        as_text = _cell if exact_tsv else spreadsheet_cell
        text.write(_tsv_line(map(as_text, columns), path, 0) if header else "")
        for number, values in enumerate(cells, 1):
            text.write(_tsv_line(map(as_text, values), path, number))
    elif ending == "json":
        text.write("[")
        for place, row in enumerate(rows):
            text.write(f"{',' * (place > 0)}\n{_json(row)}")
        text.write("\n]\n")
    else:
        for row in rows:
            text.write(f"{_json(row)}\n")


def _tsv_line(cells: Iterable[str], path: Path, number: int) -> str:
    texts = list(cells)
    if any("\t" in text or "\n" in text for text in texts):
        raise TextmiError(
            f"Cannot write {path}: row {number} holds a tab or a line break, which TSV cannot. "
            "Write .jsonl, .csv or .parquet."
        )
    return "\t".join(texts) + "\n"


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
    with output_stream(path) as out:
        if Ending.of(path).format == "parquet":
            tables = (pa.Table.from_batches([batch]) for batch in batches)
            write_parquet(out, path, chain([schema.empty_table()], tables))
        else:
            rows = (row for batch in batches for row in batch.to_pylist())
            write_rows(out, path, dict.fromkeys(schema.names), rows)
