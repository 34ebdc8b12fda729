"""JSON Lines, and JSON documents that list records. Numbers stay as they were typed."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import IO, Any, NoReturn

from textmi.errors import TextmiError, option
from textmi.io.chats import is_turn
from textmi.io.columns import TOO_DEEP, listed
from textmi.io.lines import MAX_LINE_BYTES, InputFile
from textmi.io.options import ReadOptions
from textmi.io.packing import BLOCK_BYTES
from textmi.io.records import Record, RecordReader
from textmi.io.rows import BadRow, JsonNumber

MAX_RECORD_CHARACTERS = 2 * MAX_LINE_BYTES
_DOCUMENT_START = re.compile(r"\ufeff?\s*(\[\s*[{\]]|\{([^\r\n]*[\[{,])?[ \t]*[\r\n])")
_NOT_SPACE = re.compile(r"[^ \t\r\n\ufeff]")
_LINE_BREAK = re.compile(r"[\r\n][ \t\r\n]*")

_Item = tuple[int, Any, str]
"""A value's line, the value, and its text."""


class JsonFile(RecordReader):
    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        self._file = file
        with file.open_text() as stream:
            start = stream.read(BLOCK_BYTES)
        is_one_line = file.format == "json" and not _LINE_BREAK.search(start.strip())
        self._is_document = is_one_line or bool(_DOCUMENT_START.match(start))
        self._list_name = self._find_list(options.named_columns) if self._is_document else None
        super().__init__(file.name, options, file.paths)

    def column_options(self) -> ReadOptions:
        """A column may be named by its whole path, from the object around the records."""
        if self._list_name is None:
            return self.options
        return self.options.within(self._list_name)

    def records(self) -> Iterator[Record]:
        return self._document_records() if self._is_document else self._line_records()

    def _find_list(self, columns: Sequence[str]) -> str | None:
        """The field that holds the records, if the file is one object around them."""
        kinds: dict[str, Counter[str]] = {}
        with self._file.open_text() as stream:
            document = _Document(stream, self._file.name)
            for name in document.fields() if document.peek() == "{" else ():
                values = (value for _, value, _ in document.listed())
                kinds[name] = Counter("turn" if is_turn(v) else type(v).__name__ for v in values)
            if document.peek() or any(own["turn"] for own in kinds.values()):
                return None
        lists = [name for name in kinds if kinds[name]["dict"]]
        outermost = {column.partition(".")[0] for column in columns}
        if outermost & set(lists) and len(outermost & kinds.keys()) > 1:
            return None  # the object's own fields are chosen too, so it is the one record
        lengths = [own.total() for own in kinds.values()]
        if not lists and len(lengths) > 1 and min(lengths) == max(lengths) > 1:
            raise TextmiError(
                f"{self._file.name} has a list for each of {listed(kinds)}, and no records. Write "
                'one object for each pair: in pandas, with orient="records".'
            )
        lists = [name for name in lists if name in outermost] or lists
        if len(lists) > 1:
            raise TextmiError(
                f"{self._file.name} has several lists of records: {listed(lists)}. Name the "
                f"columns by their whole paths, as in {option('source_column', 'LIST.FIELD')}."
            )
        return lists[0] if lists else None

    def _line_records(self) -> Iterator[Record]:
        decoder = _decoder(strict=False)
        for line in self._file.lines():
            if not line.text:
                continue
            try:
                value = BadRow(line.problem) if line.problem else decoder.decode(line.text)
            except json.JSONDecodeError as error:
                value = BadRow(
                    f"not valid JSON ({error.msg}, at character {error.pos + 1}). Write one "
                    "whole object on each line, or one array of objects"
                )
            except RecursionError:
                value = BadRow(TOO_DEEP)
            yield Record(line.number, _as_record(value), line.text)

    def _document_records(self) -> Iterator[Record]:
        with self._file.open_text() as stream:
            for line, value, text in _Document(stream, self.name).records(self._list_name):
                problem = self._file.problem_in(text)
                record = BadRow(problem) if problem else _as_record(value)
                yield Record(line, record, _LINE_BREAK.sub("", text))


