"""Tables of cells, and whether their first row is a header. TSV, `|||` lines and CSV."""

import csv
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import IO, Any, NamedTuple

import regex

from textmi.errors import TextmiError, option
from textmi.io.columns import NUMBER, choose_columns, listed, names_columns
from textmi.io.lines import MAX_LINE_BYTES, InputFile
from textmi.io.options import ReadOptions
from textmi.io.packing import Ending
from textmi.io.records import Table
from textmi.io.rows import BadRow, Reader, Row

PREVIEW_ROWS = 50
MAX_COLUMNS = 1 << 14  # Excel's own
MAX_NAME_WORDS = 4
CSV_DELIMITERS = (",", ";", "\t")
BARS = "|||"
_BARS_WITH_SPACES = re.compile(r" ?\|\|\| ?")
# The csv module ends a row at a lone CR. No valid text holds this surrogate, so it can stand in.
_HIDDEN_CR = "\ud800"
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_LANGUAGE_CODE = re.compile(r"([a-z]{2}|[A-Z]{2})([-_][A-Za-z]{2,4})?|[a-z]{3}_[A-Z][a-z]{3}")
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = regex.compile(rf"[{_UNSPACED}]{{1,4}}|[^\s{_UNSPACED}]+")
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}…][\p{P}\s]{0,3}$")


class Cells(NamedTuple):
    line: int
    texts: list[str]
    problem: str | None = None
    raw: str = ""
    values: Sequence[Any] | None = None
    """Where cells have types."""

    @property
    def filled(self) -> int:
        return len([*filter(str.strip, self.texts)])


def preview_of(rows: Iterable[Cells]) -> list[Cells]:
    return list(islice((row for row in rows if row.filled and not row.problem), PREVIEW_ROWS))


def usual_width(rows: Sequence[Cells]) -> int:
    counts = Counter(len(row.texts) for row in rows)
    return max(counts, key=lambda width: (counts[width], width > 1, -width), default=0)


def is_header(first: Sequence[str], rest: Sequence[Sequence[str]], expected: bool) -> bool | None:
    """By the row's shape beside the others, or None if that cannot tell.

    Where a header is `expected`, names that differ from the rest in any way are one. Elsewhere
    they must differ as no short pair would.
    """
    names = [name for name in map(str.strip, first[:100]) if name]
    if not names:
        return False
    if expected and names == [str(place) for place in range(len(names))]:
        return True  # as pandas names columns
    columns = zip(first[:100], zip(*rest, strict=True), strict=False)
    signs = [_differences(name.strip(), cells) for name, cells in columns if name.strip()]
    are_names = [*map(_may_be_name, names)]
    if any("number" in own for own in signs) and 2 * sum(are_names) > len(names):
        return True
    if not all(are_names):
        return None if expected and any(are_names) and signs and all(signs) else False
    words = [name.casefold().split() for name in names]
    are_single = all(len(own) == 1 for own in words)
    shared = {*words[0]}.intersection(*words[1:])
    share_a_word = (
        any(map(str.isalpha, shared)) and max(map(len, words)) == 2 and words[0] != words[-1]
    )
    share_a_case = len({*map(_case, names)}) == 1
    if expected and any(signs):
        return min(map(len, words)) <= 2 or None
    if expected:  # a list of words may have a header of the same shape
        return None if are_single and share_a_case else False
    if not (are_single or share_a_word):
        return False
    if share_a_case and any({"length", "case"} <= own for own in signs):
        return True
    are_codes = [all(map(_LANGUAGE_CODE.fullmatch, row)) for row in (names, *rest)]
    return None if any(signs) or (rest and are_codes[0] and not any(are_codes[1:])) else False


def _may_be_name(text: str) -> bool:
    is_short = len(text) <= 60 and len(_WORD.findall(text)) <= MAX_NAME_WORDS
    return is_short and any(map(str.isalpha, text)) and not _SENTENCE_END.search(text)


def _differences(name: str, column: Sequence[str]) -> set[str]:
    """What sets the first cell apart from at least nine in ten of those below it."""
    cells = [cell for cell in map(str.strip, column) if cell]
    words = len(_WORD.findall(name[:200]))
    alike: dict[str, Callable[[str], object]] = {
        "number": lambda cell: not NUMBER.fullmatch(cell) or NUMBER.fullmatch(name),
        "length": lambda cell: len(_WORD.findall(cell[:200])) < 2 * words,
        "case": lambda cell: _case(cell) in (_case(name), None) or not _case(name),
        "ending": lambda cell: not _SENTENCE_END.search(cell[-4:]),
    }
    return {sign for sign, test in alike.items() if 10 * len([*filter(test, cells)]) < len(cells)}


def _case(text: str) -> str | None:
    letter = next(filter(str.isalpha, text[:20]), "")
    return "upper" if letter.isupper() else "lower" if letter.islower() else None


