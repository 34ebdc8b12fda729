"""Bytes into lines, within stated limits. Only LF and CRLF end a line."""

import codecs
import copy
import io
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple, Self

from textmi.errors import TextmiError, option
from textmi.io.packing import BLOCK_BYTES, Ending, unpacked

MAX_LINE_BYTES = 1 << 20
MAX_BLANK_LINES = 1_000_000
STANDARD_INPUT = "-"
_WITHOUT_LINES = ("parquet", "xlsx", "json", "tmx", "xlf", "xliff", "xml")


class Line(NamedTuple):
    number: int
    text: str
    problem: str | None = None
    """Why the text cannot be trusted."""

    @property
    def is_blank(self) -> bool:
        return not self.text.strip()


class InputFile:
    """A file that can be read again. A pipe is copied to a temporary file first."""

    def __init__(self, name: str, ending: str | None = None) -> None:
        self.name = "standard input" if name == STANDARD_INPUT else name
        self.format, self.packing = Ending.of(f"file.{ending}" if ending else name)
        self.path = Path(name)
        self.paths = [self.path]
        """Where its content is kept, so what no output may replace."""
        self.member: str | None = None
        self.named_encoding: str | None = None
        if Ending.of(name).packing == "zip":
            self.packing = "zip"
        if name == STANDARD_INPUT:
            self._spool(sys.stdin.buffer)
            self.paths = [self.path]
            with suppress(OSError):  # a stream in memory has no number
                self.paths.append(Path(f"/dev/fd/{sys.stdin.fileno()}"))
        elif not self.path.exists():
            raise TextmiError(f"{name} does not exist. Check the path.")
        elif self.path.is_dir():
            raise TextmiError(f"{name} is a folder. Give one folder, or files.")
        elif not self.path.is_file():
            with self.path.open("rb") as pipe:
                self._spool(pipe)

    def _spool(self, pipe: IO[bytes]) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="textmi-")
        self.path = Path(self._scratch.name) / "input"
        with self.path.open("wb") as kept:
            if self.packing or self.format in _WITHOUT_LINES:
                shutil.copyfileobj(pipe, kept)
                return
            # An endless line must not fill the disk: keep enough of it for `lines` to refuse.
            limit = 4 * MAX_LINE_BYTES + 16
            while line := pipe.readline(limit):
                if kept.write(line) == limit:
                    return

    def inside(self, member: str, ending: str | None) -> Self:
        """One file of this zip archive."""
        inner = copy.copy(self)
        inner.name, inner.member = f"{self.name}/{member}", member
        inner.format, inner.packing = Ending.of(member)
        inner.format = Ending.of(f"file.{ending or ''}").format or inner.format
        return inner

    @property
    def encoding(self) -> str:
        return self.named_encoding or "utf-8"

    def name_encoding(self, encoding: str) -> None:
        """Refuses one that would read a UTF-8 file, and turn it into other characters."""
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise TextmiError(
                f"{option('encoding', encoding)} is not a known text encoding."
            ) from None
        self.named_encoding = encoding
        codec = codecs.lookup(encoding).name
        if not codec.startswith("utf-8") and self._is_utf8(codec.startswith(("utf-16", "utf-32"))):
            raise TextmiError(
                f"{self.name} is UTF-8, which {encoding} would turn into other characters. "
                f"{option('encoding')} takes one value for each file, in their order: give this "
                "one utf-8."
            )

    def _is_utf8(self, ascii_counts: bool) -> bool:
        decoder, seen = codecs.getincrementaldecoder("utf-8")(), 0
        with self.open_bytes() as raw, suppress(UnicodeError):
            while seen < 16 and (block := raw.read(BLOCK_BYTES)):
                if "\0" in decoder.decode(block):
                    return False
                seen += ascii_counts or not block.isascii()
            decoder.decode(b"", final=seen < 16)
            return seen > 0
        return False

    def open_bytes(self) -> AbstractContextManager[IO[bytes]]:
        return unpacked(self.path, self.packing, self.member, self.name)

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
    def open_text(self) -> Iterator[IO[str]]:
        """A byte that the encoding lacks comes as a surrogate, for `problem_in` to find."""
        with self.open_bytes() as raw:
            try:
                yield io.TextIOWrapper(raw, self.encoding, errors="surrogateescape", newline="\n")
            except UnicodeError:
                raise TextmiError(f"{self.name}: {self._wrong_encoding}.") from None

    def write_lines(self, lines: Iterable[str], out: IO[bytes]) -> None:
        """Lines of this file, in its own encoding."""
        encoder = codecs.getincrementalencoder(self.encoding)("surrogateescape")
        for line in lines:
            out.write(encoder.encode(line))

    def lines(self) -> Iterator[Line]:
        """Every line up to the last that is not blank."""
        last_filled = 0
        for line in self.all_lines():
            if not line.is_blank:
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
        with self.open_text() as stream:
            number = 1
            while text := stream.readline(MAX_LINE_BYTES + 3):
                if number == 1 and "\n" not in text and text.count("\r") > 1:
                    raise TextmiError(
                        f"{self.name}, line 1: its lines seem to end in CR alone, as in a "
                        "spreadsheet's Macintosh formats. Save it with LF or CRLF line ends."
                    )
                text = text.removesuffix("\n").removesuffix("\r")
                if number == 1:
                    text = text.removeprefix("\ufeff")
                if len(text) * 4 > MAX_LINE_BYTES:
                    self._check_length(number, text)
                yield Line(number, text, self.problem_in(text, is_first=number == 1))
                number += 1

    def _check_length(self, number: int, text: str) -> None:
        if len(text.encode(errors="replace")) > MAX_LINE_BYTES:
            raise TextmiError(
                f"{self.name}, line {number}: longer than the limit of {MAX_LINE_BYTES:,} bytes. "
                "Check that lines end in LF or CRLF, or split the text."
            )

    def problem_in(self, text: str, is_first: bool = False) -> str | None:
        try:
            text.encode()
            problem = None
        except UnicodeEncodeError:
            problem = f"{self._wrong_encoding}, such as latin-1, cp1252 or utf-16"
        if "\0" not in text:
            return problem
        if is_first and (problem or text.count("\0") > max(1, len(text) / 3)):
            # The whole file is in doubt, so this is no row to skip.
            raise TextmiError(
                f"{self.name}, line 1: {self._wrong_encoding}: it holds NUL bytes, as utf-16 does. "
                "A compressed file's name must end in .gz, .bz2, .xz, .zst or .zip."
            )
        place = text.index("\0") + 1
        return problem or f"character {place} is a NUL byte, which is no text. Remove it"

    @property
    def _wrong_encoding(self) -> str:
        return (
            f"this is not {self.encoding} text. Name its encoding with {option('encoding')} "
            "(one value for all files, or one for each)"
        )
