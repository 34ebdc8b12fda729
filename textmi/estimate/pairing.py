"""Which rows of several corpora answer the same question, and what else sets their pairs apart."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmi.data.corpus import Corpus
from textmi.data.groups import Keys
from textmi.io.rows import text_hash
from textmi.scorer import Example

MATCHED_SHARE = 0.9
"""Of each corpus. With less, a paired test would leave out much of what was asked about."""
SAMPLED_PAIRS = 2000
COPIED_RUN_CHARACTERS = 12


class Pairing(NamedTuple):
    shared: str
    """"pairs", "targets" or "sources"."""
    rows: Sequence[NDArray[np.intp]]
    """For each corpus, in one order."""


def pair_up(*corpora: Corpus) -> Pairing | None:
    """By place where the rows are in one order, and else by texts that occur once."""
    first, *others = hashes = [*map(_hashes, corpora)]
    found = []
    for column, shared in enumerate(("pairs", "targets", "sources")):
        partners = np.full((len(corpora), len(first)), -1)
        partners[0] = np.arange(len(first))
        for own, other in zip(partners[1:], others, strict=True):
            in_first, in_other = _matched(first[:, column], other[:, column])
            own[in_first] = in_other
        rows = partners[:, (partners >= 0).all(0)]
        if rows.shape[1] >= MATCHED_SHARE * max(map(len, hashes)):
            found.append(Pairing(shared, [*rows]))
    # Where one side differs on a few rows only, those rows are the very ones to compare.
    return max(found, key=lambda pairing: len(pairing.rows[0]), default=None)


def _hashes(corpus: Corpus) -> Keys:
    """(rows, 3). Targets count as shared only with the same Z, so that q(X|Z) is the same."""
    keys = (
        (text_hash(y, x, z or ""), text_hash(x, z or ""), text_hash(y))
        for y, x, z in zip(*map(corpus.column, Example._fields[:3]), strict=True)
    )
    return np.fromiter(keys, np.dtype((np.uint64, 3)))


def _matched(one: Keys, other: Keys) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    if len(one) == len(other) and (same := one == other).mean() >= MATCHED_SHARE:
        return np.flatnonzero(same), np.flatnonzero(same)
    first, second = _occurring_once(one), _occurring_once(other)
    _, in_first, in_second = np.intersect1d(one[first], other[second], return_indices=True)
    return first[in_first], second[in_second]


def _occurring_once(keys: Keys) -> NDArray[np.intp]:
    _, places, counts = np.unique(keys, return_index=True, return_counts=True)
    return places[counts == 1]


class Shape(NamedTuple):
    source_characters: float
    copied_share: float
    """Of the targets' stretches of COPIED_RUN_CHARACTERS, those that their sources hold too."""


def shape_of(corpus: Corpus) -> Shape:
    lengths, copied, runs = [], 0, 0
    for row in islice(corpus.examples(), SAMPLED_PAIRS):
        lengths.append(len(row.source))
        source, own = set(_runs(row.source)), _runs(row.target)
        copied, runs = copied + sum(run in source for run in own), runs + len(own)
    return Shape(float(np.mean(lengths)), copied / max(1, runs))


def _runs(text: str) -> list[str]:
    folded, size = text.casefold(), COPIED_RUN_CHARACTERS
    return [folded[start : start + size] for start in range(len(folded) - size + 1)]
