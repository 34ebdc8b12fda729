"""What can be wrong with one side alone: its encoding, its entities, or a stutter."""

from collections.abc import Sequence

import ftfy
import numpy as np
from ftfy.badness import is_bad
from numpy.typing import NDArray

from textmi.filter.markup import entities_in
from textmi.filter.words import Sides, Words
from textmi.models.counts.arrays import Ints, Ragged
from textmi.scorer import Pair

ESCAPED_SHARE = 0.02
"""With entities for signs in so many rows, a corpus is escaped on purpose, as Moses does it."""
LONGEST_PHRASE = 12
MIN_EXTRA_REPEATS = 2
"""Of a phrase, over the most that the other side has. A single word needs one more."""


def has_broken_encoding(text: str) -> bool:
    """ftfy's suspicion counts only where it can also mend the text."""
    if text.isascii():
        return False
    return "\ufffd" in text or (is_bad(text) and ftfy.fix_encoding(text) != text)


def is_escaped(sample: Sequence[Pair]) -> bool:
    entities = (entities_in(source) | entities_in(target) for source, target in sample)
    return bool(np.mean([any(map(str.isascii, each)) for each in entities]) >= ESCAPED_SHARE)


def has_leftover_entities(source: str, target: str, corpus_is_escaped: bool) -> bool:
    """An entity that both sides have may be markup, unless it stands for a letter."""
    in_source, in_target = entities_in(source), entities_in(target)
    if any(meant.isalpha() for meant in in_source | in_target):
        return True
    return not corpus_is_escaped and bool(in_source) != bool(in_target)


def stutters(sides: Sides) -> NDArray[np.bool_]:
    """Mark the pairs in which one side alone repeats a phrase over and over."""
    (source_word, source_phrase), (target_word, target_phrase) = map(_repeats, sides)
    in_source, in_target = (
        np.maximum(source_word, source_phrase),
        np.maximum(target_word, target_phrase),
    )
    extra_in_source = np.maximum(source_word - 1, source_phrase) - in_target
    extra_in_target = np.maximum(target_word - 1, target_phrase) - in_source
    return np.maximum(extra_in_source, extra_in_target) >= MIN_EXTRA_REPEATS


def _repeats(words: Words) -> tuple[Ints, Ints]:
    """Return how often each text says one word again at once, and how often one phrase."""
    chosen = words.is_alphabetic
    lowered = np.array([hash(word.casefold()) for word in words.spellings])
    texts = Ragged(lowered[words.plain.values[chosen]], words.by_row(chosen).astype(np.int64))
    repeats = np.zeros((LONGEST_PHRASE, len(words)), np.int64)
    for length, most in enumerate(repeats, 1):
        is_repeat = (texts.delayed(texts.values, length) == texts.values) & (texts.places >= length)
        places = np.flatnonzero(is_repeat)
        opens_a_run = np.diff(places, prepend=-2) > 1
        run_lengths = np.bincount(opens_a_run.cumsum() - 1)
        np.maximum.at(most, texts.rows[places[opens_a_run]], run_lengths // length)
    return repeats[0], repeats[1:].max(0)
