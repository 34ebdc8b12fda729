"""A target's bits, word by word."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from textmi.corpus.rows import Row
from textmi.seam import TokenBits

WORD_COLUMNS: dict[str, type | None] = {"words": list[str], "word_bits": list[float]}


def word_bits(target: str, bits: TokenBits) -> list[tuple[str, float]]:
    """Each whitespace-separated word's PMI, then the end's as "". They sum to the pair's PMI.

    A token counts towards the word that it ends in, or that follows if it ends in a space.
    """
    words = list(re.finditer(r"\S+", target))
    owners = np.searchsorted([word.end() for word in words], bits.ends).clip(max=len(words) - 1)
    owners[-1] = len(words)
    sums = np.bincount(owners, bits.marginal - bits.conditional, minlength=len(words) + 1)
    return list(zip([*(word[0] for word in words), ""], sums.tolist(), strict=True))


def word_cells(rows: Sequence[Row], all_bits: Sequence[TokenBits | None]) -> list[dict[str, Any]]:
    """`WORD_COLUMNS` for each row. They are None for a row that was not scored."""
    cells = (
        map(list, zip(*word_bits(row.target, bits), strict=True)) if bits else (None, None)
        for row, bits in zip(rows, all_bits, strict=True)
    )
    return [dict(zip(WORD_COLUMNS, values, strict=True)) for values in cells]
