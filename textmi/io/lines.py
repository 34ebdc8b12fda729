"""Bytes into lines, within stated limits. LF and CRLF end a line; CR, in a file with neither."""

import codecs
import copy
import io
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from hashlib import blake2b
from itertools import cycle
from pathlib import Path
from typing import IO, NamedTuple, Self

from textmi.errors import TextmiError, option
from textmi.io.locations import Place, Remote, can_seek, download, file_name, open_stored
from textmi.io.packing import BLOCK_BYTES, Ending, refuse_pointer, unpacked

MAX_LINE_BYTES = 1 << 20
MAX_BLANK_LINES = 1_000_000
STANDARD_INPUT = "-"
_OF_THIS_PROCESS = re.compile(r"^/(dev|proc)/|(^|::)memory://")
_WITHOUT_LINES = ("parquet", "xlsx", "json", "tmx", "xlf", "xliff", "xml")
_BIG_ENDIAN_MARKS = {"utf-16": codecs.BOM_UTF16_BE, "utf-32": codecs.BOM_UTF32_BE}
_UNPRINTABLE = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_QUOTED_CELL = re.compile(r'"[^"]*"?')


class Line(NamedTuple):
    number: int
    text: str
    problem: str | None = None
    """Why the text cannot be trusted."""
    raw: str = ""
    """With its line end and any byte-order mark."""


