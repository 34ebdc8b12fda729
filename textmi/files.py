"""Writing so that a reader sees the old file or the new one, never a part of either."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from textmi.errors import TextmiError


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A scratch path to write, which takes the place of `path` if the block succeeds."""
    path = path.resolve()
    scratch = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: Path, value: Any) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
    write_bytes(path, f"{text}\n".encode())


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def check_output(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work, a file that cannot be written or that would replace an input."""
    for given in inputs:
        same = output.resolve() == given.resolve()
        if same or (output.exists() and given.exists() and output.samefile(given)):
            raise TextmiError(f"{output} is also an input or another output. Name a new file.")
    if output.exists() and not output.is_file():
        raise TextmiError(f"{output} is not an ordinary file. Name a file to write.")
    if not output.resolve().parent.is_dir():
        raise TextmiError(f"Cannot write {output}: create the folder {output.parent} first.")
