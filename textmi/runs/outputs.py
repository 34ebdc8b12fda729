"""Which files a job may write: no input, no file of a run, and nothing of the user's unasked."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path

import pyarrow as pa

from textmi.errors import TextmiError, option
from textmi.estimate.words import WORD_COLUMNS
from textmi.io.opening import open_reader
from textmi.io.options import ReadOptions
from textmi.io.writing import check_table_name, write_batches
from textmi.models.family import KEPT_PASSES, MEMBERS
from textmi.runs.folder import (
    CONFIG,
    CONTROLS,
    FOLDS,
    HISTORY,
    MANIFEST,
    OWN_COLUMNS,
    PAIRS,
    REPEATS,
    RESULT,
    SANITY,
    SCORES,
    SEEN,
    read_manifest,
    split_path,
)
from textmi.scorer import ROLES

PLOT_FORMATS = (".png", ".svg", ".pdf")
PAGE_MARK = '<meta name="generator" content="textmi">'
_FIXED_NAMES = (MANIFEST, CONFIG, RESULT, HISTORY, SANITY, SEEN, OWN_COLUMNS)
_USUAL_PATTERNS = [f"{role}.safetensors" for role in ROLES] + ["*-tokens.model", "*-tokens.json"]
_USUAL_PATTERNS += ["splits/*.arrow", *(f"{name}/*/**/*" for name in (REPEATS, FOLDS, MEMBERS))]
_USUAL_PATTERNS += [SCORES, KEPT_PASSES, f"{CONTROLS}/intact-*.json", f"{CONTROLS}/curve-*.json"]
_CONTROL_NAMES = [
    f"{kind}-{percent}" for kind in ("intact", "curve") for percent in (0, 25, 50, 75)
]
_SCORE_COLUMNS = {"index", "pmi_bits", "h_x_bits", "h_x_given_y_bits", "tokens", "skipped", "ifd"}
_SCORE_COLUMNS |= {
    "pmi_bits_per_token",
    "leaked",
    "explained_share",
    "unsupported_bits",
    "predicted",
    "score",
    "kept",
    "reason",
    *WORD_COLUMNS,
}


def check_output(output: Path, inputs: Iterable[Path], overwrite: bool = False) -> None:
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
    if real.exists() and not overwrite:
        raise TextmiError(f"{output} exists. Name a new file, or pass {option('overwrite', True)}.")
    if not real.parent.is_dir():
        raise TextmiError(f"Cannot write {output}: create the folder {output.parent} first.")
    if not os.access(real.parent, os.W_OK):
        raise TextmiError(f"Cannot write {output}: its folder is read-only. Write it elsewhere.")


def check_scores_output(path: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """An earlier file of scores may be replaced, unless its user has added a column."""
    check_output(path, inputs, overwrite or _holds_scores(path))
    check_table_name(path)


def check_page_output(path: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """An earlier report may be replaced."""
    check_output(path, inputs, overwrite or _is_our_page(path))
    if path.suffix.lower() not in (".html", ".htm"):
        raise TextmiError(f"Cannot write {path}: the name of a report must end in .html.")


def check_plot_output(path: Path, overwrite: bool) -> None:
    check_output(path, [], overwrite)
    if path.suffix.lower() not in PLOT_FORMATS:
        raise TextmiError(f"Cannot write {path}: its name must end in {', '.join(PLOT_FORMATS)}.")


def _holds_scores(path: Path) -> bool:
    if path.is_file():
        with suppress(TextmiError, StopIteration):
            columns = ReadOptions(source_column="index", target_column="pmi_bits")
            return next(iter(open_reader([path], columns))).fields.keys() <= _SCORE_COLUMNS
    return False


def _is_our_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as page:
        return PAGE_MARK.encode() in page.read(2000)


def own_files_of_run(folder: Path) -> set[Path]:
    """What a training wrote there, or a later command may, as opposed to a user's additions."""
    if not os.path.lexists(folder / SEEN):
        return set()
    own = {folder / name for name in _FIXED_NAMES}
    try:
        manifest = read_manifest(folder)
    except TextmiError:  # it is damaged, so only the names tell
        return own | {path for pattern in _USUAL_PATTERNS for path in folder.glob(pattern)}
    if not manifest.sha256:  # a training that has not ended has no list yet
        return own | {*folder.rglob("*")}
    own |= {folder / name for name in manifest.sha256}
    if manifest.scores_every_row:
        own.add(folder / PAIRS)
    if manifest.scores_sha256:
        own.add(folder / SCORES)
    own |= {split_path(folder, name) for name in manifest.data}
    own |= set(folder.glob(KEPT_PASSES))
    own |= {folder / CONTROLS / f"{name}.json" for name in _CONTROL_NAMES}
    for inner in (CONTROLS, REPEATS, FOLDS):
        own |= {folder / inner}.union(*map(own_files_of_run, folder.glob(f"{inner}/*")))
    return own


def _is_same(real: Path, other: Path) -> bool:
    """Through links of both kinds, and `..`."""
    if str(real) == os.path.realpath(other):
        return True
    return real.exists() and other.exists() and real.samefile(other)


def write_scores(path: Path, batches: Iterable[pa.RecordBatch]) -> None:
    first = next(rest := iter(batches))
    write_batches(path, first.schema, chain([first], rest))
