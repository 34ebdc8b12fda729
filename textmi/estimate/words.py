"""A target's bits, word by word."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from heapq import nlargest
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import regex

from textmi.scorer import TokenBits

WORD_COLUMNS = ("words", "word_bits", "word_h_x_bits", "word_h_x_given_y_bits")
MIN_USES, SHOWN_GAINS, MAX_TALLIED_WORDS = 5, 10, 200_000
_OUTER_PUNCTUATION = regex.compile(r"^\p{P}+|\p{P}+$")
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Tibetan}\p{Line_Break=Complex_Context}]"
# Where a script leaves no spaces, a unit may end on either side of any of its letters.
_BREAK = regex.compile(rf"(?={_UNSPACED})\X")


class Word(NamedTuple):
    text: str
    pmi_bits: float
    h_x_bits: float
    h_x_given_y_bits: float


class Gain(NamedTuple):
    word: str
    uses: int
    mean_pmi_bits: float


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


def top_gains(scores: Iterable[pa.RecordBatch], counted: Iterable[bool]) -> list[Gain]:
    """The recurring words that the source helps most, whatever their case and punctuation."""
    uses: Counter[str] = Counter()
    totals: defaultdict[str, float] = defaultdict(float)
    rows = (row for batch in scores for row in batch.select(WORD_COLUMNS[:2]).to_pylist())
    for row in compress(rows, counted):
        for text, bits in zip(row["words"], row["word_bits"], strict=True):
            word = _OUTER_PUNCTUATION.sub("", text.casefold())
            if word and (word in uses or len(uses) < MAX_TALLIED_WORDS):
                uses[word] += 1
                totals[word] += bits
    recurring = (word for word, count in uses.items() if count >= MIN_USES)
    # As if each had MIN_USES more uses at 0 bits, so that a lucky rare word is not chosen.
    best = nlargest(SHOWN_GAINS, recurring, key=lambda word: totals[word] / (uses[word] + MIN_USES))
    gains = [Gain(word, uses[word], totals[word] / uses[word]) for word in best]
    return sorted(gains, key=lambda gain: gain.mean_pmi_bits, reverse=True)


def _word_spans(text: str, token_ends: set[int]) -> Iterator[tuple[int, int]]:
    """Between spaces; in Chinese, Thai and the like, the model's tokens, with letters whole."""
    for word in re.finditer(r"\S+", text):
        edges = {edge for letter in _BREAK.finditer(text, *word.span()) for edge in letter.span()}
        yield from pairwise(sorted({*word.span(), *(edges & token_ends)}))


def word_columns(
    targets: Sequence[str], all_bits: Sequence[TokenBits | None]
) -> dict[str, pa.Array]:
    """`WORD_COLUMNS`, which are null for a row that was not scored."""
    rows = [
        [*zip(*word_bits(target, bits), strict=True)] if bits else [None] * len(WORD_COLUMNS)
        for target, bits in zip(targets, all_bits, strict=True)
    ]
    return {
        name: pa.array(cells, pa.list_(pa.string() if name == "words" else pa.float64()))
        for name, cells in zip(WORD_COLUMNS, zip(*rows, strict=True), strict=True)
    }
