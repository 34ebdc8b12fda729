"""An Excel workbook's sheet of pairs."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time
from itertools import islice
from typing import Any

from textmi.errors import TextmiError, option
from textmi.io.columns import find_column, listed
from textmi.io.lines import MAX_LINE_BYTES, InputFile
from textmi.io.options import ReadOptions
from textmi.io.rows import Reader
from textmi.io.tables import Cells, Grid, preview_of
from textmi.io.workbook import MAX_SHEET_ROWS

MAX_WORKBOOK_BYTES = 128 << 20
"""Unpacked. A workbook keeps its texts in one list, which must be held in memory."""
MAX_COVER_ROWS = 10


class Spreadsheet(Grid):
    def __init__(
        self, file: InputFile, options: ReadOptions, first_shard: Reader | None = None
    ) -> None:
        super().__init__(file, options)
        self._width = 0
        self._sheet = self._choose_sheet({sheet.title: sheet for sheet in self._sheets()})
        self._width = max((len(row.texts) for row in preview_of(self.cells())), default=0)
        self._lay_out(first_shard)

    def place(self, line: int) -> str:
        return f"row {line}"

    def cells(self) -> Iterator[Cells]:
        return self._cells(self._sheet)

    def _choose_sheet(self, sheets: dict[str, Any]) -> Any:
        """A cover has one column, or a few rows beside a sheet whose header names the columns."""
        if self.options.sheet:
            titles = [*filter(None, [find_column(self.options.sheet, list(sheets))])]
        else:
            previews = {title: preview_of(self._cells(sheet)) for title, sheet in sheets.items()}
            sizes = {title: sum(row.filled > 1 for row in previews[title]) for title in sheets}
            named = [title for title in sheets if any(map(self._names_columns, previews[title]))]
            titles = [t for t in sheets if t in named or sizes[t] > MAX_COVER_ROWS * bool(named)]
            titles = titles or list(sheets)[:1]
        if len(titles) != 1:
            raise TextmiError(
                f"{self.name} has the sheets {listed(titles or sheets)}. Choose one with "
                f"{option('sheet')}, by name or by position from 1."
            )
        return sheets[titles[0]]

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
