"""Standard input as a corpus that is read once, and never stored."""

import io
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

from textmi.errors import TextmiError, option
from textmi.io.json_files import JsonFile
from textmi.io.lines import InputFile, Line
from textmi.io.options import ReadOptions
from textmi.io.packing import BLOCK_BYTES, Ending
from textmi.io.rows import Reader, Row
from textmi.io.tables import DelimitedFile

_JSON_LINES, _DELIMITED = ("jsonl", "ndjson"), ("", "txt", "tsv", "tab", "csv")


class _FromTheStart(io.RawIOBase):
    """What has been read of the pipe so far, and then the rest of it."""

    def __init__(self, pipe: Any, seen: bytearray, remember: bool) -> None:
        self._pipe, self._seen, self._remember, self._place = pipe, seen, remember, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._seen[self._place : self._place + len(buffer)]
        if not block:
            block = self._pipe.read1(len(buffer))
            self._seen += block if self._remember else b""
        self._place += len(block)
        buffer[: len(block)] = block
        return len(block)


class LiveInput(InputFile):
    """A reader may look at its start any number of times. After that comes one pass, `rows`."""

    def __init__(self, options: ReadOptions) -> None:
        self.name, self.paths = "standard input", []
        with suppress(OSError):  # a stream in memory has no number
            self.paths.append(Path(f"/dev/fd/{sys.stdin.fileno()}"))
        self.format, packing = Ending.of(f"file.{options.format}" if options.format else "file")
        if packing or self.format not in (*_JSON_LINES, *_DELIMITED):
            raise TextmiError(
                f"Only lines of plain TSV, CSV or JSON Lines can be streamed, not {options.format}."
                f" Unpack or convert them first, or name a file with {option('out')}."
            )
        self._seen, self._is_passing = bytearray(), False
        self._waiting: deque[Line] = deque()
        if options.encodings:
            self.name_encoding(options.encodings[0])
        reader = JsonFile if self.format in _JSON_LINES else DelimitedFile
        self.corpus: Reader = reader(self, options)
        if self.corpus.has_inner_rows:
            raise TextmiError(
                "A stream keeps or drops whole lines, but these columns lie in a list of several "
                f"pairs. Name a file with {option('out')}."
            )
        self.header: list[str] = []
        """The lines above the first row, once that has been read."""

    def open_bytes(self) -> AbstractContextManager[IO[bytes]]:
        raw = _FromTheStart(sys.stdin.buffer, self._seen, remember=not self._is_passing)
        return nullcontext(io.BufferedReader(raw, BLOCK_BYTES))

    def all_lines(self) -> Iterator[Line]:
        for line in super().all_lines():
            if self._is_passing:
                self._waiting.append(line)
            yield line

    def rows(self) -> Iterator[Row]:
        """Each has the text that it was read from in `raw`."""
        self._is_passing, earlier = True, None
        for row in chain(self.corpus, [None]):
            lines = []
            while self._waiting and (row is None or self._waiting[0].number < row.line):
                lines.append(self._waiting.popleft().raw.removesuffix("\n"))
            if earlier is None:
                self.header = lines
            elif not lines:
                raise TextmiError(
                    f"A JSON array cannot be streamed. Write one record a line, or name a file "
                    f"with {option('out')}."
                )
            else:
                while len(lines) > 1 and not lines[-1].strip():
                    lines.pop()
                yield earlier._replace(raw="\n".join(lines))
            earlier = row
