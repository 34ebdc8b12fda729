"""Bytes into lines, within stated limits. Only LF and CRLF end a line."""

import bz2
import gzip
import io
import lzma
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from textmi.errors import TextmiError, option

MAX_LINE_BYTES = 1 << 20
MAX_BLANK_LINES = 1_000_000
STANDARD_INPUT = "-"
_DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}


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
        endings = Path(f"file.{ending}" if ending else name.lower())
        self._open = _DECOMPRESSORS.get(endings.suffix, open)
        plain = endings.with_suffix("") if endings.suffix in _DECOMPRESSORS else endings
        self.format = plain.suffix.removeprefix(".")
        self.path = Path(name)
        if name == STANDARD_INPUT:
            self._spool(sys.stdin.buffer)
        elif not self.path.exists():
            raise TextmiError(f"{name} does not exist. Check the path.")
        elif self.path.is_dir():
            raise TextmiError(f"{name} is a folder. Give one prepared folder, or files.")
        elif not self.path.is_file():
            with self.path.open("rb") as pipe:
                self._spool(pipe)

    def _spool(self, pipe: IO[bytes]) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="textmi-")
        self.path = Path(self._scratch.name) / "input"
        with self.path.open("wb") as copy:
            if self._open is not open or self.format == "parquet":
                shutil.copyfileobj(pipe, copy)
                return
            # An endless line must not fill the disk: keep enough of it for `lines` to refuse.
            limit = 4 * MAX_LINE_BYTES + 16
            while line := pipe.readline(limit):
                if copy.write(line) == limit:
                    return

    def open_bytes(self) -> IO[bytes]:
        return self._open(self.path, "rb")

    def lines(self, encoding: str) -> Iterator[Line]:
        """Every line up to the last that is not blank."""
        last_filled = 0
        for line in self.all_lines(encoding):
            if not line.is_blank:
                yield from (Line(number, "") for number in range(last_filled + 1, line.number))
                yield line
                last_filled = line.number
            elif line.number - last_filled > MAX_BLANK_LINES:
                raise TextmiError(
                    f"{self.name}, line {line.number}: over {MAX_BLANK_LINES:,} blank lines in a "
                    "row. Check that this is the right file."
                )

    def all_lines(self, encoding: str) -> Iterator[Line]:
        number = 1
        wrong_encoding = f"this is not {encoding} text. Name its encoding with {option('encoding')}"
        with self.open_bytes() as raw:
            try:
                stream = io.TextIOWrapper(raw, encoding, errors="surrogateescape", newline="\n")
                while text := stream.readline(MAX_LINE_BYTES + 3):
                    if number == 1 and "\n" not in text and text.count("\r") > 1:
                        raise TextmiError(
                            f"{self.name}, line 1: its lines seem to end in CR alone, as in a "
                            "spreadsheet's Macintosh formats. Save it with LF or CRLF line ends."
                        )
                    text = text.removesuffix("\n").removesuffix("\r")
                    if number == 1:
                        text = text.removeprefix("\ufeff")
                    yield Line(number, text, self._problem(number, text, wrong_encoding))
                    number += 1
            except LookupError:
                raise TextmiError(
                    f"{option('encoding', encoding)} is not a known text encoding."
                ) from None
            except UnicodeError:
                raise TextmiError(f"{self.name}, line {number}: {wrong_encoding}.") from None
            except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
                raise TextmiError(
                    f"{self.name}, line {number}: cannot be read ({error}). If the file is cut "
                    "short or damaged, fetch it again; if it is not compressed, rename it."
                ) from None

    def _problem(self, number: int, text: str, wrong_encoding: str) -> str | None:
        try:
            size, problem = len(text.encode()), None
        except UnicodeEncodeError:
            size, problem = len(text), f"{wrong_encoding}, such as latin-1, cp1252 or utf-16"
        if size > MAX_LINE_BYTES:
            raise TextmiError(
                f"{self.name}, line {number}: longer than the limit of {MAX_LINE_BYTES:,} bytes. "
                "Check that lines end in LF or CRLF, or split the text."
            )
        if "\0" in text:
            problem = (
                f"{wrong_encoding}: it holds NUL bytes, as utf-16 does. "
                "A compressed file's name must end in .gz, .bz2 or .xz"
            )
            if number == 1:  # the whole file is in doubt, so this is no row to skip
                raise TextmiError(f"{self.name}, line 1: {problem}.")
        return problem
