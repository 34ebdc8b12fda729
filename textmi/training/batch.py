"""Padded, time-major batches of token ids, and how pairs are grouped into them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from textmi.data.vocabularies import END_ID
from textmi.training.devices import to_device

Ids = Sequence[int] | NDArray[np.integer]
MAX_STRETCH = 4
_BAND_STARTS = np.unique((1.12 ** np.arange(92)).astype(int))


@dataclass(frozen=True)
class Batch:
    """B pairs, padded to S source and T target tokens. Each text ends in END_ID."""

    source: Tensor  # (S, B)
    source_lengths: Tensor  # (B,)
    target: Tensor  # (T, B)
    scored: Tensor  # (T, B): 1 for a real target token, 0 for padding
    given_lengths: Tensor | None = None  # (B,): of the given text, which opens each source

    @classmethod
    def of(
        cls,
        sources: Sequence[Ids],
        targets: Sequence[Ids],
        multiple: int = 1,
        given_lengths: Ids | None = None,
    ) -> Self:
        """End each text, then pad each side to its `bucket_size`."""
        source, source_lengths = padded(sources, multiple)
        target, target_lengths = padded(targets, multiple)
        scored = torch.arange(len(target))[:, None] < target_lengths
        given = None if given_lengths is None else torch.tensor(given_lengths).long() + 1
        return cls(source, source_lengths, target, scored.float(), given)

    def without_source(self) -> "Batch | None":
        """With only the given text left to read; None if there is none."""
        if self.given_lengths is None:
            return None
        # Elsewhere the longest is not known without waiting for the device.
        longest = int(self.given_lengths.max()) if self.source.is_cpu else len(self.source)
        return Batch(self.source[:longest], self.given_lengths, self.target, self.scored)

    @property
    def previous(self) -> Tensor:
        """(T, B): the token before each target token. END_ID also opens a text."""
        return torch.cat([torch.full_like(self.target[:1], END_ID), self.target[:-1]])

    def to(self, device: torch.device) -> "Batch":
        return self._with_each(lambda part: to_device(part, device))

    def pin_memory(self) -> "Batch":
        return self._with_each(Tensor.pin_memory)

    def _with_each(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        parts: list[Any] = [None if part is None else change(part) for part in vars(self).values()]
        return Batch(*parts)


def bucket_size(count: int, multiple: int) -> int:
    """Rounded up to a `multiple` over 1, and where that is finer, to four sizes a doubling."""
    if multiple == 1:
        return count
    stride = multiple << max(0, ((count - 1) // multiple).bit_length() - 3)
    return -(-count // stride) * stride


def padded(texts: Sequence[Ids], multiple: int = 1) -> tuple[Tensor, Tensor]:
    """The texts as columns, and their lengths with the end."""
    lengths = np.array([len(text) + 1 for text in texts])
    table = np.full((bucket_size(int(lengths.max()), multiple), len(texts)), END_ID, np.int64)
    for column, text in enumerate(texts):
        table[: len(text), column] = text
    return torch.from_numpy(table), torch.from_numpy(lengths)


def batches_by_length(
    source_lengths: NDArray[np.integer],
    target_lengths: NDArray[np.integer],
    *,
    max_tokens: int,
    max_pairs: int,
    min_pairs: int = 1,
    rng: np.random.Generator | None = None,
    in_bands: bool = False,
) -> list[NDArray[np.intp]]:
    """Row numbers of each batch, with little padding; `rng` breaks ties and shuffles the batches.

    A batch holds at most `max_tokens` padded target tokens and twice as many source tokens,
    unless a single pair is larger. To reach `min_pairs` it may hold MAX_STRETCH times that.
    `in_bands` treats nearly equal target lengths as one, which pads the sources far less.
    """
    source_lengths, target_lengths = (
        source_lengths.astype(np.int16),
        target_lengths.astype(np.int16),
    )
    order = np.arange(len(target_lengths)) if rng is None else rng.permutation(len(target_lengths))
    bands = np.searchsorted(_BAND_STARTS, target_lengths, "right") if in_bands else target_lengths
    # Sources are sorted upwards in even bands and downwards in odd ones, so a batch that spans
    # two does not mix the longest sources with the shortest.
    zigzag = np.where(bands % 2 == 0, source_lengths, -source_lengths)
    order = order[np.lexsort((zigzag[order], bands[order]))]
    widths = np.maximum(target_lengths + 1, (source_lengths + 2) // 2)[order]
    batches = []
    start = 0
    while start < len(order):
        most = max(min_pairs, max_tokens // int(widths[start]) + 1)
        candidates = widths[start : start + min(max_pairs, most)]
        padded_tokens = np.maximum.accumulate(candidates) * np.arange(1, len(candidates) + 1)
        stretched = min(min_pairs, int(np.count_nonzero(padded_tokens <= MAX_STRETCH * max_tokens)))
        size = max(1, stretched, int(np.count_nonzero(padded_tokens <= max_tokens)))
        batches.append(order[start : start + size])
        start += size
    return batches if rng is None else [batches[i] for i in rng.permutation(len(batches))]
