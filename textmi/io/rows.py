"""What every reader yields."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import IO, Any, NamedTuple

import regex

from textmi.errors import Notice, TextmiError, option
from textmi.io.lines import InputFile
from textmi.io.options import ReadOptions
from textmi.scorer import Example

SKIP_REASONS = (
    "empty",
    "bad_row",
    "too_long",
    "repeated_header",
    "copy_across_splits",
    "example",
    "no_context",
    "unseen_label",
    "not_text",
    "untranslated",
    "leaked",
    "not_sampled",
)
"""Stored by position, so add new reasons at the end."""
CHUNK_ROWS = 4096
CHUNK_CHARACTERS = 4_000_000
MAX_MARKS = 255
"""On one letter. NFC sorts them in quadratic time."""
_TOO_MANY_MARKS = regex.compile(rf"(?<!\p{{M}})\p{{M}}{{{MAX_MARKS + 1}}}")
_VISIBLE = regex.compile(r"[^\s\p{Control}\p{Default_Ignorable_Code_Point}]")


class Row(NamedTuple):
    source: str
    target: str
    line: int
    """Where it starts in its file, or its place in its dataset, from 1."""
    group: str | None = None
    skipped: str | None = None
    fields: Mapping[str, Any] = {}
    """Every column, as it was read."""
    json_line: str | None = None
    """The line that it came from, if that was JSON."""
    raw: str | None = None
    """What stood in the file, where that gave no fields."""
    given: str | None = None
    turns: str | None = None
    """Of a conversation, the turns before the target: a JSON list of `role` and `content`."""

    @property
    def example(self) -> Example:
        return Example(self.source, self.target, self.given, self.turns)


class BadRow(Exception):
    """One row cannot be read; the rest of its file can."""


class JsonNumber(str):
    """A number as it was typed: `1e3` must not become `1000.0`."""


def clean(text: str) -> str:
    if len(text) > MAX_MARKS and not text.isascii() and _TOO_MANY_MARKS.search(text):
        raise BadRow(f"a letter has over the limit of {MAX_MARKS} combining marks")
    return unicodedata.normalize("NFC", text).strip()


def joined(texts: Iterable[str]) -> str:
    """Several texts as one, with a blank line between those that are not empty."""
    return "\n\n".join(filter(str.strip, texts))


def text_hash(*texts: str) -> int:
    """64 bits that are the same on every machine. No UTF-8 text holds the byte between texts."""
    digest = blake2b(b"\xff".join(map(str.encode, texts)), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def example_hash(example: Example) -> int:
    return text_hash(*[text for text in example[:3] if text is not None])


def in_chunks(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Runs of rows small enough to tokenise at once. Their bounds depend on the rows alone."""
    chunk: list[Row] = []
    characters = 0
    for row in rows:
        chunk.append(row)
        characters += len(row.source) + len(row.target) + len(row.given or "")
        if len(chunk) == CHUNK_ROWS or characters >= CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


class Reader(ABC):
    """Rows that can be read any number of times, without being held in memory."""

    index: Any = None
    """A pandas input's own index."""
    frame_columns: Sequence[str] = ()
    """The names of such a frame\'s columns."""
    as_read: "Reader | None" = None
    """Where a third text or other groups were asked for, the corpus without them."""
    is_arrow = False
    """Whether it has `arrow_tables`."""
    has_targets = True
    text_names: tuple[str, ...] = ()
    """The columns of the source, then that of the target."""
    given_name: str | None = None
    is_stored = False
    """Whether another process can read it."""
    ending = ""
    """Of a table in a file, such as `tsv.gz`."""
    table_file: InputFile | None = None
    """Of a table in a file, that file."""
    has_inner_rows = False
    """Whether its rows are the items of a list in each record."""
    shards: Sequence["Reader"] = ()

    def __init__(
        self, name: str, options: ReadOptions | None = None, paths: Sequence[Path] = ()
    ) -> None:
        self.name = name
        self.options = options or ReadOptions()
        self.paths = tuple(paths)
        self.notices: list[Notice] = []

    @abstractmethod
    def __iter__(self) -> Iterator[Row]: ...

    @property
    def files(self) -> Sequence["Reader"]:
        """Its rows again, as readers that need nothing of each other."""
        return self.shards or [self]

    def arrow_tables(self) -> Iterator[Any]:
        """Its rows, a few at a time, in the types that they are stored in."""
        raise NotImplementedError

    def can_copy_to(self, formats: Sequence[str]) -> bool:
        """Whether files with those endings can take `copy_rows`."""
        return False

    def copy_rows(self, chosen: Iterable[bool], outs: Sequence[IO[bytes]]) -> None:
        """Its own files again, with the chosen rows alone. `chosen` is read once for each file."""
        raise NotImplementedError

    def place(self, line: int) -> str:
        """A row's place, for a message."""
        return f"line {line}"

    def warn(self, code: str, message: str) -> None:
        if all(notice.code != code for notice in self.notices):
            self.notices.append(Notice(code, message))

    def make_row(
        self,
        source: str,
        target: str,
        line: int,
        fields: Mapping[str, Any],
        group: str | None = None,
        json_line: str | None = None,
    ) -> Row:
        try:
            source, target, group = clean(source), clean(target), group and clean(group)
        except BadRow as problem:
            return self.bad_row(line, problem, raw=json_line or fields)
        skipped = None if _VISIBLE.search(source) and _VISIBLE.search(target) else "empty"
        return Row(source, target, line, group or None, skipped, fields, json_line)

    def bad_row(
        self, line: int, problem: object, where: str | None = None, raw: object = ""
    ) -> Row:
        """The counted skip that stands for an unreadable row, if the user allowed that."""
        if self.options.skip_bad_rows:
            return Row("", "", line, skipped="bad_row", raw=str(raw))
        raise TextmiError(
            f"{where or self.name}, {self.place(line)}: {problem}. "
            f"To leave out such rows and count them, pass {option('skip_bad_rows', True)}."
        )


class View(Reader):
    def __init__(self, base: Reader, rows: Callable[[], Iterable[Row]], name: str = "") -> None:
        super().__init__(name or base.name, base.options, base.paths)
        self.notices, self.text_names = base.notices, base.text_names
        self._rows, self.is_stored, self.table_file = rows, base.is_stored, base.table_file

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows())
