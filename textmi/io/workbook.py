"""Writing a table as an Excel workbook, in which text stays text."""

import math
import re
from collections.abc import Callable, Iterable
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from textmi.errors import TextmiError

MAX_SHEET_ROWS = 1 << 20
MAX_CELL_CHARACTERS = 32_767
MAX_EXACT_NUMBER = 10**15
"""All three limits are Excel's own."""
# XML cannot hold these, so a workbook spells them `_x000D_`, and guards text that reads so.
_ESCAPED = re.compile(r"[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_REMEDY = "Write .csv, .jsonl or .parquet."


def check_can_write(path: Path) -> None:
    if not find_spec("openpyxl"):
        raise TextmiError(
            f"Writing {path} needs the `formats` extra: pip install 'textmi[formats]'."
        )


def check_sheet_rows(path: Path, rows: int) -> None:
    if rows >= MAX_SHEET_ROWS:  # the header takes one
        raise TextmiError(f"Cannot write {path}: a sheet has no room for {rows:,} rows. {_REMEDY}")


def stored_text(text: str, path: Path, place: str) -> str:
    """The text as a workbook stores it. openpyxl would cut a long one in silence."""
    text = _ESCAPED.sub(lambda character: f"_x{ord(character[0]):04X}_", text)
    if len(text) > MAX_CELL_CHARACTERS:
        raise TextmiError(
            f"Cannot write {path}: {place} has a cell of over {MAX_CELL_CHARACTERS:,} characters, "
            f"which a sheet cannot hold. {_REMEDY}"
        )
    return text


def write_workbook(
    out: IO[bytes], path: Path, rows: Iterable[Iterable[Any]], as_text: Callable[[Any], str]
) -> None:
    """Writes one sheet. `as_text` spells the values for which Excel has no exact type."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("textmi")

    def cell(value: Any, number: int) -> Any:
        if _has_excel_type(value):
            return value
        text = WriteOnlyCell(sheet, stored_text(as_text(value), path, f"row {number}"))
        text.data_type = "s"  # also where it starts as a formula or an error does
        return text

    try:
        for number, row in enumerate(rows):
            sheet.append([cell(value, number) for value in row])
    finally:
        book.save(out)  # which also removes openpyxl's temporary file


def _has_excel_type(value: Any) -> bool:
    if type(value) is datetime:
        return value.tzinfo is None and not value.microsecond and value.year > 1900
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or (isinstance(value, int) and abs(value) < MAX_EXACT_NUMBER)
