"""A target's bits, word by word."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import regex

from textmi.corpus.rows import Row
from textmi.seam import TokenBits

WORD_COLUMNS: dict[str, type | None] = {"words": list[str], "word_bits": list[float]}
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Tibetan}\p{Line_Break=Complex_Context}]"
# Where a script leaves no spaces, a unit may end on either side of any of its letters.
_BREAK = regex.compile(rf"(?={_UNSPACED})\X")


def word_bits(target: str, bits: TokenBits) -> list[tuple[str, float]]:
    """Each word's PMI, then the end's as "". They sum to the pair's PMI.

    A token counts towards the word that it ends in, or that follows if it ends in a space.
    """
    spans = list(_word_spans(target, {*np.asarray(bits.ends).tolist()}))
    owners = np.searchsorted([end for _, end in spans], bits.ends).clip(max=len(spans) - 1)
    owners[-1] = len(spans)
    sums = np.bincount(owners, bits.marginal - bits.conditional, minlength=len(spans) + 1)
    return list(zip([*(target[start:end] for start, end in spans), ""], sums.tolist(), strict=True))


def _word_spans(text: str, token_ends: set[int]) -> Iterator[tuple[int, int]]:
    """Between spaces; in Chinese, Thai and the like, the model's tokens, with letters whole."""
    for word in re.finditer(r"\S+", text):
        edges = {edge for letter in _BREAK.finditer(text, *word.span()) for edge in letter.span()}
        yield from pairwise(sorted({*word.span(), *(edges & token_ends)}))


def word_cells(rows: Sequence[Row], all_bits: Sequence[TokenBits | None]) -> list[dict[str, Any]]:
    """`WORD_COLUMNS` for each row. They are None for a row that was not scored."""
    cells = (
        map(list, zip(*word_bits(row.target, bits), strict=True)) if bits else (None, None)
        for row, bits in zip(rows, all_bits, strict=True)
    )
    return [dict(zip(WORD_COLUMNS, values, strict=True)) for values in cells]
