"""A folder as an output: a part for each input file, which a worker writes whole or not at all."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from textmi.errors import TextmiError, option
from textmi.io.kept_rows import Output
from textmi.io.packing import Ending
from textmi.io.part_folders import BEGUN
from textmi.io.rows import Reader
from textmi.io.writing import FORMATS
from textmi.progress import progress_bar
from textmi.runs.outputs import check_output

_PART = re.compile(r"part-\d{5,}\.[\w.]+")


def as_folder(output: Output | None) -> Path | None:
    """An output that ends in a slash, or is a folder already."""
    given = [output] if isinstance(output, str | os.PathLike) else [*(output or ())]
    is_folder = len(given) == 1 and (
        str(given[0]).endswith(("/", os.sep)) or Path(given[0]).is_dir()
    )
    return Path(given[0]) if is_folder else None


def part_path(folder: Path, number: int, ending: str) -> Path:
    return folder / f"part-{number:05}.{ending}"


def own_ending(file: Reader, adds_columns: bool) -> str:
    """The input's, where its rows can be written so."""
    kind = Ending.of(f"file.{file.ending}").format
    if kind == "xlsx":  # a workbook's other sheets and its styles would not come along
        return "jsonl"
    if kind in FORMATS or (kind and not adds_columns and file.can_copy_to([kind])):
        return file.ending
    return "parquet" if file.is_arrow else "jsonl"


def check_folder(folder: Path, inputs: Iterable[Path], overwrite: bool, resume: bool) -> None:
    inputs = [*inputs]
    for path in inputs:
        if folder.resolve() in (path.resolve(), path.resolve().parent):
            raise TextmiError(
                f"{folder} holds {path}, an input or another output. Name a new folder."
            )
    check_output(part_path(folder, 0, "") if folder.is_dir() else folder, inputs)
    if _parts_in(folder) and not (overwrite or (resume and (folder / BEGUN).exists())):
        remedy = option("resume" if (folder / BEGUN).exists() else "overwrite", True)
        raise TextmiError(f"{folder} holds parts. Name a new folder, or pass {remedy}.")


def write_parts(
    folders: Sequence[Path],
    job: str,
    tasks: Sequence[Sequence[Any]],
    paths: Sequence[Sequence[Path]],
    run: Callable[[Sequence[Sequence[Any]]], Iterable[object]],
) -> None:
    """`run` does the tasks whose `paths` are missing. Parts that another job left go first."""
    for folder in folders:
        folder.mkdir(exist_ok=True)
        mark = folder / BEGUN
        if not (mark.exists() and mark.read_text() == job):
            mark.write_text("")  # from here on, the old parts are not whole either
            for path in _parts_in(folder):
                path.unlink()
            mark.write_text(job)
    missing = [
        task for task, own in zip(tasks, paths, strict=True) if not all(map(Path.exists, own))
    ]
    for _ in progress_bar("writing", "parts", run(missing), total=len(missing)):
        pass
    for folder in folders:
        for path in (folder / BEGUN, *folder.glob(".part-*.tmp")):
            path.unlink(missing_ok=True)


def _parts_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob("part-*") if _PART.fullmatch(path.name)]
