"""Compressed files and zip archives, read and written by their names."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

from textmi.errors import TextmiError
from textmi.io.locations import Place, open_stored

MAX_UNPACKING_RATIO = 200
FREE_UNPACKED_BYTES = 64 << 20
"""The ratio counts only past this size. Real text packs to between a third and a fiftieth."""
BLOCK_BYTES = 1 << 16
_LFS_POINTER = b"version https://git-lfs."
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
# zipfile's words for a password, a method that it lacks, and a broken name or offset.
_ZIP_DAMAGE = (*_DAMAGE, RuntimeError, ValueError)


def _zstd(file: IO[bytes], mode: str) -> Any:
    import pyarrow

    stream = pyarrow.CompressedInputStream if mode == "rb" else pyarrow.CompressedOutputStream
    return stream(file, "zstd")


def _gzip(file: IO[bytes], mode: str) -> Any:
    return gzip.GzipFile("", mode, 6, file, mtime=0)


_CODECS: dict[str, Callable[[IO[bytes], str], Any]] = {
    "gz": _gzip,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": _zstd,
}


class Ending(NamedTuple):
    """Of `pairs.tsv.gz`, "tsv" and "gz". Either may be ""."""

    format: str
    packing: str

    @classmethod
    def of(cls, name: str | PurePath) -> "Ending":
        path = PurePath(str(name).lower())
        last = path.suffix[1:]
        packed = last in _CODECS or last == "zip"
        return cls(PurePath(path.stem).suffix[1:], last) if packed else cls(last, "")


class _Unpacking(io.RawIOBase):
    """Gives every codec's failures one wording, and stops a file that swells without end."""

    def __init__(self, stream: IO[bytes], packed: IO[bytes], name: str) -> None:
        self._stream, self._packed, self._name = stream, packed, name
        self._start, self._unpacked_bytes = packed.tell(), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            block = self._stream.read(len(buffer))
        except _DAMAGE as error:
            raise _damaged(self._name, error) from None
        self._unpacked_bytes += len(block)
        packed_bytes = self._packed.tell() - self._start
        if self._unpacked_bytes > max(FREE_UNPACKED_BYTES, MAX_UNPACKING_RATIO * packed_bytes):
            raise TextmiError(
                f"{self._name} unpacks to over the limit of {MAX_UNPACKING_RATIO} times its size. "
                "If it is the right file, unpack it first."
            )
        buffer[: len(block)] = block
        return len(block)


@contextmanager
def unpacked(path: Place, packing: str, member: str | None, name: str) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        stream: Any
        stream = packed = stack.enter_context(open_stored(path))
        if member:
            try:
                archive = stack.enter_context(zipfile.ZipFile(packed))
                stream = stack.enter_context(archive.open(member))
                refuse_pointer(stream, name)
            except _ZIP_DAMAGE as error:
                raise _damaged(name, error) from None
        if packing in _CODECS:
            stream = stack.enter_context(_CODECS[packing](stream, "rb"))
        if stream is not packed:
            stream = io.BufferedReader(_Unpacking(stream, packed, name), BLOCK_BYTES)
        yield stream


def refuse_pointer(stream: Any, name: str) -> None:
    if stream.peek(len(_LFS_POINTER)).startswith(_LFS_POINTER):
        raise TextmiError(f"{name} is a Git LFS pointer, not the data. Fetch it: git lfs pull.")


def zip_members(path: Place, name: str) -> list[str]:
    try:
        with open_stored(path) as stored, zipfile.ZipFile(stored) as archive:
            return [member for member in archive.namelist() if member[-1:] not in ("", "/")]
    except _ZIP_DAMAGE as error:
        raise _damaged(name, error) from None


@contextmanager
def packed_as(path: Path, out: IO[bytes]) -> Iterator[IO[bytes]]:
    """`out`, behind the compression that the name of `path` asks for."""
    packing = Ending.of(path).packing
    if packing == "zip":
        with (
            zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open(path.stem, "w", force_zip64=True) as member,
        ):
            yield member
    elif packing:
        with _CODECS[packing](out, "wb") as stream:
            yield stream
    else:
        yield out


def _damaged(name: str, error: Exception) -> TextmiError:
    return TextmiError(
        f"{name} cannot be unpacked ({error}). If the file is cut short or damaged, fetch it "
        "again; if it is not compressed, rename it."
    )