class Grid(Table):
    expects_header = True
    counts_blank_rows = False
    wrong_width_cause = "a title or note among the rows"

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        super().__init__(file.name, options, file.paths)
        self._file = file

    @abstractmethod
    def cells(self) -> Iterator[Cells]: ...

    def _lay_out(self, first_shard: Reader | None) -> None:
        """A later shard with no header of its own, as `split` leaves it, takes the first's."""
        preview = preview_of(self.cells())
        for row in islice(self.cells(), PREVIEW_ROWS):
            if row.problem and not preview:  # there is no readable row to skip to
                raise TextmiError(f"{self.name}, {self.place(row.line)}: {row.problem}.")
            if row.problem:
                self.bad_row(row.line, row.problem)
        if not preview:
            raise TextmiError(f"{self.name} holds no pairs. Check that this is the right file.")
        if usual_width(preview) > MAX_COLUMNS:
            raise TextmiError(
                f"{self.name} has over the limit of {MAX_COLUMNS:,} columns. Put one pair in a row."
            )
        earlier = first_shard if isinstance(first_shard, Grid) else None
        self._header: Cells | None = self._find_header(preview, earlier)
        names = earlier._names if earlier and earlier._header else []
        if self._header:
            names = _column_names(self._header, self.name)
        self._names: list[str] = names or [str(n + 1) for n in range(usual_width(preview))]
        if len(self._names) < 2:
            raise TextmiError(
                f"{self.name}, {self.place(preview[0].line)}: only one column. Give two "
                f"line-aligned files or a table of two columns; {option('format')} and "
                f"{option('delimiter')} say how to read one."
            )
        body = _below(self._header, preview, len(self._names)) or [[""] * len(self._names)]
        cells = dict(zip(self._names, zip(*body, strict=True), strict=True))
        columns = choose_columns(self.name, cells, self.options)
        columns_read = columns.among(cells)
        if not names and len(columns.sources) == 1 and columns.target not in columns.sources:
            usual = {columns.sources[0]: "source", columns.target: "target"}
            self._names = [usual.get(name, name) for name in self._names]
            group = usual.get(columns.group or "", columns.group)
            columns = columns._replace(sources=("source",), target="target", group=group)
            if columns_read == ("1", "2"):  # as plain as pairs of strings
                columns_read = ("source", "target")
        openers = tuple(name for name in columns.openers if name in cells)
        self._use(columns._replace(openers=openers), columns_read)

    def _find_header(self, preview: Sequence[Cells], earlier: "Grid | None") -> Cells | None:
        """Rows of a single cell above a header are its title."""
        if self.options.no_header:
            return None
        first, *later = [row for row in preview if row.filled > 1] or preview
        named = next(filter(self._names_columns, preview), None)
        if named and named.line <= first.line:
            return named
        if not named and (self.options.header or (earlier and first.texts == earlier._names)):
            return first
        if named:
            raise self._header_too_low(first, named, "no_header")
        rest = _below(first, preview, len(first.texts))
        verdict = is_header(first.texts, rest, self.expects_header and not earlier)
        if verdict is None and not earlier and len(first.texts) > 1:
            raise TextmiError(
                f"{self.name}, {self.place(first.line)}: {listed(first.texts)} may be a header or "
                f"a pair. Pass {option('header', True)} or {option('no_header', True)}."
            )
        if self.expects_header and len(rest) > 2 and is_header(rest[0], rest[1:], False):
            raise self._header_too_low(first, later[0] if later else first, "header")
        return first if verdict else None

    def _header_too_low(self, first: Cells, header: Cells, otherwise: str) -> TextmiError:
        return TextmiError(
            f"{self.name}, {self.place(header.line)}: this looks like the header, but "
            f"{self.place(first.line)} has cells above it. Remove what stands above the header, or "
            f"if it is a pair, pass {option(otherwise, True)}."
        )

    def _names_columns(self, row: Cells) -> bool:
        return names_columns(row.texts, self.options)

    def __iter__(self) -> Iterator[Row]:
        top = self._header.line if self._header else 0
        for cells in self.cells():
            if cells.line <= top:
                continue
            if cells.problem:
                yield self.bad_row(cells.line, cells.problem, raw=cells.raw)
            elif any(map(str.strip, cells.texts)):
                try:
                    yield self._row_of(cells)
                except BadRow as problem:
                    yield self.bad_row(cells.line, problem, raw=cells.raw)
            elif self.counts_blank_rows:
                yield Row("", "", cells.line, skipped="empty")

    def _row_of(self, row: Cells) -> Row:
        if len(row.texts) != len(self._names):
            raise BadRow(
                f"{len(row.texts)} columns where the table has {len(self._names)}. Look for "
                f"{self.wrong_width_cause}"
            )
        if self._header and row.texts == self._header.texts:
            return Row("", "", row.line, skipped="repeated_header", raw=row.raw)
        texts: dict[Any, str] = dict(zip(self._names, row.texts, strict=True))
        fields = dict(zip(self._names, row.values, strict=True)) if row.values else texts
        sources, target, group, _, openers, _ = self._columns
        if openers or len(sources) > 1:
            return self._row(texts, row.line, fields)
        text = self.options.target_text(texts[target])
        return self.make_row(texts[sources[0]], text, row.line, fields, texts.get(group))


