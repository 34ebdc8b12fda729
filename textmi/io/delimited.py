"""TSV and `|||` lines, where quotes are text, and CSV as spreadsheets save it."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from typing import IO

from textmi.errors import Notice, TextmiError, option
from textmi.io.grid import PREVIEW_ROWS, Cells, Grid, preview_of, usual_width
from textmi.io.lines import MAX_LINE_BYTES, InputFile
from textmi.io.options import ReadOptions
from textmi.io.rows import Reader

CSV_DELIMITERS = (",", ";", "\t")
BARS = "|||"
_BARS_WITH_SPACES = re.compile(r" ?\|\|\| ?")
# The csv module ends a row at a lone CR. No valid text holds this surrogate, so it can stand in.
_HIDDEN_CR = "\ud800"
_SPREADSHEET_QUOTED = re.compile(r'"[^"]*(""[^"]*)+"|"[^"]*[,;][^"]*"')


class DelimitedFile(Grid):
    def __init__(
        self, file: InputFile, options: ReadOptions, first_shard: Reader | None = None
    ) -> None:
        super().__init__(file, options)
        self._quoted = file.format == "csv"
        self._delimiter = self._choose_delimiter()
        preview = preview_of(self.cells())
        if not self._quoted and self._delimiter != BARS and preview:
            self._quoted = self._is_quoted_header(preview[0])
        # In a TSV, as in line-aligned text, a row's index is its line.
        self.counts_blank_rows = not self._quoted
        stray = {"\t": "a tab"}.get(self._delimiter, repr(self._delimiter))
        self.wrong_width_cause = (
            f"{'an unquoted delimiter' if self._quoted else stray} or a line break inside a text, "
            "or a title or note among the rows"
        )
        self._lay_out(first_shard)
        self._note_spreadsheet_quotes(preview)

    def cells(self) -> Iterator[Cells]:
        return self._cells(self._delimiter)

    def can_copy_to(self, formats: Sequence[str]) -> bool:
        own = {self._file.format, "txt"} - {"csv", "tsv"}
        return not self._quoted and len(formats) == 1 and formats[0] in own

    def copy_rows(self, chosen: Iterable[bool], outs: Sequence[IO[bytes]]) -> None:
        body = compress((cells for cells, _ in self._rows_with_cells()), chosen)
        rows = chain([self._header] if self._header else [], body)
        self._file.write_lines((f"{row.raw}\n" for row in rows), outs[0])

    def _cells(self, delimiter: str) -> Iterator[Cells]:
        if self._quoted:
            return _csv_rows(self._file, delimiter)
        return _plain_rows(self._file, delimiter)

    def _choose_delimiter(self) -> str:
        if chosen := self.options.delimiter:
            if chosen.strip() == BARS:
                self._quoted = False
                return BARS
            if len(chosen := chosen.replace("\\t", "\t")) != 1 or chosen in '"\r\n':
                raise TextmiError(
                    f"{option('delimiter')} takes one character or {BARS}, not {chosen!r}."
                )
            return chosen
        if not self._quoted:
            return max(("\t", BARS), key=self._fit)
        fits = {delimiter: self._fit(delimiter) for delimiter in CSV_DELIMITERS}
        best = [delimiter for delimiter in fits if fits[delimiter] == max(fits.values())]
        if len(best) > 1 and fits[best[0]] > 0:
            raise TextmiError(
                f"{self.name} reads as a table with either {best[0]!r} or {best[1]!r} between "
                f"its cells. Choose with {option('delimiter')}."
            )
        return best[0]

    def _fit(self, delimiter: str) -> int:
        """How many early rows agree on a width. A header that names the columns settles it."""
        try:
            preview = preview_of(self._cells(delimiter))
        except TextmiError:
            return 0  # if no delimiter does better, the same error comes again
        if any(map(self._names_columns, preview)):
            return PREVIEW_ROWS + 1
        width = usual_width(preview)
        return sum(len(row.texts) == width for row in preview) if width > 1 else 0

    def _is_quoted_header(self, row: Cells) -> bool:
        """Quotes around the columns' names, as R writes them, show that quotes are not text."""
        bare = row._replace(texts=[text.strip('"') for text in row.texts])
        return self._names_columns(bare) and not self._names_columns(row)

    def _note_spreadsheet_quotes(self, preview: Sequence[Cells]) -> None:
        quoted = (row for row in preview if any(map(_SPREADSHEET_QUOTED.fullmatch, row.texts)))
        if not self._quoted and self._delimiter != BARS and (row := next(quoted, None)):
            message = (
                f"{self.name}, line {row.line} is quoted as a spreadsheet would, and in a TSV "
                "quotes are kept as text. If they are not text, pass --format csv."
            )
            self.notices.append(Notice("quoted_tsv", message))


def has_columns(file: InputFile, delimiter: str) -> bool:
    return usual_width(preview_of(_plain_rows(file, delimiter))) > 1


def _plain_rows(file: InputFile, delimiter: str) -> Iterator[Cells]:
    for number, text, problem in file.lines():
        texts = _BARS_WITH_SPACES.split(text) if delimiter == BARS else text.split(delimiter)
        yield Cells(number, texts, problem, text)


def _csv_rows(file: InputFile, delimiter: str) -> Iterator[Cells]:
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE_BYTES))
    first_line, characters = 1, 0
    problems: list[str] = []
    raw_lines: list[str] = []

    def unclosed_quote() -> TextmiError:
        # Never a row to skip: it would take an unknown number of good rows with it.
        return TextmiError(
            f"{file.name}, line {first_line}: a quote opens here and is not properly closed "
            f"within {2 * MAX_LINE_BYTES:,} characters. Close it, or double it if it is text."
        )

    def feed() -> Iterator[str]:
        nonlocal characters
        for line in file.lines():
            characters += len(line.text) + 1
            if characters > 2 * MAX_LINE_BYTES:
                raise unclosed_quote()
            if line.problem:
                problems.append(line.problem)
            raw_lines.append(line.text)
            yield line.text.replace("\r", _HIDDEN_CR) + "\n"

    reader = csv.reader(feed(), delimiter=delimiter, strict=True, skipinitialspace=True)
    while True:
        try:
            texts = [text.replace(_HIDDEN_CR, "\r") for text in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            if reader.line_num > first_line:
                raise unclosed_quote() from None
            texts = []
            problems.append(f"not valid CSV ({error}). Double each quote inside a quoted cell")
        yield Cells(first_line, texts, problems[0] if problems else None, "\n".join(raw_lines))
        first_line, characters = reader.line_num + 1, 0
        problems.clear()
        raw_lines.clear()