def printable(text: str) -> str:
    """With backslash escapes for control characters, and for bytes that were not decoded."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1].replace("udc", "x"), text)


class InputFile:
    """A file that can be read again. What cannot is copied to a temporary file first."""

    named_encoding: str | None = None

    def __init__(self, place: Place, ending: str | None = None) -> None:
        name = place.name if isinstance(place, Remote) else str(place)
        self.name = "standard input" if name == STANDARD_INPUT else printable(name)
        self.format, self.packing = Ending.of(f"file.{ending}" if ending else file_name(place))
        self.path = place
        self.paths = place.archives if isinstance(place, Remote) else [place]
        """Where its content is kept, so what no output may replace."""
        self.member: str | None = None
        if Ending.of(file_name(place)).packing == "zip":
            self.packing = "zip"
        if name == STANDARD_INPUT:
            self.paths = [self._spool(sys.stdin.buffer)]
            with suppress(OSError):  # a stream in memory has no number
                self.paths.append(Path(f"/dev/fd/{sys.stdin.fileno()}"))
        elif isinstance(place, Remote):
            if not can_seek(place):
                download(place, self._move_to_scratch())
        elif not place.is_file():
            if not place.exists():
                raise TextmiError(f"{name} does not exist. Check the path.")
            if place.is_dir():
                raise TextmiError(f"{name} is a folder. Give one folder, or files.")
            with place.open("rb") as pipe:
                self._spool(pipe)
        self.is_stored = self.path == place and not _OF_THIS_PROCESS.search(name)
        """Whether another process can open it."""
        with open_stored(self.path) as stored:
            refuse_pointer(stored, self.name)

    def _move_to_scratch(self) -> Path:
        self._scratch = tempfile.TemporaryDirectory(prefix="textmi-")
        self.path = path = Path(self._scratch.name) / "input"
        return path

    def _spool(self, pipe: IO[bytes]) -> Path:
        path = self._move_to_scratch()
        with path.open("wb") as kept:
            if self.packing or self.format in _WITHOUT_LINES:
                shutil.copyfileobj(pipe, kept)
                return path
            # An endless line must not fill the disk: keep enough of it for `lines` to refuse.
            limit = 4 * MAX_LINE_BYTES + 16
            while line := pipe.readline(limit):
                if kept.write(line) == limit and b"\r" not in line:
                    break
        return path

    def inside(self, member: str, ending: str | None) -> Self:
        """One file of this zip archive."""
        inner = copy.copy(self)
        inner.name, inner.member = printable(f"{self.name}/{member}"), member
        inner.format, inner.packing = Ending.of(member)
        inner.format = Ending.of(f"file.{ending or ''}").format or inner.format
        return inner

    @property
    def encoding(self) -> str:
        return self.named_encoding or "utf-8"

    def name_encoding(self, encoding: str) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise TextmiError(
                f"{option('encoding', encoding)} is not a known text encoding."
            ) from None
        self.named_encoding = codecs.lookup(encoding).name.removesuffix("-sig")

    def open_bytes(self) -> AbstractContextManager[IO[bytes]]:
        return unpacked(self.path, self.packing, self.member, self.name)

    def digest(self) -> str:
        total = blake2b(digest_size=16)
        with self.open_bytes() as raw:
            while block := raw.read(BLOCK_BYTES):
                total.update(block)
        return total.hexdigest()

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        with self.open_bytes() as raw:
            if raw.seekable():
                yield raw
                return
            with tempfile.TemporaryFile(prefix="textmi-") as whole:
                shutil.copyfileobj(raw, whole)
                whole.seek(0)
                yield whole

    @contextmanager
    def open_text(self, line_end: str = "\n") -> Iterator[IO[str]]:
        """A byte that the encoding lacks comes as a surrogate, for `problem_in` to find."""
        with self.open_bytes() as raw:
            try:
                yield io.TextIOWrapper(raw, self.encoding, "surrogateescape", line_end)
            except UnicodeError:
                raise TextmiError(f"{self.name}: {self._wrong_encoding}.") from None

    @cached_property
    def line_end(self) -> str:
        """CR in a spreadsheet's Macintosh formats, which have LF only inside quoted cells."""
        with self.open_text() as stream:
            start = stream.readline(MAX_LINE_BYTES)
            if "\r" not in start.removesuffix("\r\n"):
                return "\n"
            start += stream.read(BLOCK_BYTES)
        start = _QUOTED_CELL.sub("x", start) if self.format == "csv" else start
        has_no_lf = "\n" not in start.removesuffix("\n") and start.count("\r") > start.count("\n")
        return "\r" if has_no_lf else "\n"

    def write_lines(self, lines: Iterable[str], out: IO[bytes]) -> None:
        """Lines of this file, in its own encoding and byte order."""
        encoding = self.encoding
        if encoding in _BIG_ENDIAN_MARKS:
            encoding += self._byte_order
            out.write("\ufeff".encode(encoding))
        encoder = codecs.getincrementalencoder(encoding)("surrogateescape")
        for line in lines:
            out.write(encoder.encode(line))

    @property
    def _byte_order(self) -> str:
        with self.open_bytes() as raw:
            return "-be" if raw.read(4).startswith(_BIG_ENDIAN_MARKS[self.encoding]) else "-le"

    def chosen_lines(self, starts: Iterable[tuple[int, bool]], top: bool = True) -> Iterator[str]:
        """`starts` has each row's first line, and whether to give it. `top` is all above them."""
        starts, keep = iter(starts), top
        upcoming = next(starts, None)
        waiting: list[str] = []  # blank lines, which count only inside a row
        for number, text, _, raw in self.all_lines():
            if number == 1 and raw.startswith("\ufeff"):
                yield "\ufeff" * top
                raw = raw[1:]
            is_start = False
            if upcoming and number == upcoming[0]:
                is_start, keep, upcoming, waiting = True, upcoming[1], next(starts, None), []
            waiting.append(raw)
            if is_start or text.strip():
                yield "".join(waiting) * keep
                waiting = []

    def lines(self) -> Iterator[Line]:
        """Every line up to the last that is not blank."""
        last_filled = 0
        for line in self.all_lines():
            if line.text.strip():
                for number in range(last_filled + 1, line.number):
                    yield Line(number, "")
                yield line
                last_filled = line.number
            elif line.number - last_filled > MAX_BLANK_LINES:
                raise TextmiError(
                    f"{self.name}, line {line.number}: over {MAX_BLANK_LINES:,} blank lines in a "
                    "row. Check that this is the right file."
                )

    def all_lines(self) -> Iterator[Line]:
        with self.open_text(self.line_end) as stream:
            number = 1
            while raw := stream.readline(MAX_LINE_BYTES + 3):
                text = raw.removesuffix("\n").removesuffix("\r")
                if number == 1:
                    text = text.removeprefix("\ufeff")
                if len(text) * 4 > MAX_LINE_BYTES:
                    self._check_length(number, text)
                yield Line(number, text, self.problem_in(text), raw)
                number += 1

    def _check_length(self, number: int, text: str) -> None:
        if len(text.encode(errors="replace")) > MAX_LINE_BYTES:
            raise TextmiError(
                f"{self.name}, line {number}: longer than the limit of {MAX_LINE_BYTES:,} bytes. "
                "Check that lines end in LF or CRLF, or split the text."
            )

    def problem_in(self, text: str) -> str | None:
        try:
            text.encode()
        except UnicodeEncodeError:
            return self._wrong_encoding
        if "\0" not in text:
            return None
        is_stray = 3 * text.count("\0") <= len(text) + 1
        remedy = "Remove it" if is_stray else f"For UTF-16, pass {option('encoding', 'utf-16-le')}"
        return f"character {text.index(chr(0)) + 1} is a NUL byte, which is no text. {remedy}"

    @property
    def _wrong_encoding(self) -> str:
        return (
            f"this is not {self.encoding} text. Name its encoding, such as latin-1, cp1252 or "
            f"utf-16, with {option('encoding')} (one for each file), or end its name as its "
            "compression asks"
        )


def name_encodings(files: Sequence[InputFile], encodings: Sequence[str]) -> None:
    """Most encodings take any bytes for text, so one of those is never applied to several files."""
    for file, encoding in zip(files, cycle(encodings), strict=False):
        file.name_encoding(encoding)
    fits_all = len(encodings) == 1 and files[0].encoding in ("utf-8", *_BIG_ENDIAN_MARKS)
    if encodings and len(encodings) != len(files) and not fits_all:
        example = option("encoding", ",".join([encodings[0]] * len(files[:2])))
        raise TextmiError(
            f"{option('encoding')} has {len(encodings)} value(s) for {len(files)} file(s). Give "
            f"one for each, in their order, as in {example}, with utf-8 for a file that is UTF-8."
        )
