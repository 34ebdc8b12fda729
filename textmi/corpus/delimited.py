"""TSV, where a tab always parts cells and quotes are text, and CSV as spreadsheets save it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from textmi.corpus.columns import choose_columns, find_name
from textmi.corpus.lines import MAX_LINE_BYTES, InputFile
from textmi.corpus.rows import Corpus, ReadOptions, Row, make_row
from textmi.errors import TextmiError, option
from textmi.notice import Notice

PREVIEW_ROWS = 50
CSV_DELIMITERS = (",", ";", "\t")
# The csv module ends a row at a lone CR. No valid text holds this surrogate, so it can stand in.
_HIDDEN_CR = "\ud800"
_HEADER_WORD = re.compile(
    r"[a-z]{2,3}([-_][a-z]{2,4})?"
    r"|(source|target|src|tgt|trg|text|sentence|lang|column)[-_ ]?\w{0,9}"
    r"|english|german|deutsch|french|spanish|chinese|russian|original|translation|input|output"
    r"|group|index|question|answer|article|summary|prompt|response|premise|hypothesis",
    re.IGNORECASE,
)
_SPREADSHEET_QUOTED = re.compile(r'"[^"]*(""[^"]*)+"|"[^"]*[,;][^"]*"')


class Cells(NamedTuple):
    line: int
    texts: list[str]
    problem: str | None = None

    @property
    def filled(self) -> int:
        return sum(1 for text in self.texts if text.strip())


class DelimitedFile(Corpus):
    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        super().__init__(file.name, options, [file.path])
        self._file = file
        self._quoted = file.format == "csv"
        self._delimiter = self._choose_delimiter()
        preview = self._preview(self._delimiter)
        if not self._quoted and preview and self._is_quoted_header(preview[0]):
            self._quoted = True
            preview = self._preview(self._delimiter)
        if not preview:
            for row in self._rows(self._delimiter):
                if row.problem:
                    self.bad_row(row.line, row.problem)
            raise TextmiError(f"{self.name} holds no pairs. Check that this is the right file.")
        self._header = self._find_header(preview)
        if self._header:
            self._names = _column_names(self._header, self.name)
        else:
            self._names = [str(place + 1) for place in range(_usual_width(preview))]
            self._note_unsure_header(preview)
        if len(self._names) < 2:
            raise TextmiError(
                f"{self.name}, line {preview[0].line}: only one column. Give two line-aligned "
                f"files or a table of two columns; {option('format')} and {option('delimiter')} "
                "say how to read one."
            )
        whole = [row for row in preview if len(row.texts) == len(self._names)]
        used = [n for place, n in enumerate(self._names) if any(r.texts[place] for r in whole)]
        used = used if len(self._names) > 2 else self._names
        self._columns = choose_columns(self.name, self._names, used, options)
        if not self._header:
            self.unnamed_columns = {self._columns.source: "source", self._columns.target: "target"}
        self._note_spreadsheet_quotes(preview)

    def __iter__(self) -> Iterator[Row]:
        header, columns = self._header, self._columns
        for row in self._rows(self._delimiter):
            if header and row.line <= header.line:
                continue
            if row.problem:
                yield self.bad_row(row.line, row.problem)
            elif not row.filled:
                # In a TSV, as in line-aligned text, a row's index is its line.
                if not self._quoted:
                    yield Row("", "", row.line, skipped="empty")
            elif len(row.texts) != len(self._names):
                cause = "an unquoted delimiter" if self._quoted else "a tab"
                yield self.bad_row(
                    row.line,
                    f"{len(row.texts)} columns where the table has {len(self._names)}. Look for "
                    f"{cause} or a line break inside a text, or a title or note among the rows",
                )
            elif header and row.texts == header.texts:
                yield Row("", "", row.line, skipped="repeated_header")
            else:
                fields = dict(zip(self._names, row.texts, strict=True))
                group = fields[columns.group] if columns.group else None
                yield make_row(
                    fields[columns.source], fields[columns.target], row.line, fields, group
                )

    def _rows(self, delimiter: str) -> Iterator[Cells]:
        if self._quoted:
            return _csv_rows(self._file, self.options.encoding, delimiter)
        lines = self._file.lines(self.options.encoding)
        return (Cells(line.number, line.text.split(delimiter), line.problem) for line in lines)

    def _preview(self, delimiter: str) -> list[Cells]:
        readable = (row for row in self._rows(delimiter) if row.filled and not row.problem)
        return list(islice(readable, PREVIEW_ROWS))

    def _choose_delimiter(self) -> str:
        if chosen := self.options.delimiter:
            if len(chosen := chosen.replace("\\t", "\t")) != 1 or chosen in '"\r\n':
                raise TextmiError(f"{option('delimiter')} takes one character, not {chosen!r}.")
            return chosen
        if not self._quoted:
            return "\t"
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
            preview = self._preview(delimiter)
        except TextmiError:
            return 0  # if no delimiter does better, the same error comes again
        if any(map(self._names_columns, preview)):
            return PREVIEW_ROWS + 1
        width = _usual_width(preview)
        return sum(len(row.texts) == width for row in preview) if width > 1 else 0

    def _names_columns(self, row: Cells) -> bool:
        options = self.options
        flags = (options.source_column, options.target_column, options.group)
        named = [flag for flag in flags if flag and not flag.isdecimal()]
        return any(
            wanted and len(row.texts) > 1 and all(find_name(name, row.texts) for name in wanted)
            for wanted in (named, ["source", "target"])
        )

    def _is_quoted_header(self, row: Cells) -> bool:
        """Quotes around the columns' names, as R writes them, show that quotes are not text."""
        bare = row._replace(texts=[text.strip('"') for text in row.texts])
        return self._names_columns(bare) and not self._names_columns(row)

    def _find_header(self, preview: Sequence[Cells]) -> Cells | None:
        """Rows of a single cell above a header are its title."""
        first = next((row for row in preview if row.filled > 1), preview[0])
        named = next(filter(self._names_columns, preview), None)
        if named and named.line > first.line:
            raise TextmiError(
                f"{self.name}, line {named.line}: this looks like the header, but line "
                f"{first.line} has cells above it. Remove what stands above the header."
            )
        return named or (first if self.options.header else None)

    def _note_unsure_header(self, preview: Sequence[Cells]) -> None:
        first = next((row for row in preview if row.filled > 1), preview[0])
        if all(_HEADER_WORD.fullmatch(text.strip()) for text in first.texts if text.strip()):
            message = (
                f"{self.name}, line {first.line} ({' | '.join(first.texts)}) looks like a header "
                "but was read as a pair. If it is one, pass --header."
            )
            self.notices.append(Notice("possible_header", message))

    def _note_spreadsheet_quotes(self, preview: Sequence[Cells]) -> None:
        quoted = (row for row in preview if any(map(_SPREADSHEET_QUOTED.fullmatch, row.texts)))
        if not self._quoted and (row := next(quoted, None)):
            message = (
                f"{self.name}, line {row.line} is quoted as a spreadsheet would, and in a TSV "
                "quotes are kept as text. If they are not text, pass --format csv."
            )
            self.notices.append(Notice("quoted_tsv", message))


