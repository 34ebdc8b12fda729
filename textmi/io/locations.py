"""Where input files are: a path, a glob, or a URL that fsspec can open."""

import glob
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

from textmi.errors import TextmiError

_URL = re.compile(r"([a-z][a-z0-9+]+::)*[a-z][a-z0-9+]+://")
_FILE_URL = re.compile(r"(file|local):(//(localhost(?=/))?|(?=/))")
_SECRETS = re.compile(r"(?<=://)[^/@]*@|\?[^/=]*=.*")


class Remote(NamedTuple):
    """A file that is opened through fsspec."""

    url: str
    """As the user gave it, which may be a glob. It names the host and any archive."""
    path: str
    """The file's own path on that host, or in that archive."""
    name: str
    """The file's own URL, without secrets."""

    @property
    def archives(self) -> list[Path]:
        """The local file that a chain of URLs ends in, if it does."""
        _, is_chain, last = self.url.rpartition("::")
        path = last.removeprefix("file://")
        return [Path(path)] if is_chain and not is_url(path) else []


Place = Path | Remote


def is_url(name: str) -> bool:
    return bool(_URL.match(name))


def without_secrets(name: str) -> str:
    """A URL's password and query stay out of messages, reports and runs."""
    return _SECRETS.sub("", name) if is_url(name) else name


def without_file_url(name: str) -> str:
    """A file URL as a path. One that ends a chain is only decoded, and other names stay."""
    before, link, last = name.rpartition("::") if is_url(name) else ("", "", name)
    if not (scheme := _FILE_URL.match(last)):
        return name
    typed = last[scheme.end() :]
    if os.name == "nt":
        typed = re.sub(r"^/(?=[A-Za-z]:)", "", typed)
    path = unquote(typed)
    if not os.path.lexists(path):  # it is a glob, in which what was escaped stands for itself
        path = re.sub(r"(%\w\w)+", lambda escaped: glob.escape(unquote(escaped[0])), typed)
    # People also put `file://` before a path as it is, whose percent signs are then its own.
    if path != typed and not _local_matches(path) and _local_matches(typed):
        path = typed
    return f"{before}::file://{Path(path).absolute()}" if link else path


def locate(name: str) -> list[Place]:
    """The file of that name, if there is one; or else the files that it matches as a glob."""
    places: list[Place]
    if is_url(name):
        places = list(_remote_matches(name))
    elif glob.has_magic(name):
        places = [Path(path) for path in _local_matches(name) if not Path(path).is_dir()]
    else:
        is_dash = name != "-" and Path(name) == Path("-")  # `./-` is not standard input
        places = [Path(name).absolute() if is_dash else Path(name)]
    if not places:
        raise TextmiError(f"No file matches {without_secrets(name)}. Check the path.")
    return places


def _local_matches(name: str) -> list[str]:
    return [name] if os.path.lexists(name) else glob.glob(name, recursive=True)  # noqa: PTH207


def _remote_matches(url: str) -> list[Remote]:
    shown = without_secrets(url)
    with _reaching(url):
        system, pattern = _file_system(url)
        if not glob.has_magic(without_secrets(pattern)) or system.isfile(pattern):
            return [Remote(url, pattern, shown)]
        matches = system.glob(pattern, detail=True)
    paths = [path for path, details in matches.items() if details["type"] == "file"]
    pattern = without_secrets(pattern).lstrip("/")
    return [
        Remote(url, path, shown.replace(pattern, without_secrets(path).lstrip("/"), 1))
        for path in paths
    ]


def file_name(place: Place) -> str:
    """The file's path alone, which has its ending. A URL may go on with a query or an archive."""
    return str(place) if isinstance(place, Path) else without_secrets(place.path)


def has_sibling(place: Place, name: str) -> bool:
    """Whether the file's folder also holds something of that name."""
    if isinstance(place, Path):
        return (place.parent / name).exists()
    folder, slash, _ = file_name(place).rpartition("/")
    with _reaching(place.name), suppress(PermissionError):
        return bool(_file_system(place.url)[0].exists(f"{folder}{slash}{name}"))
    return False


def open_stored(place: Place) -> IO[bytes]:
    return place.open("rb") if isinstance(place, Path) else io.BufferedReader(_RemoteFile(place))


def can_seek(remote: Remote) -> bool:
    """Many web servers send a file only whole."""
    if not remote.path.startswith(("http://", "https://")):
        return True
    with _reaching(remote.name), _file_system(remote.url)[0].open(remote.path) as stored:
        try:
            stored.seek(1)
            stored.read(1)
        except ValueError:
            return False
    return True


def download(remote: Remote, path: Path) -> None:
    with _reaching(remote.name):
        _file_system(remote.url)[0].get_file(remote.path, str(path))


class _RemoteFile(io.RawIOBase):
    """Gives every store's failures one wording, also those in the middle of a file."""

    _stored: Any = None

    def __init__(self, remote: Remote) -> None:
        self._name = remote.name
        with _reaching(self._name):
            # An archive closes its files when its file system is collected, so that is kept.
            self._system, _ = _file_system(remote.url)
            if self._system.info(remote.path)["type"] == "directory":
                raise TextmiError(
                    f"{self._name} is a folder. Name its files by a glob, such as FOLDER/*.parquet."
                )
            self._stored = self._system.open(remote.path, "rb")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return bool(self._stored.seekable())

    def readinto(self, buffer: Any) -> int:
        with _reaching(self._name):
            block = self._stored.read(len(buffer))
        buffer[: len(block)] = block
        return len(block)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._stored.seek(offset, whence)
        return self.tell()

    def tell(self) -> int:
        return int(self._stored.tell())

    def close(self) -> None:
        if self._stored is not None:
            self._stored.close()
        super().close()


def _file_system(url: str) -> tuple[Any, str]:
    import fsspec

    return fsspec.core.url_to_fs(url)


@contextmanager
def _reaching(url: str) -> Iterator[None]:
    try:
        yield
    except TextmiError:
        raise
    except Exception as error:  # each store's client raises its own kinds
        cause = re.sub(_URL.pattern + r"\S+", lambda found: without_secrets(found[0]), str(error))
        remedy = "Check the URL, your credentials and your connection"
        if isinstance(error, ImportError):
            remedy = "Install the package that fsspec needs for this kind of URL"
        raise TextmiError(
            f"Cannot read {without_secrets(url)} ({type(error).__name__}: "
            f"{' '.join(cause.split())}). {remedy}."
        ) from None
