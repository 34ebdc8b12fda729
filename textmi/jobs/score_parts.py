"""Scoring that survives: each batch's scores are kept in `FILE.parts/` until FILE is written.

A resumed job skips the batches that are there, and separate jobs can each fill their own share.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

import pyarrow as pa
from filelock import FileLock, Timeout

from textmi.data.corpus import Corpus, arrow_stream
from textmi.errors import Interrupted, TextmiError, option
from textmi.estimate.scores import ScoredRows, per_pair_batches, score_batch, with_progress
from textmi.estimate.words import WORD_COLUMNS, Gain, top_gains
from textmi.io.files import read_json, write_json
from textmi.io.kept_rows import RowWriter
from textmi.runs.outputs import write_scores
from textmi.scorer import Scorer

_MARKER, _WHOLE = "job.json", "all"


class ScoreParts:
    def __init__(
        self, output: Path, scorer: Scorer, corpus: Corpus, *, words: bool, resume: bool
    ) -> None:
        output = output.resolve() if output.is_symlink() else output
        self.folder = output.with_name(f"{output.name}.parts")
        self._output, self._scorer, self._corpus = output, scorer, corpus
        self._words, self._resume = words, resume
        self._job = {
            "model": scorer.info.signature,
            "corpus": corpus.profile.fingerprint,
            "--words": words,
            "--group": corpus.profile.options.links_texts,
        }
        self._stamp = {b"job": json.dumps(self._job).encode()}

    def score_shard(self, shard: int, shards: int) -> int:
        """Every `shards`-th batch, from the `shard`-th. Returns the number of rows in them."""
        with self._claimed(f"{shard}-of-{shards}"):
            own = islice(enumerate(with_progress(self._corpus)), shard - 1, None, shards)
            return sum(len(self._scores(number, batch)) for number, batch in own)

    def score_all(self, with_rows: RowWriter | None = None) -> tuple[ScoredRows, list[Gain] | None]:
        """Writes the output. Words go only into that file, so that memory stays flat."""
        with self._claimed(_WHOLE):
            left_out = WORD_COLUMNS if self._words else ()
            try:
                batches = enumerate(with_progress(self._corpus))
                found = [self._scores(*each).drop_columns(left_out) for each in batches]
            except KeyboardInterrupt:
                raise Interrupted(f"To continue, add {option('resume', True)}.") from None
            numbers = range(len(found))
            rows = ScoredRows(pa.Table.from_batches(found), self._corpus.profile)
            gains = top_gains(map(self._load, numbers), rows.is_counted) if self._words else None
            per_pair = per_pair_batches(map(self._load, numbers))
            if with_rows:
                with_rows.write_beside(pa.Table.from_batches(per_pair))
            else:
                write_scores(self._output, per_pair)
            shutil.rmtree(self.folder, ignore_errors=True)
        if os.name == "nt":  # where a lock cannot be deleted while it is held
            shutil.rmtree(self.folder, ignore_errors=True)
        return rows, gains

    def _path(self, number: int) -> Path:
        return self.folder / f"{number:09}.arrow"

    def _scores(self, number: int, batch: pa.RecordBatch) -> pa.RecordBatch:
        if self._path(number).exists():
            return self._load(number)
        scores = score_batch(self._scorer, batch, self._words).replace_schema_metadata(self._stamp)
        with arrow_stream(self._path(number), scores.schema) as writer:
            writer.write_batch(scores)
        return scores

    def _load(self, number: int) -> pa.RecordBatch:
        """A part names its job, for a folder that was deleted under a running one."""
        try:
            (scores,) = pa.ipc.open_stream(self._path(number).read_bytes())
        except (OSError, ValueError):
            raise TextmiError(f"{self._path(number)} is damaged. Delete it, and resume.") from None
        if scores.schema.metadata != self._stamp:
            raise self._taken()
        return scores

    @contextmanager
    def _claimed(self, share: str) -> Iterator[None]:
        """Only different shards of one job may run at once. A lock ends with its process."""
        if any(self.folder.glob("[!.]*")) and not (self.folder / _MARKER).exists():
            raise TextmiError(f"{self.folder} is in the way. Move it, or choose another file.")
        self.folder.mkdir(exist_ok=True)
        with ExitStack() as claim:
            with FileLock(self.folder / ".entry"):
                self._refuse_rivals(share)
                self._mark_job()
                claim.enter_context(FileLock(self.folder / f".{share}.lock"))
            yield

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
        if not self._resume and any(self.folder.glob("*.arrow")):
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
