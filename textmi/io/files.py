"""Writing so that a reader sees the old file or the new one, never a part of either."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A scratch path to write, which takes the place of `path` if the block succeeds."""
    with atomic_paths([path]) as (scratch,):
        yield scratch


@contextmanager
def atomic_paths(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """As `atomic_path`, for files that change together or not at all. Each keeps its mode."""
    real = [path.resolve() for path in paths]
    scratches = {_beside(path, "tmp"): path for path in real}
    try:
        for scratch, path in scratches.items():
            if path.exists():  # it may be private, so its successor is from the start
                scratch.touch(0o600)
        yield list(scratches)
        for scratch, path in scratches.items():
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            if path.exists():
                shutil.copymode(path, scratch)
        _replace_all(list(scratches.items()))
    except OSError as error:
        # The user knows nothing of a scratch file, so the error names what it was to become.
        names = {str(scratch): str(path) for scratch, path in scratches.items()}
        error.filename = names.get(str(error.filename), error.filename)
        error.filename = error.filename or " and ".join(names.values())
        raise
    finally:
        for scratch in scratches:
            scratch.unlink(missing_ok=True)


def _replace_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """An old file is kept aside until the files after it have their names."""
    (scratch, path), *rest = moves
    old = _beside(path, "old")
    if rest and path.exists():
        path.replace(old)
    try:
        scratch.replace(path)
        if rest:
            _replace_all(rest)
    except BaseException:
        if rest:
            old.replace(path) if old.exists() else path.unlink(missing_ok=True)
        raise
    old.unlink(missing_ok=True)


def _beside(path: Path, ending: str) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}.{ending}")


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: Path, value: Any) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
    write_bytes(path, f"{text}\n".encode())
