"""An Excel workbook's first sheet of pairs."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time
from itertools import islice
from typing import Any

from textmi.errors import Notice, TextmiError
from textmi.io.grid import Cells, Grid, preview_of
from textmi.io.lines import MAX_LINE_BYTES, InputFile
from textmi.io.options import ReadOptions
from textmi.io.rows import Reader

MAX_WORKBOOK_BYTES = 128 << 20
"""Unpacked. A workbook keeps its texts in one list, which must be held in memory."""
MAX_SHEET_ROWS = 1 << 20  # Excel's own


class Spreadsheet(Grid):
    def __init__(
        self, file: InputFile, options: ReadOptions, first_shard: Reader | None = None
    ) -> None:
        super().__init__(file, options)
        self._width = 0
        previews = {sheet: preview_of(self._cells(sheet)) for sheet in self._sheets()}
        sheets = [sheet for sheet, preview in previews.items() if preview]
        if not sheets:
            raise TextmiError(f"{self.name} holds no pairs. Check that this is the right file.")
        self._sheet = max(sheets, key=lambda sheet: self._promise(previews[sheet]))
        others = [sheet for sheet in sheets if sheet is not self._sheet]
        self._width = max(len(row.texts) for row in preview_of(self.cells()))
        self._lay_out(first_shard)
        if others:
            message = (
                f"{self.name}: read the sheet {self._sheet.title!r}, and not "
                f"{', '.join(repr(sheet.title) for sheet in others)}. To read another, save it as "
                "a file of its own."
            )
            self.notices.append(Notice("other_sheets", message))

    def place(self, line: int) -> str:
        return f"row {line}"

    def cells(self) -> Iterator[Cells]:
        return self._cells(self._sheet)

    def _promise(self, preview: list[Cells]) -> tuple[bool, bool]:
        """A header that names the columns counts most; a cover sheet has no second column."""
        return any(map(self._names_columns, preview)), any(row.filled > 1 for row in preview)

    def _sheets(self) -> list[Any]:
        try:
            import defusedxml  # noqa: F401  (with it, openpyxl expands no entities)
            import openpyxl
        except ImportError:
            raise TextmiError(
                f"Reading {self.name} needs the `formats` extra: pip install 'textmi[formats]'."
            ) from None
        with self._file.open_bytes() as raw:
            content = io.BytesIO(raw.read(MAX_WORKBOOK_BYTES + 1))
        self._check_size(content.getbuffer().nbytes)
        with self._reading(), warnings.catch_warnings(action="ignore"):  # all are about styles
            self._check_size(sum(part.file_size for part in zipfile.ZipFile(content).infolist()))
            book = openpyxl.load_workbook(content, read_only=True, data_only=True, keep_links=False)
            return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes > MAX_WORKBOOK_BYTES:
            raise TextmiError(
                f"{self.name} unpacks to over the limit of {MAX_WORKBOOK_BYTES:,} bytes. Save the "
                "sheet as CSV, which has no such limit."
            )

    def _cells(self, sheet: Any) -> Iterator[Cells]:
        from openpyxl.utils.escape import unescape

        with self._reading():
            sheet.reset_dimensions()  # some programs state a size that leaves out rows
            for number, row in enumerate(islice(sheet.iter_rows(), MAX_SHEET_ROWS + 1), 1):
                if number > MAX_SHEET_ROWS:
                    raise ValueError(f"over the limit of {MAX_SHEET_ROWS:,} rows")
                values = [unescape(c.value) if isinstance(c.value, str) else c.value for c in row]
                while len(values) > self._width and values[-1] in (None, ""):
                    values.pop()
                values += [None] * (self._width - len(values))
                texts = [*map(_as_shown, values)]
                raw = "\t".join(texts)
                yield Cells(number, texts, _problem(row, raw), raw, values)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except TextmiError:
            raise
        except Exception as error:  # openpyxl lets through whatever its parsers raise
            raise TextmiError(
                f"{self.name} cannot be read as an Excel workbook ({error.__cause__ or error}). "
                "Save it again as .xlsx, with no password."
            ) from None


def _problem(row: Any, raw: str) -> str | None:
    for cell in row:
        if cell.data_type == "e":
            return f"cell {cell.coordinate} holds the error {cell.value}. Type its text again"
    try:
        size_bytes = len(raw.encode())
    except UnicodeEncodeError:
        return "a cell holds half of a surrogate pair, which is no character"
    return f"over the limit of {MAX_LINE_BYTES:,} bytes" if size_bytes > MAX_LINE_BYTES else None


def _as_shown(value: Any) -> str:
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return "" if value is None else str(value).upper() if isinstance(value, bool) else str(value)