def _below(header: Cells | None, rows: Sequence[Cells], width: int) -> list[list[str]]:
    body = [r for r in rows if not header or (r.line > header.line and r.texts != header.texts)]
    return [row.texts for row in body if len(row.texts) == width]


def _column_names(header: Cells, where: str) -> list[str]:
    names = [text.strip() or str(place) for place, text in enumerate(header.texts, 1)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise TextmiError(f"{where}, line {header.line}: two columns are {name!r}. Rename one.")
    return names


class DelimitedFile(Grid):
    def __init__(
        self, file: InputFile, options: ReadOptions, first_shard: Reader | None = None
    ) -> None:
        super().__init__(file, options)
        self._quoted = self.expects_header = file.format == "csv"
        self._quotes_are_text = True
        self._delimiter = self._choose_delimiter()
        if not self._quoted and self._delimiter != BARS:
            self._settle_quotes(preview_of(self.cells()))
        # In a TSV, as in line-aligned text, a row's index is its line.
        self.counts_blank_rows = not self._quoted
        stray = {"\t": "a tab"}.get(self._delimiter, repr(self._delimiter))
        self.wrong_width_cause = (
            f"{'an unquoted delimiter' if self._quoted else stray} or a line break inside a text, "
            "or a title or note among the rows"
        )
        if not self._quoted:
            self.wrong_width_cause += f". If quotes enclose cells, pass {option('format', 'csv')}"
        self._lay_out(first_shard)

    def cells(self) -> Iterator[Cells]:
        rows = self._cells(self._delimiter)
        return rows if self._quoted or self._quotes_are_text else self._refusing_escapes(rows)

    def can_copy_to(self, formats: Sequence[str]) -> bool:
        own = {self._file.format, Ending.of(self._file.name).format}
        if self._file.format != "csv":
            own |= {"txt", "tsv", "tab"} if self._delimiter == "\t" else {"txt"}
        return len(formats) == 1 and formats[0] in own

    def copy_rows(self, chosen: Iterable[bool], outs: Sequence[IO[bytes]]) -> None:
        self.copy_shards([self], chosen, outs[0])

    @property
    def layout(self) -> tuple[object, ...]:
        """What shards must share for their lines to make one file."""
        return self._names, self._delimiter, self._quoted, self._file.encoding, self._file.line_end

    def copy_shards(
        self, shards: Sequence["DelimitedFile"], chosen: Iterable[bool], out: IO[bytes]
    ) -> None:
        """The lines of the chosen rows, under this file's header."""

        def lines(keep: Iterator[bool]) -> Iterator[str]:
            lacking = ""
            for shard in shards:
                starts = zip((row.line for row in shard), map(bool, keep), strict=False)
                for line in filter(None, shard._file.chosen_lines(starts, top=shard is self)):
                    yield lacking + line
                    lacking = "" if line[-1] in "\r\n\ufeff" else self._file.line_end

        self._file.write_lines(lines(iter(chosen)), out)

    def _cells(self, delimiter: str) -> Iterator[Cells]:
        return (_csv_rows if self._quoted else _plain_rows)(self._file, delimiter)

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

    def _settle_quotes(self, preview: Sequence[Cells]) -> None:
        """A TSV's quotes are text, unless R, pandas or a spreadsheet has plainly put them there."""
        cells = [text for row in preview for text in row.texts if text]
        quoting = [text for text in cells if '"' in text]
        self._quotes_are_text = bool(self.options.format) or not all(
            map(_QUOTED.fullmatch, quoting)
        )
        if not quoting:
            return
        first = preview[0].texts
        bare, *rest = [
            [t.strip('"') for t in r.texts] for r in preview if len(r.texts) == len(first)
        ]
        is_named = names_columns(bare, self.options) or is_header(bare, rest, False)
        is_every_cell = len(quoting) == len(cells) and len(preview) > 2
        self._quoted = bool(is_named and all(map(_QUOTED.fullmatch, first))) or (
            not self._quotes_are_text and (is_every_cell or any(map(_is_escaped, quoting)))
        )

    def _refusing_escapes(self, rows: Iterable[Cells]) -> Iterator[Cells]:
        """For a file whose first rows did not show what its quotes are."""
        for row in rows:
            if '""' in row.raw and any(map(_is_escaped, row.texts)):
                raise TextmiError(
                    f"{self.name}, line {row.line} is quoted as a spreadsheet would. Pass "
                    f"{option('format', 'csv')} if it is, or {option('format', 'tsv')} if its "
                    "quotes are text."
                )
            yield row


def _is_escaped(cell: str) -> bool:
    return '""' in cell[1:-1] and bool(_QUOTED.fullmatch(cell))


def has_columns(file: InputFile, delimiter: str) -> bool:
    return usual_width(preview_of(_plain_rows(file, delimiter))) > 1


def _plain_rows(file: InputFile, delimiter: str) -> Iterator[Cells]:
    for number, text, problem, _ in file.lines():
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
