"""Which files a job may write."""

import os
from collections.abc import Iterable
from pathlib import Path

from textmi.errors import TextmiError
from textmi.io.files import read_json
from textmi.io.writing import check_table_name

_RUN_NAMES: tuple[str, ...] = (
    "run.json",
    "config.toml",
    "result.json",
    "history.json",
    "sanity.json",
)
_RUN_NAMES += (
    "seen.safetensors",
    "checkpoint.safetensors",
    "controls",
    "repeats",
    "folds",
    "members",
)
_RUN_PATTERNS: tuple[str, ...] = ("source-tokens.*", "target-tokens.*", "splits/*.arrow")
_RUN_PATTERNS += ("controls/**/*", "repeats/**/*", "folds/**/*", "members/**/*")


def check_output(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work, a file that cannot be written or that would replace data.

    A folder among the inputs is one whose every file is read.
    """
    real = Path(os.path.realpath(output))
    for folder in real.parents:
        if real in own_files_of_run(folder):
            raise TextmiError(f"{output} is a file of the run {folder}. Name a new file.")
    for given in inputs:
        if _is_same(real, given):
            raise TextmiError(f"{output} is also an input or another output. Name a new file.")
        if _is_same(real.parent, given):
            raise TextmiError(f"{output} lies in the input folder {given}. Write it elsewhere.")
    if os.path.lexists(real) and not real.is_file():
        raise TextmiError(f"{output} is not an ordinary file. Name a file to write.")
    if not real.parent.is_dir():
        raise TextmiError(f"Cannot write {output}: create the folder {output.parent} first.")
    if not os.access(real.parent, os.W_OK):
        raise TextmiError(f"Cannot write {output}: its folder is read-only. Write it elsewhere.")


def own_files_of_run(folder: Path) -> set[Path]:
    """What a training wrote there, or a later command may, as opposed to a user's additions."""
    try:
        hashed = [*read_json(folder / "run.json")["sha256"]]
    except (OSError, ValueError, KeyError, TypeError):
        if not os.path.lexists(folder / "seen.safetensors"):  # else a run that is damaged
            return set()
        hashed = []
    hashed += ["pairs.jsonl"] * ("folds.safetensors" in hashed)
    named = {folder / name for name in (*_RUN_NAMES, *hashed)}
    return named | {path for pattern in _RUN_PATTERNS for path in folder.glob(pattern)}


def _is_same(real: Path, other: Path) -> bool:
    """Through links of both kinds, and `..`."""
    if str(real) == os.path.realpath(other):
        return True
    return real.exists() and other.exists() and real.samefile(other)


def check_table_output(path: Path, inputs: Iterable[Path]) -> None:
    check_output(path, inputs)
    check_table_name(path)
