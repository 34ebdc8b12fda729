"""Rows out, atomically, in the format that the file's name asks for."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from textmi.errors import TextmiError
from textmi.files import atomic_path, check_output

FORMATS = (".jsonl", ".tsv", ".csv", ".parquet")
PARQUET_GROUP_ROWS = 10_000
_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?(e[+-]?\d+)?", re.IGNORECASE)


class JsonLine(NamedTuple):
    """A record with the very line it was read from, which JSON Lines output repeats."""

    fields: Mapping[str, Any]
    line: str


OutputRow = Mapping[str, Any] | JsonLine


def check_table_output(path: Path, inputs: Iterable[Path]) -> None:
    check_output(path, inputs)
    if path.suffix.lower() not in FORMATS:
        raise TextmiError(f"Cannot write {path}: its name must end in {', '.join(FORMATS)}.")


def spreadsheet_cell(value: Any) -> str:
    """A cell that no spreadsheet runs as a formula: such text gets a leading apostrophe."""
    text = _cell(value)
    return f"'{text}" if _FORMULA_START.match(text) and not _NUMBER.fullmatch(text) else text


def tsv_line(values: Iterable[Any], path: Path, number: int) -> str:
    cells = [_cell(value) for value in values]
    if any("\t" in cell or "\n" in cell for cell in cells):
        raise TextmiError(
            f"Cannot write {path}: row {number} holds a tab or a line break, which TSV cannot. "
            "Write .jsonl, .csv or .parquet."
        )
    return "\t".join(cells) + "\n"


def write_table(
    path: Path, columns: Mapping[str, type | None], rows: Iterable[OutputRow], header: bool = True
) -> None:
    """`columns` gives each name's type, or None where the values tell."""
    suffix = path.suffix.lower()
    cells = ([_fields(row).get(name) for name in columns] for row in rows)
    with atomic_path(path) as scratch:
        if suffix == ".parquet":
            _write_parquet(scratch, path, columns, cells)
            return
        with scratch.open("w", encoding="utf-8", newline="") as out:
            if suffix == ".jsonl":
                out.writelines(f"{_json(row)}\n" for row in rows)
            elif suffix == ".tsv":
                out.write(tsv_line(columns, path, 0) if header else "")
                out.writelines(tsv_line(row, path, number) for number, row in enumerate(cells, 1))
            else:
                table = csv.writer(out)
                table.writerows([map(spreadsheet_cell, columns)] if header else [])
                table.writerows(map(spreadsheet_cell, row) for row in cells)


def _fields(row: OutputRow) -> Mapping[str, Any]:
    return row.fields if isinstance(row, JsonLine) else row


def _json(value: Any) -> str:
    if isinstance(value, JsonLine):
        return value.line
    return json.dumps(value, ensure_ascii=False, default=str)


def _cell(value: Any) -> str:
    if value is None:
        return ""
    return _json(value) if isinstance(value, dict | list | bool) else str(value)


def _write_parquet(
    scratch: Path, path: Path, columns: Mapping[str, type | None], cells: Iterator[list[Any]]
) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    known: dict[object, Any] = {int: pa.int64(), float: pa.float64(), str: pa.string()}
    known |= {list[str]: pa.list_(pa.string()), list[float]: pa.list_(pa.float64())}
    rows = list(islice(cells, PARQUET_GROUP_ROWS))
    try:
        types = [
            known.get(kind) or pa.array([row[place] for row in rows]).type
            for place, kind in enumerate(columns.values())
        ]
        types = [pa.string() if pa.types.is_null(kind) else kind for kind in types]
        schema = pa.schema(zip(columns, types, strict=True))
        with pyarrow.parquet.ParquetWriter(scratch, schema) as writer:
            while rows:
                writer.write_table(pa.table(list(zip(*rows, strict=True)), schema=schema))
                rows = list(islice(cells, PARQUET_GROUP_ROWS))
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise TextmiError(
            f"Cannot write {path}: a column has no single type ({error}). Write .jsonl."
        ) from None
