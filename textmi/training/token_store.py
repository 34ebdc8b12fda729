"""The token ids of a split's usable pairs, as memory-mapped Arrow."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from textmi.data.corpus import Corpus, arrow_stream, usable_examples
from textmi.data.tokeniser import Encoded
from textmi.data.vocabularies import END_ID
from textmi.errors import TextmiError
from textmi.progress import progress_bar
from textmi.scorer import Example
from textmi.training.batch import Batch

UNSEEN_COUNT = 0.1
_SCHEMA = pa.schema(
    {
        "source_ids": pa.list_(pa.int32()),
        "target_ids": pa.list_(pa.int32()),
        "source_length": pa.int16(),
        "target_length": pa.int16(),
        "given_length": pa.int16(),
    }
)


Encoder = Callable[[Sequence[Example]], Iterable[Encoded]]


def write_tokens(path: Path, corpora: Sequence[Corpus], encode: Encoder) -> None:
    batches = progress_bar("tokenising", "batches", (b for c in corpora for b in c.batches()))
    with arrow_stream(path, _SCHEMA) as writer:
        for batch in batches:
            if rows := [
                (ids.read, ids.target, len(ids.read), len(ids.target), ids.given_length)
                for ids in encode(usable_examples(batch))
            ]:
                writer.write_batch(pa.record_batch([*zip(*rows, strict=True)], schema=_SCHEMA))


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
        given = self._table["given_length"]
        self.given_lengths: NDArray[np.int16] | None = (
            None if given.null_count else given.to_numpy()
        )

    def __len__(self) -> int:
        return len(self.target_lengths)

    def ids(self, rows: NDArray[np.intp]) -> tuple[list[list[int]], list[list[int]]]:
        """The source and target tokens of those rows."""
        picked = self._ids.fast_gather(rows).to_pydict()
        return picked["source_ids"], picked["target_ids"]

    def batch(self, rows: NDArray[np.intp], multiple: int = 1) -> Batch:
        given_lengths = None if self.given_lengths is None else self.given_lengths[rows]
        return Batch.of(*self.ids(rows), multiple, given_lengths)

    def log_frequencies(self, size: int) -> Tensor:
        """Of each target token, the ends included."""
        counts = UNSEEN_COUNT + np.sum(
            [
                np.bincount(chunk.flatten().to_numpy(), minlength=size)
                for chunk in self._table["target_ids"].chunks
            ],
            axis=0,
        )
        counts[END_ID] += len(self)
        return torch.from_numpy(np.log(counts / counts.sum()))
