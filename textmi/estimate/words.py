"""A target's bits, word by word."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import regex

from textmi.scorer import TokenBits

WORD_COLUMNS = ("words", "word_bits", "word_h_x_bits", "word_h_x_given_y_bits")
UNSUPPORTED = "unsupported_bits"
_TYPES = {
    "words": pa.list_(pa.string()),
    **dict.fromkeys(WORD_COLUMNS[1:], pa.list_(pa.float64())),
    UNSUPPORTED: pa.float64(),
}
_LETTERS = regex.compile(r"\w+")
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Tibetan}\p{Line_Break=Complex_Context}]"
# Where a script leaves no spaces, a unit may end on either side of any of its letters.
_BREAK = regex.compile(rf"(?={_UNSPACED})\X")


class Word(NamedTuple):
    text: str
    pmi_bits: float
    h_x_bits: float
    h_x_given_y_bits: float


def word_bits(target: str, bits: TokenBits) -> list[Word]:
    """Each word, then the end as "". Their bits sum to the pair's.

    A token counts towards the word that it ends in, or that follows if it ends in a space.
    """
    spans = list(_word_spans(target, {*np.asarray(bits.ends).tolist()}))
    owners = np.searchsorted([end for _, end in spans], bits.ends).clip(max=len(spans) - 1)
    owners[-1] = len(spans)
    by_token = (bits.marginal - bits.conditional, bits.marginal, bits.conditional)
    sums = (np.bincount(owners, costs, minlength=len(spans) + 1).tolist() for costs in by_token)
    return list(map(Word, [*(target[start:end] for start, end in spans), ""], *sums))


def _word_spans(text: str, token_ends: set[int]) -> Iterator[tuple[int, int]]:
    """Between spaces; in Chinese, Thai and the like, the model's tokens, with letters whole."""
    for word in re.finditer(r"\S+", text):
        edges = {edge for letter in _BREAK.finditer(text, *word.span()) for edge in letter.span()}
        yield from pairwise(sorted({*word.span(), *(edges & token_ends)}))


def unsupported_bits(source: str, words: Iterable[Word]) -> float:
    """Gives the bits that are left on those of a target's words which its source does not hold.

    A word that the source makes likely, such as a synonym or a translation, costs little. None
    costs more than it would without the source, so that a model that was misled adds no blame.
    """
    source = source.casefold()
    held = set(_LETTERS.findall(source))

    def is_held(letters: str) -> bool:
        return letters in held or (bool(_BREAK.search(letters)) and letters in source)

    return math.fsum(
        min(word.h_x_bits, word.h_x_given_y_bits)
        for word in words
        if not all(map(is_held, _LETTERS.findall(word.text.casefold())))
    )


def word_columns(
    pairs: pa.RecordBatch | pa.Table, all_bits: Sequence[TokenBits | None]
) -> dict[str, pa.Array]:
    """Gives `WORD_COLUMNS` and `UNSUPPORTED`, which are null for a row that was not scored."""
    texts = (pairs[name].to_pylist() for name in ("source", "given", "target"))
    rows: list[Sequence[object]] = []
    for source, given, target, bits in zip(*texts, all_bits, strict=True):
        if bits:
            words = word_bits(target, bits)
            unsupported = unsupported_bits(f"{source} {given or ''}", words)
            rows.append([*zip(*words, strict=True), unsupported])
        else:
            rows.append([None] * len(_TYPES))
    return {
        name: pa.array(cells, kind)
        for (name, kind), cells in zip(_TYPES.items(), zip(*rows, strict=True), strict=True)
    }
