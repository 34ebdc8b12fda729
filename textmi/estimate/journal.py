"""Scoring that survives: each chunk's scores are kept in `FILE.parts/` until FILE is written.

A resumed job skips the chunks that are there, and separate jobs can each fill their own share.
"""

import json
import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from textmi.corpus.rows import Corpus, Row
from textmi.corpus.survey import survey
from textmi.corpus.writing import write_table
from textmi.errors import TextmiError, option
from textmi.estimate.scores import (
    PAIR_COLUMNS,
    RECORD,
    PairScores,
    chunks_to_score,
    gather,
    row_bits,
    to_records,
)
from textmi.estimate.words import WORD_COLUMNS, word_cells
from textmi.files import read_json, write_bytes, write_json
from textmi.progress import is_lead_process
from textmi.seam import Scorer


class Journal:
    def __init__(
        self, output: Path, scorer: Scorer, corpus: Corpus, *, words: bool, resume: bool
    ) -> None:
        self.folder = output.with_name(f"{output.name}.parts")
        self._output, self._scorer, self._corpus, self._words = output, scorer, corpus, words
        job = {
            "model": self._scorer.background.signature,
            "corpus": survey(self._corpus).fingerprint,
            "--words": self._words,
        }
        marker = self.folder / "job.json"
        if any(self.folder.glob("[!.]*")) and not marker.exists():
            raise TextmiError(f"{self.folder} is in the way. Move it, or choose another file.")
        if not resume and any(self.folder.glob("*.safetensors")):
            raise TextmiError(
                f"{self.folder} holds unfinished scoring. Pass {option('resume', True)} to "
                "continue it, or delete that folder."
            )
        if not (resume and marker.exists()):
            self.folder.mkdir(exist_ok=True)
            write_json(marker, job)
        if changed := [key for key, value in read_json(marker).items() if job.get(key) != value]:
            raise TextmiError(
                f"Cannot resume from {self.folder}: the {' and the '.join(changed)} changed. "
                "Delete that folder to start again."
            )

    def score_shard(self, shard: int, shards: int) -> int:
        """Every `shards`-th chunk, from the `shard`-th. Returns the number of rows in them."""
        chunks = islice(self._chunks(), shard - 1, None, shards)
        return sum(len(self._records(*chunk)) for chunk in chunks)

    def score_all(self) -> PairScores:
        return gather((self._records(*chunk) for chunk in self._chunks()), survey(self._corpus))

    def finish(self, scores: PairScores) -> None:
        """Write the per-pair file, and only then drop the parts."""
        columns, rows = PAIR_COLUMNS, scores.rows()
        if self._words:
            columns = columns | WORD_COLUMNS
            rows = (row | words for row, words in zip(rows, self._stored_words(), strict=True))
        write_table(self._output, columns, rows)
        shutil.rmtree(self.folder)

    def _stored_words(self) -> Iterator[dict[str, Any]]:
        for path in sorted(self.folder.glob("*.safetensors")):
            yield from json.loads(load_file(path)["word_cells"].tobytes())

    def _chunks(self) -> Iterator[tuple[int, list[Row]]]:
        return enumerate(chunks_to_score(self._corpus))

    def _records(self, number: int, rows: list[Row]) -> NDArray[np.void]:
        path = self.folder / f"{number:09}.safetensors"
        if path.exists():
            try:
                stored = load_file(path)
                # An earlier version kept its words in another form. That chunk is scored again.
                if not self._words or "word_cells" in stored:
                    return stored["records"].view(RECORD)
            except (SafetensorError, KeyError, ValueError):
                raise TextmiError(f"{path} is damaged. Delete it, and resume.") from None
        all_bits = row_bits(self._scorer, rows)
        records = to_records(rows, all_bits)
        parts = {"records": records.view(np.uint8)}
        if self._words:
            cells = json.dumps(word_cells(rows, all_bits))
            parts["word_cells"] = np.frombuffer(cells.encode(), np.uint8)
        if is_lead_process():
            write_bytes(path, save(parts))
        return records
