"""A tokenised split as memory-mapped Arrow. It keeps the text too, so it is a corpus again."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.corpus.rows import Corpus, Row, in_chunks
from textmi.corpus.survey import skip_code, skip_reason
from textmi.errors import TextmiError
from textmi.files import atomic_path
from textmi.progress import progress_bar
from textmi.tokens.tokeniser import Tokeniser

_SCHEMA = pa.schema(
    {
        "source": pa.string(),
        "target": pa.string(),
        "line": pa.int64(),
        "group": pa.string(),
        "skip_code": pa.uint8(),
        "source_ids": pa.list_(pa.int32()),
        "target_ids": pa.list_(pa.int32()),
        "source_length": pa.int16(),
        "target_length": pa.int16(),
    }
)


def write_split(path: Path, corpus: Corpus, tokeniser: Tokeniser, max_tokens: int) -> int:
    """Returns the number of usable pairs."""
    usable = 0
    with atomic_path(path) as scratch, pa.ipc.new_stream(str(scratch), _SCHEMA) as writer:
        for rows in in_chunks(progress_bar("tokenising", "rows", corpus)):
            sources = tokeniser.encode_sources([row.source for row in rows])
            targets = tokeniser.target.encode([row.target for row in rows])
            records = []
            for row, source, target in zip(rows, sources, targets, strict=True):
                too_long = max(len(source), len(target)) > max_tokens
                code = skip_code(row.skipped or ("too_long" if too_long else None))
                usable += not code
                if code:
                    source = target = []
                records.append((*row[:4], code, source, target, len(source), len(target)))
            writer.write_batch(pa.record_batch(list(zip(*records, strict=True)), schema=_SCHEMA))
    return usable


class StoredSplit(Corpus):
    def __init__(self, path: Path) -> None:
        import datasets

        super().__init__(f"the {path.stem} split", paths=[path])
        try:
            dataset = datasets.Dataset.from_file(str(path))
        except (OSError, pa.ArrowException) as error:
            raise TextmiError(
                f"{path} is missing or damaged ({error}). Restore it, or train again."
            ) from None
        self._table = dataset.data.table
        self._ids = dataset.select_columns(["source_ids", "target_ids"]).data
        self.skip_codes: NDArray[np.uint8] = self._table["skip_code"].to_numpy()
        self.source_lengths: NDArray[np.int16] = self._table["source_length"].to_numpy()
        self.target_lengths: NDArray[np.int16] = self._table["target_length"].to_numpy()

    def __iter__(self) -> Iterator[Row]:
        for batch in self._table.select(range(5)).to_batches():
            for source, target, line, group, code in zip(*batch.to_pydict().values(), strict=True):
                yield Row(source, target, line, group, skip_reason(code))

    def ids(self, rows: NDArray[np.intp]) -> tuple[list[list[int]], list[list[int]]]:
        """The source and target tokens of those rows."""
        picked = self._ids.fast_gather(rows).to_pydict()
        return picked["source_ids"], picked["target_ids"]

    def target_counts(self, size: int) -> NDArray[np.int64]:
        """How often each target token occurs, ends aside."""
        counts = np.zeros(size, np.int64)
        for chunk in self._table["target_ids"].chunks:
            counts += np.bincount(chunk.flatten().to_numpy(), minlength=size)
        return counts
