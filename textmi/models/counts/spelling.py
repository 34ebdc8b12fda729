"""Whole words as tokens, with no vocabulary to learn. A new word costs its bytes."""

from collections.abc import Sequence

import numpy as np
import regex

from textmi.models.counts.arrays import Floats, Ints, Ragged, numbered
from textmi.models.counts.candidates import Entries
from textmi.models.counts.ngrams import Floor, Ngrams
from textmi.models.counts.words import UNSPACED

_TOKEN = regex.compile(rf"(?V1s) ?(?:[[\p{{L}}\p{{M}}]--{UNSPACED}]{{1,20}}|\d{{1,6}}|[^ ])| ")
"""Its tokens join to the text again. They are short, so that no chance underflows."""
ORDERS = 4
END = 0
SYMBOLS = 257
"""The end of a word, and each byte."""


def cut_words(text: str) -> list[str]:
    return _TOKEN.findall(text)


def spell(words: Sequence[str]) -> Ragged:
    """Return each word's bytes, counted from one, and then the end."""
    encoded = [word.encode(errors="surrogatepass") for word in words]
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
    symbols = np.frombuffer(b"".join(encoded), np.uint8).astype(np.int64) + 1
    return Ragged(np.insert(symbols, lengths.cumsum(), END), lengths + 1)


def _even(symbols: Ints) -> Floats:
    return np.full(len(symbols), 1 / SYMBOLS)


def count_spellings(spellings: Ragged, targets: Ragged) -> Ngrams:
    """Each distinct word counts once, since new words are spelled like rare ones."""
    return Ngrams.count(spellings.select(np.unique(targets.values)), _even, ORDERS)


def spelling_floor(model: Ngrams, spellings: Ragged) -> Floor:
    """Return the words' chances by their spelling. Each is worked out when it is first needed."""
    chances = np.zeros(len(spellings))

    def floor(tokens: Ints) -> Floats:
        new = tokens[chances[tokens] == 0]
        if len(new):
            new = new[numbered(new)[1]]
            words = spellings.select(new)
            symbols = Entries(np.arange(len(words.values)), words.values)
            log_chances = model.at_steps(words, _even).log_chances(symbols)
            chances[new] = np.exp(np.bincount(words.rows, log_chances).clip(min=-600))
        return chances[tokens]

    return floor
