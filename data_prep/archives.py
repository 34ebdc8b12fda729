"""Finding, downloading, checking and reading the archive behind a corpus."""

import sys
import tarfile
import tempfile
import zlib
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from moses import NEEDS_EXTRA

from textmi.errors import TextmiError

TIMEOUT_SECONDS = 60
MAX_UNPACKED_BYTES = 500 << 20


@dataclass(frozen=True)
class Archive:
    url: str
    checksum: str
    digest: Callable[[bytes], str]
    patterns: tuple[str, ...]
    """Of the file names that are wanted, in whatever folder."""

    def add_arguments(self, parser: ArgumentParser) -> None:
        source = parser.add_mutually_exclusive_group()
        source.add_argument("--archive", type=Path, help="a copy of it, or its unpacked folder")
        source.add_argument("--url", default=self.url, help="a mirror (default: %(default)s)")

    def files(self, arguments: Namespace) -> dict[str, bytes]:
        """The wanted files by name."""
        path = arguments.archive
        if path is None:
            with tempfile.TemporaryDirectory() as scratch:
                return self._unpack(self._download(arguments.url, Path(scratch, "archive")))
        if path.is_dir():
            found = (file for file in sorted(path.rglob("*")) if self._wanted(file.name))
            return {file.name: file.read_bytes() for file in found}
        if not path.exists():
            raise TextmiError(f"{path} does not exist. Check the path, or drop --archive.")
        files = self._unpack(path)
        if files and self.digest(path.read_bytes()) != self.checksum:
            print(f"warning: {path} does not have the official checksum.", file=sys.stderr)
        return files

    def _wanted(self, name: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in self.patterns)

    def _download(self, url: str, path: Path) -> Path:
        remedy = "Try again, or fetch it yourself and pass --archive."
        try:
            import pooch
        except ImportError:
            raise TextmiError(NEEDS_EXTRA) from None
        fetch = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=TIMEOUT_SECONDS)
        try:
            fetch(url, path, None)
        except OSError as error:
            raise TextmiError(f"Cannot download {url} ({error}). {remedy}") from None
        # Checked here, since IWSLT14's only known checksum is git's, which pooch does not have.
        if self.digest(path.read_bytes()) != self.checksum:
            raise TextmiError(f"The download of {url} has the wrong checksum. {remedy}")
        return path

    def _unpack(self, path: Path) -> dict[str, bytes]:
        """Into memory, so that no name in an archive can reach the disk."""
        files, total_bytes = {}, 0
        try:
            with tarfile.open(path) as archive:
                for member in archive:
                    if (total_bytes := total_bytes + member.size) > MAX_UNPACKED_BYTES:
                        raise tarfile.TarError("it is far larger than the corpus")
                    name = Path(member.name).name
                    if self._wanted(name) and (file := archive.extractfile(member)):
                        files[name] = file.read()
        except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
            cause = str(error).partition("\n")[0].rstrip(":")
            raise TextmiError(
                f"{path} is not the whole, right archive ({cause}). Fetch {self.url}."
            ) from None
        return files
