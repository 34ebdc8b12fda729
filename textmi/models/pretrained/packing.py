"""Texts and their targets as one list of tokens, with no padding, for Llama's quick path."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from textmi.training.devices import to_device

Item = tuple[tuple[int, ...], tuple[int, ...]]
"""What is read, and then a target."""
SHARING_TOKENS = 48
"""Of targets after a shorter text. More in one row would spend more on attention than is saved."""
BF16_ROWS = 32
"""oneDNN compiles its kernels anew for each number of rows, which took a quarter of a step."""


class Packed(NamedTuple):
    """N tokens, which attention sees as B rows of T."""

    ids: Tensor  # (N,)
    positions: Tensor  # (N,)
    grid: Tensor  # (B, T): which token stands at each place
    places: Tensor  # (N,): where each token stands in the flattened grid
    visible: Tensor | None  # (B, 1, T, T), unless each row is one item
    scored: Tensor  # the token before each target token

    @classmethod
    def of(cls, items: Sequence[Item], row_tokens: int = 0) -> Self:
        """Neighbours that read the same text share it. Texts share a row within `row_tokens`."""
        tokens, scored, text_lengths = _list_tokens(items)
        ids, positions, texts, targets = torch.tensor(tokens).unbind(1)
        row_lengths = torch.tensor(_filled_rows(text_lengths, row_tokens))
        is_real = torch.arange(int(row_lengths.max())) < row_lengths[:, None]
        grid = is_real.flatten().cumsum(0).view_as(is_real) - 1
        visible = None
        if len(row_lengths) < len(items):
            texts, targets = texts[grid][:, None, None], targets[grid][:, None, None]
            visible = ((texts == texts.mT) & ((targets == 0) | (targets == targets.mT))).tril()
        places = is_real.flatten().nonzero()[:, 0]
        return cls(ids, positions, grid, places, visible, torch.tensor(scored))

    @classmethod
    def in_one_row(cls, items: Sequence[Item], size: int) -> Self:
        """Every tensor's shape follows from `size` alone, which must hold all the tokens."""
        packed = cls.of(items, row_tokens=size)
        count, places = len(packed.ids), torch.arange(size)
        visible = torch.ones(1, 1, size, size, dtype=torch.bool).tril()
        if packed.visible is not None:
            visible[..., :count, :count] = packed.visible
        ids, positions = padded_to(size, packed.ids), padded_to(size, packed.positions)
        return cls(ids, positions, places[None], places, visible, padded_to(size, packed.scored))

    def rounded(self) -> Self:
        """Add tokens that nothing attends to, and scored ones, up to a multiple of BF16_ROWS."""
        size, scored = (len(part) + -len(part) % BF16_ROWS for part in (self.ids, self.scored))
        return self._replace(
            ids=padded_to(size, self.ids),
            positions=padded_to(size, self.positions),
            places=padded_to(size, self.places),
            scored=padded_to(scored, self.scored),
        )

    def to(self, device: torch.device) -> "Packed":
        return Packed._make(None if part is None else to_device(part, device) for part in self)


def padded_to(size: int, values: Tensor) -> Tensor:
    return pad(values, (0, size - len(values)))


def length_of(item: Item) -> int:
    return len(item[0]) + len(item[1])


def answers_of(items: Sequence[Item]) -> Tensor:
    return torch.tensor([token for _, target in items for token in target])


def _list_tokens(
    items: Sequence[Item],
) -> tuple[list[tuple[int, int, int, int]], list[int], list[int]]:
    """Return the tokens, which of them are scored, and each text's length with its targets.

    A token is its id, its position, its text's number, and its target's, which is 0 in a text.
    """
    tokens: list[tuple[int, int, int, int]] = []
    scored, starts, last_read = [], [], None
    for number, (read, target) in enumerate(items, 1):
        room = len(read) + max(len(read), SHARING_TOKENS)
        if read != last_read or len(tokens) - starts[-1] + len(target) > room:
            starts.append(len(tokens))
            last_read = read
            tokens += [(token, place, len(starts), 0) for place, token in enumerate(read)]
        scored += [starts[-1] + len(read) - 1, *range(len(tokens), len(tokens) + len(target) - 1)]
        placed = enumerate(target[:-1], len(read))
        tokens += [(token, place, len(starts), number) for place, token in placed]
    return tokens, scored, np.diff([*starts, len(tokens)]).tolist()


def _filled_rows(text_lengths: Sequence[int], row_tokens: int) -> list[int]:
    row_lengths: list[int] = []
    for length in text_lengths:
        if row_lengths and row_lengths[-1] + length <= row_tokens:
            row_lengths[-1] += length
        else:
            row_lengths.append(length)
    return row_lengths


def packed_batches(items: Sequence[Item], batch_tokens: int) -> list[NDArray[np.intp]]:
    """The targets of one text stay together, and it counts once."""
    order = sorted(
        range(len(items)), key=lambda n: (len(items[n][0]), items[n][0], len(items[n][1]))
    )
    batches: list[list[int]] = []
    tokens, last_read = 0, None
    for row in order:
        read, target = items[row]
        tokens += len(target) + (len(read) if read != last_read else 0)
        if not batches or tokens > batch_tokens + len(read):
            batches.append([])
            tokens = len(read) + len(target)
        batches[-1].append(row)
        last_read = read
    return [np.array(rows) for rows in batches]
