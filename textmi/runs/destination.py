"""Where a run may be written, and how it takes that place."""

import os
import shutil
from datetime import datetime
from pathlib import Path

from textmi.errors import TextmiError, option
from textmi.runs.layout import SPLITS, is_run
from textmi.runs.outputs import own_files_of_run
from textmi.runs.staging import partial_folder, set_aside
from textmi.training.devices import process_rank, wait_for_processes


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
    if partial.exists() and any(partial.iterdir()) and not (partial / SPLITS).is_dir():
        raise TextmiError(f"{partial} is in the way, and is not an unfinished run. Move it.")
    trained = any(partial.rglob("*.safetensors"))
    if trained and not (resume or overwrite):
        raise TextmiError(
            f"{partial} holds an unfinished training. Pass {option('resume', True)} to "
            f"continue it, or {option('overwrite', True)} to start again."
        )


def publish(out: Path) -> None:
    wait_for_processes()
    if process_rank() == 0:
        out = out.resolve()
        _carry_over_additions(out, partial_folder(out))
        old = set_aside(out)
        partial_folder(out).rename(out)
        shutil.rmtree(old, ignore_errors=True)
    wait_for_processes()


def _carry_over_additions(old: Path, new: Path) -> None:
    """What a user put in a run's folder. Copied, so that a kill at any moment loses nothing."""
    old_own, new_own = own_files_of_run(old), own_files_of_run(new)
    for path in sorted(old.rglob("*")):
        if path in old_own or (path.is_dir() and not path.is_symlink()):
            continue
        copy = new / path.relative_to(old)
        if copy in new_own:
            copy = copy.with_name(f"{copy.name}.old")
        copy.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(copy):  # from an attempt that was cut short
            copy.unlink()
        shutil.copy2(path, copy, follow_symlinks=False)
