"""A run is built in `RUN.partial`, under a lock, and takes its name only when it is whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from textmi.errors import TextmiError
from textmi.training.devices import process_rank, wait_for_processes


def partial_folder(out: Path) -> Path:
    out = out.resolve()
    return out.with_name(f"{out.name}.partial")


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """The system drops the lock when its process dies, so a kill leaves nothing to clear."""
    if process_rank():
        yield
        return
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out.with_name(f".{out.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise TextmiError(
            f"Another process is writing {out}. Wait for it to end, or choose another folder. "
            f"If none is, the file system keeps a dead job's lock: delete {lock.lock_file}."
        ) from None
    try:
        yield
    finally:
        lock.release()


def discard(folder: Path) -> None:
    """Renamed first, so that a kill midway leaves no half of a folder under its name."""
    wait_for_processes()
    if process_rank() == 0:
        shutil.rmtree(set_aside(folder), ignore_errors=True)
    wait_for_processes()


def set_aside(folder: Path) -> Path:
    aside = folder.with_name(f".{folder.name}.discarded")
    shutil.rmtree(aside, ignore_errors=True)
    with suppress(FileNotFoundError):
        folder.rename(aside)
    return aside
