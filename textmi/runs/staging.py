"""A run is built in `RUN.partial`, under a lock, and takes its name only when it is whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from textmi.devices import process_rank, wait_for_processes
from textmi.errors import TextmiError
from textmi.runs.manifest import MANIFEST

CHECKPOINT = "checkpoint.safetensors"


def partial_folder(out: Path) -> Path:
    out = out.resolve()
    return out.with_name(f"{out.name}.partial")


def new_folder_name(recipe: str) -> Path:
    stem = f"{recipe}-{datetime.now():%Y%m%d-%H%M%S}"
    names = (Path("checkpoints", f"{stem}-{n}" if n > 1 else stem) for n in range(1, 10_000))
    return next(name for name in names if not name.exists() and not partial_folder(name).exists())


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
            f"Another process is writing {out}. Wait for it to end, or choose another folder."
        ) from None
    try:
        yield
    finally:
        lock.release()


def is_run(folder: Path) -> bool:
    """By two marks, since `--overwrite` deletes what passes."""
    return (folder / MANIFEST).is_file() and any(folder.glob("*-tokens.*"))


def check_destination(out: Path, inputs: list[Path], *, resume: bool, overwrite: bool) -> None:
    partial = partial_folder(out)
    for path in inputs:
        if any(path.resolve().is_relative_to(folder) for folder in (out.resolve(), partial)):
            raise TextmiError(f"{out} holds the input {path}. Choose another --out.")
    if is_run(out):
        if not (resume or overwrite):
            raise TextmiError(
                f"{out} already holds a run. Choose another --out, or pass --overwrite."
            )
    elif out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise TextmiError(
            f"{out} exists and is not a run, so it is left alone. Choose another --out."
        )
    if partial.exists() and any(partial.iterdir()) and not (partial / "splits").is_dir():
        raise TextmiError(f"{partial} is in the way, and is not an unfinished run. Move it.")
    trained = any(partial.rglob("*.safetensors"))
    if trained and not (resume or overwrite):
        raise TextmiError(
            f"{partial} holds an unfinished training. Pass --resume to continue it, or "
            "--overwrite to start again."
        )


def discard(folder: Path) -> None:
    """Renamed first, so that a kill midway leaves no half of a folder under its name."""
    wait_for_processes()
    if process_rank() == 0:
        _remove(folder)
    wait_for_processes()


def publish(out: Path) -> None:
    wait_for_processes()
    if process_rank() == 0:
        out = out.resolve()
        old = _set_aside(out)
        partial_folder(out).rename(out)
        shutil.rmtree(old, ignore_errors=True)
    wait_for_processes()


def _set_aside(folder: Path) -> Path:
    aside = folder.with_name(f".{folder.name}.discarded")
    shutil.rmtree(aside, ignore_errors=True)
    with suppress(FileNotFoundError):
        folder.rename(aside)
    return aside


def _remove(folder: Path) -> None:
    shutil.rmtree(_set_aside(folder), ignore_errors=True)
