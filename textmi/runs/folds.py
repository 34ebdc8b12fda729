"""Where a cross-validated run keeps its folds' own runs, and which pair belongs to which."""

from pathlib import Path

from safetensors.numpy import load_file, save

from textmi.combine.folds import Folds
from textmi.files import write_bytes


def fold_folder(folder: Path, fold: int) -> Path:
    return folder / "folds" / str(fold + 1)


def table_path(folder: Path) -> Path:
    return folder / "folds.safetensors"


def write_folds(folder: Path, folds: Folds) -> None:
    write_bytes(table_path(folder), save({"pair_hashes": folds.pair_hashes, "keys": folds.keys}))


def read_folds(folder: Path, count: int) -> Folds:
    return Folds(count, **load_file(table_path(folder)))
