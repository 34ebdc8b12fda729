"""Where a run may be written, and how it takes that place."""

import shutil
from datetime import datetime
from pathlib import Path

from textmi.devices import process_rank, wait_for_processes
from textmi.errors import TextmiError, option
from textmi.runs.layout import SPLITS, is_run
from textmi.runs.staging import partial_folder, set_aside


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
        old = set_aside(out)
        partial_folder(out).rename(out)
        shutil.rmtree(old, ignore_errors=True)
    wait_for_processes()
