"""The token ids of a split's usable pairs, as memory-mapped Arrow."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.corpus.rows import Corpus, in_chunks
from textmi.errors import TextmiError
from textmi.progress import progress_bar
from textmi.streams import write_stream
from textmi.tokens.tokeniser import Tokeniser
from textmi.tokens.vocabulary import END_ID

_SCHEMA = pa.schema(
    {
        "source_ids": pa.list_(pa.int32()),
        "target_ids": pa.list_(pa.int32()),
        "source_length": pa.int16(),
        "target_length": pa.int16(),
    }
)


def write_tokens(path: Path, corpus: Corpus, tokeniser: Tokeniser, max_tokens: int) -> None:
    """Pairs over `max_tokens` are left out."""
    usable = (row for row in progress_bar("tokenising", "rows", corpus) if not row.skipped)
    chunks = (
        [
            (source, target, len(source), len(target))
            for source, target in zip(
                tokeniser.encode_sources([row.source for row in rows]),
                tokeniser.target.encode([row.target for row in rows]),
                strict=True,
            )
            if max(len(source), len(target)) <= max_tokens
        ]
        for rows in in_chunks(usable)
    )
    write_stream(path, _SCHEMA, chunks)


class TokenisedSplit:
    def __init__(self, path: Path) -> None:
        import datasets

        try:
            dataset = datasets.Dataset.from_file(str(path))
        except (OSError, pa.ArrowException) as error:
            raise TextmiError(f"{path} is damaged ({error}). Delete it, and resume.") from None
        self._table = dataset.data.table
        self._ids = dataset.select_columns(["source_ids", "target_ids"]).data
        self.source_lengths: NDArray[np.int16] = self._table["source_length"].to_numpy()
        self.target_lengths: NDArray[np.int16] = self._table["target_length"].to_numpy()

    def __len__(self) -> int:
        return len(self.target_lengths)

    def ids(self, rows: NDArray[np.intp]) -> tuple[list[list[int]], list[list[int]]]:
        """The source and target tokens of those rows."""
        picked = self._ids.fast_gather(rows).to_pydict()
        return picked["source_ids"], picked["target_ids"]

    def target_counts(self, size: int) -> NDArray[np.int64]:
        """How often each target token occurs, the ends included."""
        counts = np.zeros(size, np.int64)
        for chunk in self._table["target_ids"].chunks:
            counts += np.bincount(chunk.flatten().to_numpy(), minlength=size)
        counts[END_ID] += len(self)
        return counts
