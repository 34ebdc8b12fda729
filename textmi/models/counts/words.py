"""Cutting a text that is read into words, and each word into the pieces that are counted.

An inflected word shares its first letters with its other forms, and a compound also counts as the
word of the corpus that ends it. In a script without spaces, each letter counts alone and with its
neighbours.
"""

import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import numpy as np
import regex
from anyascii import anyascii

from textmi.models.counts.arrays import MISSING, Ragged
from textmi.models.counts.pairs import Lexicon, Texts

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Tibetan}\p{Line_Break=Complex_Context}]"
_WORD = regex.compile(rf"(?V1){UNSPACED}\p{{M}}*|[\w--{UNSPACED}]+|\S")
_IS_UNSPACED = regex.compile(UNSPACED)
_ALIKE_LETTERS = str.maketrans("cqjywz", "kkiivs", "h")
_DOUBLED_LETTER = re.compile(r"([a-z])\1")
STEM_LETTERS = 4
PART_LETTERS = range(5, 40)
"""How long a word can be, and still be taken to end a compound."""
VIEW_WEIGHTS = np.array([0.8, 0.4, 0.4, 0.3, 0.15, 0.1], np.float32)
"""Of a whole word, its first 4, 6 and 8 letters, its first 3, and its ending. For a letter: of it
between its neighbours, of it alone, and of it with each neighbour."""
OPENING, CLOSING = 0, 1
"""The places in every lexicon of the marks around a text."""
Encode = Callable[[Sequence[str]], list[list[int]]]
Word = str | tuple[str, str, str]
"""A word, or a letter between its neighbours."""


def _hash(text: str) -> int:
    encoded = text.encode(errors="replace")
    return (zlib.crc32(encoded) << 16 ^ zlib.adler32(encoded)) | 1 << 48


@lru_cache(1 << 16)
def stem_key(text: str) -> int:
    """Return a hash of roughly how a word opens, which its cognates in any alphabet may share."""
    letters = text.strip()[: 2 * STEM_LETTERS]
    if not letters.isascii() and not _IS_UNSPACED.match(letters):
        letters = anyascii(letters) or letters
    sounds = letters.casefold().replace("ph", "f").translate(_ALIKE_LETTERS)
    return _hash(_DOUBLED_LETTER.sub(r"\1", sounds)[:STEM_LETTERS] or letters)


def compound_parts(texts: Iterable[str]) -> list[str]:
    """Return the words of those texts that could end a compound."""
    words = {word for text in texts for word in _WORD.findall(text.casefold())}
    return sorted(word for word in words if len(word) in PART_LETTERS and word.isalpha())


class WordCutter:
    def __init__(self, parts: Sequence[str]) -> None:
        self._parts = frozenset(parts)

    def cut(self, texts: Sequence[str], copies: Sequence[Sequence[int]], encode: Encode) -> Texts:
        """`copies` are the texts in a target's tokens, and `encode` gives those for any text."""
        numbers: dict[Word, int] = {"<opening>": OPENING, "<closing>": CLOSING}
        rows = [
            [OPENING, *(numbers.setdefault(word, len(numbers)) for word in _words(text)), CLOSING]
            for text in texts
        ]
        words = list(numbers)[CLOSING + 1 :]
        views = [["<opening>"], ["<closing>"], *map(self._views, words)]
        pieces = np.zeros((len(views), len(VIEW_WEIGHTS)), np.int64)
        for row, its_views in zip(pieces, views, strict=True):
            row[: len(its_views)] = list(map(_hash, its_views))
        spellings = ["", "", *(f" {word}" if isinstance(word, str) else word[1] for word in words)]
        lexicon = Lexicon(
            pieces,
            np.array([stem_key(spelling) for spelling in spellings]),
            np.array([tokens[0] if tokens else MISSING for tokens in encode(spellings)]),
        )
        return Texts(Ragged.of(rows), lexicon, Ragged.of(copies))

    def _views(self, word: Word) -> list[str]:
        if not isinstance(word, str):
            before, letter, after = word
            return ["".join(word), f"1:{letter}", f"<{before}{letter}", f">{letter}{after}"]
        word = word.casefold()
        views = [word, f"4:{word[:4]}", f"6:{word[:6]}", f"8:{word[:8]}"]
        for start in range(max(3, len(word) - PART_LETTERS[-1]), len(word) - PART_LETTERS[0] + 1):
            if word[start:] in self._parts:
                views[-1] = f"6:{word[start : start + 6]}"
                break
        return [*views, f"3:{word[:3]}", f"end:{word[-3:]}"]


def _words(text: str) -> Sequence[Word]:
    words = _WORD.findall(text)
    if text.isascii() or not _IS_UNSPACED.search(text):
        return words
    beside = zip(["", *words], words, [*words[1:], ""], strict=False)
    return [three if _IS_UNSPACED.match(three[1]) else three[1] for three in beside]
