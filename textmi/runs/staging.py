"""A run is built in `RUN.partial`, under a lock, and takes its name only when it is whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

from filelock import FileLock, Timeout

from textmi.errors import Interrupted, TextmiError, option
from textmi.models.family import CHECKPOINT, Plan
from textmi.runs.folder import CONFIG, MANIFEST, RESULT, SEEN, SPLITS, Split, is_run
from textmi.runs.outputs import own_files_of_run


def partial_folder(out: Path) -> Path:
    out = out.resolve()
    return out.with_name(f"{out.name}.partial")


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """The system drops the lock when its process dies, so a kill leaves nothing to clear."""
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
    shutil.rmtree(_set_aside(folder), ignore_errors=True)


def _set_aside(folder: Path) -> Path:
    aside = folder.with_name(f".{folder.name}.discarded")
    shutil.rmtree(aside, ignore_errors=True)
    with suppress(FileNotFoundError):
        folder.rename(aside)
    return aside


def new_folder_name(recipe: str) -> Path:
    stem = f"{recipe}-{datetime.now():%Y%m%d-%H%M%S}"
    names = (Path("checkpoints", f"{stem}-{n}" if n > 1 else stem) for n in range(1, 10_000))
    return next(name for name in names if not name.exists() and not partial_folder(name).exists())


def check_destination(out: Path, inputs: list[Path], *, resume: bool, overwrite: bool) -> None:
    partial, elsewhere = partial_folder(out), f"Choose another {option('out')}"
    for path in inputs:
        if any(path.resolve().is_relative_to(folder) for folder in (out.resolve(), partial)):
            raise TextmiError(f"{out} holds the input {path}. {elsewhere}.")
    if is_run(out):
        if not (resume or overwrite):
            raise TextmiError(
                f"{out} already holds a run. {elsewhere}, or pass {option('overwrite', True)}."
            )
    elif out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise TextmiError(f"{out} exists and is not a run, so it is left alone. {elsewhere}.")
    if partial.exists() and not _is_unfinished_run(partial):
        raise TextmiError(f"{partial} is in the way, and is not an unfinished run. Move it.")
    trained = any(partial.rglob("*.safetensors"))
    if trained and not (resume or overwrite):
        raise TextmiError(
            f"{partial} holds an unfinished training. Pass {option('resume', True)} to "
            f"continue it, or {option('overwrite', True)} to start again."
        )


def _is_unfinished_run(folder: Path) -> bool:
    """Until its manifest is written, it can hold only what is stored before that."""
    early = {CONFIG, SEEN, SPLITS, *(f"{SPLITS}/{name}.arrow" for name in get_args(Split))}
    held = {path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*")}
    return folder.is_dir() and (is_run(folder) or held <= early)


def _publish(out: Path) -> None:
    out = out.resolve()
    _carry_over_additions(out, partial_folder(out))
    old = _set_aside(out)
    partial_folder(out).rename(out)
    shutil.rmtree(old, ignore_errors=True)


def _carry_over_additions(old: Path, new: Path) -> None:
    """What a user put in a run's folder. Copied, so that a kill at any moment loses nothing."""
    old_files, new_files = own_files_of_run(old), own_files_of_run(new)
    for path in sorted(old.rglob("*")):
        if path in old_files or (path.is_dir() and not path.is_symlink()):
            continue
        copy = new / path.relative_to(old)
        if copy in new_files:
            copy = copy.with_name(f"{copy.name}.old")
        copy.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(copy):  # from an attempt that was cut short
            copy.unlink()
        shutil.copy2(path, copy, follow_symlinks=False)


@contextmanager
def building(
    out: Path, plan: Plan[Any], *, resume: bool = False, overwrite: bool = False
) -> Iterator[Path]:
    """The folder to train in. It takes the place of `out` once the block has succeeded."""
    inputs = [path for corpus in plan.splits.values() for path in corpus.paths]
    with locked(out):
        check_destination(out, inputs, resume=resume, overwrite=overwrite)
        folder = partial_folder(out)
        if resume and is_run(out) and not folder.exists():
            yield out
            return
        if not (resume and (folder / MANIFEST).exists()):
            discard(folder)
        try:
            yield folder
        except Interrupted as stop:
            again = f"{option('resume', True)} {option('out', str(out))}"
            raise Interrupted(f"{stop} To continue, add {again}") from None
        except TextmiError:
            if not (resume or any(folder.rglob(CHECKPOINT)) or any(folder.rglob(RESULT))):
                shutil.rmtree(folder, ignore_errors=True)  # nothing in it is worth keeping
            raise
        _publish(out)