def _usual_width(rows: Sequence[Cells]) -> int:
    counts = Counter(len(row.texts) for row in rows)
    return max(counts, key=lambda width: (counts[width], width > 1, -width), default=0)


def _column_names(header: Cells, where: str) -> list[str]:
    names = [text.strip() or str(place) for place, text in enumerate(header.texts, 1)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise TextmiError(f"{where}, line {header.line}: two columns are {name!r}. Rename one.")
    return names


def _csv_rows(file: InputFile, encoding: str, delimiter: str) -> Iterator[Cells]:
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE_BYTES))
    first_line, characters = 1, 0
    problems: list[str] = []

    def unclosed_quote() -> TextmiError:
        # Never a row to skip: it would take an unknown number of good rows with it.
        return TextmiError(
            f"{file.name}, line {first_line}: a quote opens here and is not properly closed "
            f"within {2 * MAX_LINE_BYTES:,} characters. Close it, or double it if it is text."
        )

    def feed() -> Iterator[str]:
        nonlocal characters
        for line in file.lines(encoding):
            characters += len(line.text) + 1
            if characters > 2 * MAX_LINE_BYTES:
                raise unclosed_quote()
            if line.problem:
                problems.append(line.problem)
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
        yield Cells(first_line, texts, problems[0] if problems else None)
        first_line, characters = reader.line_num + 1, 0
        problems.clear()
