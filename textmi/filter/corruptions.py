"""The kinds of noise, and corrupted copies of a corpus's own pairs that imitate each."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import regex
import scipy

from textmi.data.groups import text_key
from textmi.filter.words import Words
from textmi.models.counts.arrays import numbered
from textmi.scorer import Pair

_DIGITS = regex.compile(r"\d+")
MAX_NEIGHBOURS = 5000
KEPT_SHARES = (0.3, 0.7)
"""A text that is cut keeps between these shares of itself."""


class Corrupted(NamedTuple):
    pair: Pair
    parent: int
    """The place of the pair that was corrupted."""


class Corrupter:
    """Each way takes a pair's place and the side to corrupt, and gives None where it cannot."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self._pairs, self._rng = pairs, np.random.default_rng(0)

    def unrelated(self, row: int, side: int) -> Corrupted | None:
        other = self._any_row()
        return self._with(row, side, self._pairs[other][side], other)

    def neighbour(self, row: int, side: int) -> Corrupted | None:
        """The text of the most similar pair, as when two pages share a template."""
        other = self._nearest(row, side)
        return self._with(row, side, self._pairs[other][side], other)

    def half_replaced(self, row: int, side: int) -> Corrupted | None:
        other, share = self._nearest(row, side), self._rng.uniform(*KEPT_SHARES)
        own, foreign = (_cut(self._pairs[place][side], share) for place in (row, other))
        halves = own[0] + foreign[1] if self._rng.random() < 0.5 else foreign[0] + own[1]
        return self._with(row, side, halves, other)

    def cut(self, row: int, side: int) -> Corrupted | None:
        text, share = self._pairs[row][side], self._rng.uniform(*KEPT_SHARES)
        kept = _cut(text, share)[0] if self._rng.random() < 0.5 else _cut(text, 1 - share)[1]
        return self._with(row, side, kept, row)

    def renumbered(self, row: int, side: int) -> Corrupted | None:
        text = self._pairs[row][side]
        if not set(_DIGITS.findall(text)) & set(_DIGITS.findall(self._pairs[row][1 - side])):
            return None
        runs = list(_DIGITS.finditer(text))
        for place in sorted({*self._rng.integers(len(runs), size=2)}, reverse=True):
            start, end = runs[place].span()
            digits = "".join(map(str, self._rng.integers(1, 10, end - start)))
            text = text[:start] + digits + text[end:]
        return self._with(row, side, text, row)

    def other_language(self, row: int, side: int) -> Corrupted | None:
        """The only other language that a corpus holds is that of its other side."""
        other = self._any_row()
        return self._with(row, side, self._pairs[other][1 - side], other)

    def _with(self, row: int, side: int, text: str, other: int) -> Corrupted | None:
        own, text = self._pairs[row], text.strip()
        # Two pairs that share a text may well swap their others.
        shared = other != row and text_key(own[1 - side]) == text_key(self._pairs[other][1 - side])
        if not text or shared or text_key(text) == text_key(own[side]):
            return None
        return Corrupted((own[0], text) if side else (text, own[1]), row)

    def _any_row(self) -> int:
        return int(self._rng.integers(len(self._pairs)))

    def _nearest(self, row: int, side: int) -> int:
        vectors, candidates = self._vectors[side]
        entries = slice(*vectors.indptr[row : row + 2])
        similarity = vectors.data[entries] @ candidates[vectors.indices[entries]]
        similarity[similarity > 1 - 1e-6] = -1
        return int(similarity.argmax()) if similarity.max() > 0 else self._any_row()

    @cached_property
    def _vectors(self) -> "list[tuple[scipy.sparse.csr_array, scipy.sparse.csr_array]]":
        by_side = (_tf_idf([pair[side] for pair in self._pairs]) for side in (0, 1))
        return [(vectors, vectors[:MAX_NEIGHBOURS].T.tocsr()) for vectors in by_side]


Way = Callable[[Corrupter, int, int], Corrupted | None]


def _cut(text: str, share: float) -> tuple[str, str]:
    """At the nearest space, if there is one near."""
    place = round(share * len(text))
    spaces = [at for at, character in enumerate(text) if character == " "]
    nearest = min(spaces, key=lambda at: abs(at - place), default=place)
    place = nearest if abs(nearest - place) <= len(text) / 4 else place
    return text[:place], text[place:]


def _tf_idf(texts: Sequence[str]) -> "scipy.sparse.csr_array":
    words = Words.of(texts)
    _, distinct = numbered(words.in_rows(words.stems))
    rows, columns = words.plain.rows[distinct], numbered(words.stems[distinct])[0]
    weights = np.log((1 + len(texts)) / np.bincount(columns))[columns]
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    return scipy.sparse.csr_array((weights, (rows, columns)), (len(texts), len(columns) + 1))


SOURCE, TARGET = 0, 1
_ALIGNED = ("source_words", "source_bag", "target_words", "target_bag")
_OF_ANY_PAIR = ("network", *_ALIGNED, "encoder.cosine", "encoder.target")
_OF_MEANING = (*_OF_ANY_PAIR, "encoder.source", "names", "signs", "numbers")
_SUMS = ("network.pmi", *(f"{name}.total" for name in _ALIGNED))
"""They favour long texts. Among translations, the means alone rank better."""


class Fault(NamedTuple):
    reason: str
    way: Way
    sides: tuple[int, ...]
    """Those that are corrupted, in turn."""
    features: tuple[str, ...]
    """How their names start."""
    max_share: float = 1.0

    def reads(self, feature: str) -> bool:
        return feature.startswith(self.features) and (self in OF_ANY_CORPUS or feature not in _SUMS)

    @property
    def is_of_meaning(self) -> bool:
        """Whether its copies must go through the models, which is slow."""
        return "network" in self.features

    @property
    def is_subtle(self) -> bool:
        """Whether good pairs often look like its milder copies."""
        return self.reason not in ("low_pmi", "target_incomplete", "source_incomplete")


OF_ANY_CORPUS = (Fault("low_pmi", Corrupter.unrelated, (SOURCE,), _OF_ANY_PAIR),)
"""A summary or an answer need not match its source's length, numbers or language."""
OF_TRANSLATIONS = (
    Fault("low_pmi", Corrupter.unrelated, (SOURCE,), (*_OF_MEANING, "length")),
    Fault("near_miss", Corrupter.neighbour, (SOURCE, TARGET), _OF_MEANING),
    # Free translations look like these, so left to itself this fault would claim them all.
    Fault("near_miss", Corrupter.half_replaced, (SOURCE, TARGET), _OF_MEANING, 0.005),
    Fault("target_incomplete", Corrupter.cut, (TARGET,), (*_OF_MEANING, "target_length")),
    Fault("source_incomplete", Corrupter.cut, (SOURCE,), (*_OF_MEANING, "source_length")),
    Fault("numbers_differ", Corrupter.renumbered, (SOURCE, TARGET), ("numbers",)),
    Fault("source_language", Corrupter.other_language, (SOURCE,), ("source_language",)),
    Fault("target_language", Corrupter.other_language, (TARGET,), ("target_language",)),
)
