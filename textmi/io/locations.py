"""Where input files are: a path, a glob, or a URL that fsspec can open."""

import glob
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from textmi.errors import TextmiError

_URL = re.compile(r"([a-z][a-z0-9+]+::)*[a-z][a-z0-9+]+://")
_SECRETS = re.compile(r"(?<=://)[^/@]*@|\?[^/=]*=.*")


def is_url(name: str) -> bool:
    return bool(_URL.match(name))


def without_secrets(name: str) -> str:
    """A URL's password and query stay out of messages, reports and runs."""
    return _SECRETS.sub("", name) if is_url(name) else name


def matches(name: str) -> list[str]:
    """The files of a glob. Any other name stands for itself."""
    if not glob.has_magic(without_secrets(name)) or (not is_url(name) and Path(name).exists()):
        return [name]
    if is_url(name):
        with _reaching(name) as (system, pattern):
            found = system.glob(pattern, detail=True).items()
            names = [
                system.unstrip_protocol(own) for own, about in found if about["type"] == "file"
            ]
    else:
        names = [own for own in glob.glob(name, recursive=True) if Path(own).is_file()]  # noqa: PTH207
    if not names:
        raise TextmiError(f"No file matches {without_secrets(name)}. Check the path.")
    return names


def local_path(name: str) -> Path | None:
    return Path(name.removeprefix("file://")) if not is_url(name.removeprefix("file://")) else None


def open_stored(place: Path | str) -> IO[bytes]:
    if isinstance(place, Path):
        return place.open("rb")
    with _reaching(place) as (system, path):
        if system.info(path)["type"] == "directory":
            raise TextmiError(
                f"{without_secrets(place)} is a folder. Name its files by a glob, such as "
                "FOLDER/*.parquet."
            )
        return io.BufferedReader(system.open(path, "rb"))


@contextmanager
def _reaching(url: str) -> Iterator[tuple[Any, str]]:
    import fsspec

    try:
        yield fsspec.core.url_to_fs(url)
    except TextmiError:
        raise
    except Exception as error:  # each store's client raises its own kinds
        cause = " ".join(map(without_secrets, str(error).split()))
        raise TextmiError(
            f"Cannot read {without_secrets(url)} ({type(error).__name__}: {cause}). Check the URL, "
            "your credentials and your connection."
        ) from None
