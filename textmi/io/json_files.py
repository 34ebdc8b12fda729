"""JSON Lines, and one JSON array of records. Numbers stay as they were typed."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any, NoReturn

from textmi.errors import TextmiError
from textmi.io.columns import MAX_NESTING
from textmi.io.lines import MAX_LINE_BYTES, InputFile
from textmi.io.options import ReadOptions
from textmi.io.packing import BLOCK_BYTES
from textmi.io.records import JsonNumber, Record, RecordReader
from textmi.io.rows import BadRow

MAX_RECORD_CHARACTERS = 2 * MAX_LINE_BYTES
_ARRAY_START = re.compile(r"\ufeff?\s*\[\s*[{\]]")
_NOT_SPACE = re.compile(r"[^ \t\r\n\ufeff]")
_LINE_BREAK = re.compile(r"[\r\n][ \t\r\n]*")
_TOO_DEEP = f"the record is nested deeper than the limit of {MAX_NESTING} levels"


class JsonFile(RecordReader):
    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        self._file = file
        with file.open_text() as stream:
            self._is_array = bool(_ARRAY_START.match(stream.read(BLOCK_BYTES)))
        super().__init__(file.name, options, file.paths)

    def records(self) -> Iterator[Record]:
        return self._array_records() if self._is_array else self._line_records()

    def _line_records(self) -> Iterator[Record]:
        decoder = _decoder(strict=False)
        for line in self._file.lines():
            if line.is_blank:
                continue
            try:
                value = BadRow(line.problem) if line.problem else decoder.decode(line.text)
            except json.JSONDecodeError as error:
                value = BadRow(
                    f"not valid JSON ({error.msg}, at character {error.pos + 1}). Write one "
                    "whole object on each line, or one array of objects"
                )
            except RecursionError:
                value = BadRow(_TOO_DEEP)
            yield Record(line.number, _as_record(value), line.text)

    def _array_records(self) -> Iterator[Record]:
        with self._file.open_text() as stream:
            for line, value, text in _ArrayItems(stream, self.name):
                problem = self._file.problem_in(text)
                record = BadRow(problem) if problem else _as_record(value)
                yield Record(line, record, _LINE_BREAK.sub("", text))


class _ArrayItems:
    """Each item's line, value and text, through a window. Streaming parsers retype numbers."""

    def __init__(self, stream: IO[str], name: str) -> None:
        self._stream, self._name = stream, name
        self._decoder = _decoder(strict=True)
        self._window, self._place, self._line = "", 0, 1

    def __iter__(self) -> Iterator[tuple[int, Any, str]]:
        while self._peek():  # several arrays, as `cat` joins them, are one
            self._take("[")
            more = self._peek() != "]" or not self._take("]")
            while more:
                self._peek()
                yield self._line, *self._item()
                more = self._take(",]") == ","

    def _item(self) -> tuple[Any, str]:
        while True:
            try:
                value, end = self._decoder.raw_decode(self._window, self._place)
            except json.JSONDecodeError as error:
                if not self._widen(error.pos):
                    self._advance(error.pos)
                    self._refuse(f"not valid JSON ({error.msg}). Mend it, or fetch the file again")
            except RecursionError:
                self._refuse(_TOO_DEEP)
            else:
                # A number near the window's edge may go on past it.
                if end + 2 < len(self._window) or not self._widen(end):
                    text = self._window[self._place : end]
                    self._advance(end)
                    return value, text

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

    def _peek(self) -> str:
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
        if not (found := self._peek()) or found not in allowed:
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
