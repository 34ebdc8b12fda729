"""Scoring that survives: each chunk's scores are kept in `FILE.parts/` until FILE is written.

A resumed job skips the chunks that are there, and separate jobs can each fill their own share.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from textmi.data.profile import survey
from textmi.errors import TextmiError, option
from textmi.estimate.scores import (
    PairScores,
    chunks_to_score,
    gather,
    record_type,
    row_bits,
    to_records,
)
from textmi.estimate.words import WORD_COLUMNS, word_cells
from textmi.io.files import read_json, write_bytes, write_json
from textmi.io.rows import Reader, Row
from textmi.io.writing import write_table
from textmi.progress import is_lead_process
from textmi.scorer import Scorer

_MARKER, _WHOLE = "job.json", "all"


class Journal:
    def __init__(
        self, output: Path, scorer: Scorer, corpus: Reader, *, words: bool, resume: bool
    ) -> None:
        output = output.resolve() if output.is_symlink() else output
        self.folder = output.with_name(f"{output.name}.parts")
        self._output, self._scorer, self._corpus, self._words = output, scorer, corpus, words
        self._resume, self._labels = resume, scorer.info.labels
        self._job = {
            "model": scorer.info.signature,
            "corpus": survey(corpus).fingerprint,
            "--words": words,
        }
        self._stamp = np.frombuffer(json.dumps(self._job).encode(), np.uint8)
        self._claim = ExitStack()

    def score_shard(self, shard: int, shards: int) -> int:
        """Every `shards`-th chunk, from the `shard`-th. Returns the number of rows in them."""
        with self._claimed(f"{shard}-of-{shards}"):
            chunks = islice(self._chunks(), shard - 1, None, shards)
            return sum(len(self._records(*chunk)) for chunk in chunks)

    def score_all(self) -> PairScores:
        """The output stays claimed until `finish`."""
        with self._claimed(_WHOLE) as claim:
            chunks = (self._records(*chunk) for chunk in self._chunks())
            scores = gather(chunks, survey(self._corpus), self._labels)
            self._claim = claim.pop_all()
        return scores

    def finish(self, scores: PairScores) -> None:
        """Write the per-pair file, and only then drop the parts."""
        columns, rows = scores.columns, scores.rows()
        if self._words:
            columns = columns | WORD_COLUMNS
            rows = (row | words for row, words in zip(rows, self.stored_words(), strict=True))
        with self._claim:
            write_table(self._output, columns, rows)
            shutil.rmtree(self.folder, ignore_errors=True)
        if os.name == "nt":  # where a lock cannot be deleted while it is held
            shutil.rmtree(self.folder, ignore_errors=True)

    @contextmanager
    def _claimed(self, share: str) -> Iterator[ExitStack]:
        """Only different shards of one job may run at once. A lock ends with its process."""
        with ExitStack() as claim:
            if is_lead_process():
                if any(self.folder.glob("[!.]*")) and not (self.folder / _MARKER).exists():
                    raise TextmiError(
                        f"{self.folder} is in the way. Move it, or choose another file."
                    )
                self.folder.mkdir(exist_ok=True)
                with FileLock(self.folder / ".entry"):
                    self._refuse_rivals(share)
                    self._mark_job()
                    claim.enter_context(FileLock(self.folder / f".{share}.lock"))
            yield claim

    def _refuse_rivals(self, share: str) -> None:
        for path in self.folder.glob(".*.lock"):
            if share == _WHOLE or path.stem[1:] in (share, _WHOLE):
                try:
                    with FileLock(path, timeout=0):
                        pass
                except Timeout:
                    raise self._taken() from None

    def _taken(self) -> TextmiError:
        return TextmiError(
            f"Another job is writing {self._output}. Wait for it to end, or choose another file."
        )

    def _mark_job(self) -> None:
        marker = self.folder / _MARKER
        if not self._resume and any(self.folder.glob("*.safetensors")):
            raise TextmiError(
                f"{self.folder} holds unfinished scoring. Pass {option('resume', True)} to "
                "continue it, or delete that folder."
            )
        if not (self._resume and marker.exists()):
            write_json(marker, self._job)
        try:
            stored = dict(read_json(marker))
        except (ValueError, TypeError):
            raise TextmiError(f"{marker} is damaged. Delete its folder to start again.") from None
        if changed := [key for key, value in stored.items() if self._job.get(key) != value]:
            raise TextmiError(
                f"Cannot resume from {self.folder}: the {' and the '.join(changed)} changed. "
                "Delete that folder to start again."
            )

    def _load(self, path: Path) -> dict[str, NDArray[Any]]:
        """A chunk names its job, for a folder that was deleted under a running one."""
        stored = load_file(path)
        if not np.array_equal(stored.get("job", self._stamp), self._stamp):
            raise self._taken()
        return stored

    def stored_words(self) -> Iterator[dict[str, Any]]:
        for path in sorted(self.folder.glob("*.safetensors")):
            yield from json.loads(self._load(path)["word_cells"].tobytes())

    def _chunks(self) -> Iterator[tuple[int, list[Row]]]:
        return enumerate(chunks_to_score(self._corpus))

    def _records(self, number: int, rows: list[Row]) -> NDArray[np.void]:
        path = self.folder / f"{number:09}.safetensors"
        if path.exists():
            try:
                stored = self._load(path)
                # An earlier version kept its words in another form. That chunk is scored again.
                if not self._words or "word_cells" in stored:
                    return stored["records"].view(record_type(self._labels))
            except (SafetensorError, KeyError, ValueError):
                raise TextmiError(f"{path} is damaged. Delete it, and resume.") from None
        all_bits = row_bits(self._scorer, rows)
        records = to_records(rows, all_bits, self._labels)
        parts = {"records": records.view(np.uint8), "job": self._stamp}
        if self._words:
            cells = json.dumps(word_cells(rows, all_bits))
            parts["word_cells"] = np.frombuffer(cells.encode(), np.uint8)
        if is_lead_process():
            write_bytes(path, save(parts))
        return records
