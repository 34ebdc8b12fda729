"""What a job has done so far, in `OUTPUT.parts/` until its outputs are written."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from filelock import FileLock, Timeout

from textmi.data.corpus import arrow_stream
from textmi.data.spool import Piece, Spool, applied_to
from textmi.errors import Interrupted, TextmiError, option
from textmi.io.rows import text_hash
from textmi.jobs.stages import JUDGING
from textmi.jobs.workers import Workers
from textmi.progress import progress_bar

WHOLE = "all"
_MARKER = "job.json"


@contextmanager
def work_folder(output: Path | None, ray: str | bool | None, share: str = WHOLE) -> Iterator[Path]:
    """Only different shares of a job may hold it at once. It goes when the whole has succeeded."""
    if output is None:  # a cluster's nodes each have a temporary folder of their own
        with tempfile.TemporaryDirectory(prefix=".textmi-", dir="." if ray else None) as name:
            try:
                yield Path(name)
            except Interrupted:  # nothing is left to continue from
                raise KeyboardInterrupt from None
        return
    folder = _folder_for(output)
    if any(folder.glob("[!.]*")) and not (folder / _MARKER).exists():
        raise TextmiError(f"{folder} is in the way. Move it, or choose another output.")
    folder.mkdir(exist_ok=True)
    with ExitStack() as claim:
        with FileLock(folder / ".entry"):
            _refuse_rivals(folder, share, output)
            claim.enter_context(FileLock(folder / f".{share}.lock"))
        (folder / _MARKER).write_text("{}")
        try:
            yield folder
        except KeyboardInterrupt:
            raise Interrupted(f"To continue, add {option('resume', True)}.") from None
        except OSError as error:
            error.add_note(f"To continue, add {option('resume', True)}.")
            raise
        except TextmiError:
            if share == WHOLE and not any(folder.glob("*/*")):  # nothing is worth keeping
                _remove(folder, claim)
            raise
        if share == WHOLE:
            _remove(folder, claim)


def _folder_for(output: Path) -> Path:
    real = output.resolve() if output.is_symlink() or not output.name else output
    return real.with_name(f"{real.name}.parts")


def note_written(work: Path, outputs: Iterable[Path]) -> None:
    """Lets the job replace these outputs of its own, if it fails at a later one and is resumed."""
    for output in outputs:
        (work / _receipt(output)).touch()


def was_written(first_output: Path, output: Path) -> bool:
    """Whether the unfinished job of `first_output` wrote `output`, and nothing has changed it."""
    return output.exists() and (_folder_for(first_output) / _receipt(output)).exists()


def _receipt(output: Path) -> str:
    """The name of an empty file, for which even a full disk usually has room."""
    real = output.resolve()
    files = {path: path.stat() for path in (real, *real.rglob("*")) if path.is_file()}
    stamps = sorted(f"{path!r} {stat.st_size} {stat.st_mtime_ns}" for path, stat in files.items())
    return f".written-{text_hash(*stamps):016x}"


def _refuse_rivals(folder: Path, share: str, output: Path) -> None:
    """A lock ends with its process."""
    for path in folder.glob(".*.lock"):
        if share == WHOLE or path.stem[1:] in (share, WHOLE):
            try:
                FileLock(path, timeout=0).acquire().lock.release()
            except Timeout:
                raise TextmiError(
                    f"Another job is writing {output}. Wait for it to end, or choose another file."
                ) from None


def _remove(folder: Path, claim: ExitStack) -> None:
    if os.name == "nt":  # where a lock cannot be deleted while it is held
        claim.close()
    shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class Results:
    """A file for each piece of a corpus, in a folder that is named for all that decides them."""

    folder: Path
    spool: Spool

    @classmethod
    def open(cls, work: Path, spool: Spool, job: Sequence[Any], must_continue: bool) -> "Results":
        folder = work / f"results-{text_hash(spool.digest, *map(str, job)):016x}"
        if must_continue and not folder.exists() and any(work.glob("results-*/*")):
            raise TextmiError(
                f"Cannot resume from {work}: the model, the corpus or a flag has changed. Restore "
                "that, or delete that folder to start again."
            )
        folder.mkdir(exist_ok=True)
        return cls(folder, spool)

    def fill(
        self,
        workers: Workers,
        function: Callable[[pa.RecordBatch], pa.RecordBatch],
        share: slice = slice(None),
        label: str = JUDGING,
    ) -> int:
        """Those of that share that are missing. Returns the number of its rows."""
        missing = self._missing(share)
        rows, left = sum(piece.rows for piece in self.spool.pieces[share]), self.rows_left(share)
        tasks = [[piece] for piece in missing.values()]
        found = workers.map(partial(applied_to, function), tasks, has_model=True)
        with progress_bar(label, "pairs", total=rows, initial=rows - left) as bar:
            for number, result in zip(missing, found, strict=True):
                self.store(number, result)
                bar.update(len(result))
        return rows

    def store(self, number: int, result: pa.RecordBatch) -> None:
        with arrow_stream(_path(self.folder, number), result.schema) as writer:
            writer.write_batch(result)

    def rows_left(self, share: slice) -> int:
        return sum(piece.rows for piece in self._missing(share).values())

    def _missing(self, share: slice) -> dict[int, Piece]:
        numbered = list(enumerate(self.spool.pieces))[share]
        return {n: piece for n, piece in numbered if not _path(self.folder, n).exists()}

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return load_results(self.folder, range(len(self.spool.pieces)))


def load_results(folder: Path, numbers: range) -> Iterator[pa.RecordBatch]:
    for path in map(partial(_path, folder), numbers):
        try:
            yield from pa.ipc.open_stream(path.read_bytes())
        except (OSError, ValueError):
            raise TextmiError(f"{path} is damaged. Delete it, and resume.") from None


def _path(folder: Path, number: int) -> Path:
    return folder / f"{number:09}.arrow"