class _Document:
    """JSON through a window. Streaming parsers retype numbers, and do not count lines."""

    def __init__(self, stream: IO[str], name: str) -> None:
        self._stream, self._name = stream, name
        self._decoder = _decoder(strict=True)
        self._window, self._place, self._line = "", 0, 1

    def records(self, list_name: str | None) -> Iterator[_Item]:
        for name in () if list_name is None else self.fields():
            yield from (item for item in self.listed() if name == list_name)
        while start := self.peek():  # several documents, as `cat` joins them, are one
            yield from self.listed() if start == "[" else [self._item()]

    def fields(self) -> Iterator[str]:
        """The next object's names. The caller reads the value of each."""
        for _ in self._members("{", "}"):
            name = self._item()[1]
            self._take(":")
            yield str(name)

    def listed(self) -> Iterator[_Item]:
        """The next value's items. One that is no array is passed over."""
        if self.peek() != "[":
            self._item()
            return
        for _ in self._members("[", "]"):
            yield self._item()

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        more = self.peek() != closing or not self._take(closing)
        while more:
            yield
            more = self._take(f",{closing}") == ","

    def _item(self) -> _Item:
        self.peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._window, self._place)
            except json.JSONDecodeError as error:
                if not self._widen(error.pos):
                    self._advance(error.pos)
                    self._refuse(f"not valid JSON ({error.msg}). Mend it, or fetch the file again")
            except RecursionError:
                self._refuse(TOO_DEEP)
            else:
                # A number near the window's edge may go on past it.
                if end + 2 < len(self._window) or not self._widen(end):
                    item = self._line, value, self._window[self._place : end]
                    self._advance(end)
                    return item

    def _widen(self, reached: int) -> bool:
        """Reads on, unless the file has ended or what stopped the decoder was no edge."""
        held = len(self._window) - self._place
        if held > MAX_RECORD_CHARACTERS:
            if "\n" in self._window[reached:]:
                return False
            self._refuse(
                f"the record is not valid JSON, or is over the limit of "
                f"{MAX_RECORD_CHARACTERS:,} characters. Mend or split it"
            )
        block = self._stream.read(max(BLOCK_BYTES, min(held, MAX_RECORD_CHARACTERS + 1 - held)))
        if block:
            self._window, self._place = self._window[self._place :] + block, 0
        return bool(block)

    def peek(self) -> str:
        """The next character that is not a space, or "" at the end."""
        for _ in range(MAX_RECORD_CHARACTERS // BLOCK_BYTES):
            if found := _NOT_SPACE.search(self._window, self._place):
                self._advance(found.start())
                return found[0]
            self._advance(len(self._window))
            if not self._widen(self._place):
                return ""
        return self._refuse(f"blank for over the limit of {MAX_RECORD_CHARACTERS:,} characters")

    def _take(self, allowed: str) -> str:
        if not (found := self.peek()) or found not in allowed:
            self._refuse(
                f"not valid JSON ({repr(found) if found else 'the end of the file'} where "
                f"{' or '.join(map(repr, allowed))} belongs). Mend it, or fetch the file again"
            )
        self._place += 1
        return found

    def _advance(self, place: int) -> None:
        self._line += self._window.count("\n", self._place, place)
        self._place = place

    def _refuse(self, problem: str) -> NoReturn:
        raise TextmiError(f"{self._name}, line {self._line}: {problem}.") from None


def _decoder(strict: bool) -> json.JSONDecoder:
    return json.JSONDecoder(
        parse_int=JsonNumber, parse_float=JsonNumber, parse_constant=lambda _: None, strict=strict
    )


def _as_record(value: Any) -> dict[str, Any] | BadRow:
    if isinstance(value, dict | BadRow):
        return value
    return BadRow('not a JSON object. Write each record as {"source": ..., "target": ...}')
