"""Tables of cells, as delimited files and spreadsheets hold them: their header and their rows."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from textmi.errors import Notice, TextmiError, option
from textmi.io.columns import (
    INSTRUCTION,
    LABEL,
    choose_columns,
    find_name,
    joined,
    likely_texts,
    unlikely_texts,
)
from textmi.io.lines import InputFile
from textmi.io.options import ReadOptions
from textmi.io.rows import Reader, Row, make_row

PREVIEW_ROWS = 50
_HEADER_WORD = re.compile(
    r"[a-z]{2,3}([-_][a-z]{2,4})?"
    r"|(source|target|src|tgt|trg|text|sentence|lang|column)[-_ ]?\w{0,9}"
    r"|english|german|deutsch|french|spanish|chinese|russian|original|translation|input|output"
    r"|group|index|question|answer|article|summary|prompt|response|premise|hypothesis",
    re.IGNORECASE,
)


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


class Grid(Reader):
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
        if not preview:
            for row in self.cells():
                if row.problem:
                    self.bad_row(row.line, row.problem)
            raise TextmiError(f"{self.name} holds no pairs. Check that this is the right file.")
        self._header = self._find_header(preview)
        names = first_shard._names if isinstance(first_shard, Grid) and first_shard._header else []
        if self._header:
            names = _column_names(self._header, self.name)
        self._names: list[str] = names or [str(n + 1) for n in range(usual_width(preview))]
        if not names:
            self._note_unsure_header(preview)
        if len(self._names) < 2:
            raise TextmiError(
                f"{self.name}, {self.place(preview[0].line)}: only one column. Give two "
                f"line-aligned files or a table of two columns; {option('format')} and "
                f"{option('delimiter')} say how to read one."
            )
        self._choose_columns([row for row in preview if len(row.texts) == len(self._names)])
        if not names and len(self._columns.sources) == 1:
            self.unnamed_columns = dict(zip(self.text_names, ("source", "target"), strict=True))
        self.has_header = bool(names)

    def _choose_columns(self, whole: Sequence[Cells]) -> None:
        names = self._names
        used = [name for place, name in enumerate(names) if any(row.texts[place] for row in whole)]
        used = used if len(names) > 2 and whole else names
        self._columns = choose_columns(self.name, names, likely_texts(used), self.options)
        self.text_names = (*self._columns.sources, self._columns.target)
        body = [row for row in whole if not self._header or row.line > self._header.line]
        cells = {name: [row.texts[names.index(name)] for row in body] for name in used}
        self.notices += unlikely_texts(self.name, self._columns, cells, self.options)

    def __iter__(self) -> Iterator[Row]:
        return (row for _, row in self._rows_with_cells())

    def _rows_with_cells(self) -> Iterator[tuple[Cells, Row]]:
        for cells in self.cells():
            is_body = not self._header or cells.line > self._header.line
            if is_body and (cells.problem or cells.filled or self.counts_blank_rows):
                yield cells, self._row(cells)

    def _row(self, row: Cells) -> Row:
        if row.problem:
            return self.bad_row(row.line, row.problem, raw=row.raw)
        if not row.filled:
            return Row("", "", row.line, skipped="empty")
        if len(row.texts) != len(self._names):
            problem = (
                f"{len(row.texts)} columns where the table has {len(self._names)}. Look for "
                f"{self.wrong_width_cause}"
            )
            return self.bad_row(row.line, problem, raw=row.raw)
        texts = dict(zip(self._names, row.texts, strict=True))
        if self._header and row.texts == self._header.texts:
            return Row("", "", row.line, skipped="repeated_header", raw=row.raw)
        fields = dict(zip(self._names, row.values, strict=True)) if row.values else texts
        sources, target, group, _ = self._columns
        source = texts[sources[0]]
        if len(sources) > 1:
            source = joined(texts.get(name, "") for name in sources)
        text = self.options.target_text(texts[target])
        return make_row(source, text, row.line, fields, texts[group] if group else None)

    def _names_columns(self, row: Cells) -> bool:
        options = self.options
        flags = (
            *options.source_columns,
            options.target_column,
            options.group,
            options.given_column,
        )
        named = [flag for flag in flags if flag and not flag.isdecimal()]
        return any(
            wanted and len(row.texts) > 1 and all(find_name(name, row.texts) for name in wanted)
            for wanted in (
                named,
                ["source", "target"],
                [INSTRUCTION, "output"],
                [LABEL] * options.labels,
            )
        )

    def _find_header(self, preview: Sequence[Cells]) -> Cells | None:
        """Rows of a single cell above a header are its title."""
        first = next((row for row in preview if row.filled > 1), preview[0])
        named = next(filter(self._names_columns, preview), None)
        if named and named.line > first.line:
            raise TextmiError(
                f"{self.name}, {self.place(named.line)}: this looks like the header, but "
                f"{self.place(first.line)} has cells above it. Remove what stands above the header."
            )
        return named or (first if self.options.header else None)

    def _note_unsure_header(self, preview: Sequence[Cells]) -> None:
        first = next((row for row in preview if row.filled > 1), preview[0])
        if all(_HEADER_WORD.fullmatch(text.strip()) for text in first.texts if text.strip()):
            message = (
                f"{self.name}, {self.place(first.line)} ({' | '.join(first.texts)}) looks like a "
                "header but was read as a pair. If it is one, pass --header."
            )
            self.notices.append(Notice("possible_header", message))


def preview_of(rows: Iterable[Cells]) -> list[Cells]:
    return list(islice((row for row in rows if row.filled and not row.problem), PREVIEW_ROWS))


def usual_width(rows: Sequence[Cells]) -> int:
    counts = Counter(len(row.texts) for row in rows)
    return max(counts, key=lambda width: (counts[width], width > 1, -width), default=0)


def _column_names(header: Cells, where: str) -> list[str]:
    names = [text.strip() or str(place) for place, text in enumerate(header.texts, 1)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise TextmiError(f"{where}, line {header.line}: two columns are {name!r}. Rename one.")
    return names
