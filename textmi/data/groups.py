"""Which pairs are not independent: near-copies, and pairs that share a text."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from textmi.io.rows import text_hash

Keys = NDArray[np.uint64]
_NOT_WORDING = regex.compile(r"[\s\p{P}\p{Default_Ignorable_Code_Point}]")
SHORT_TEXT_BYTES = 24
FEW_PARTNERS, MANY_PARTNERS, CATEGORY_SHARE = 10, 100, 0.05
"""A text is a category if it has many partners, or more than a few and is short or that common."""
CHAIN_SHARE = 0.1
"""Of the corpus. A larger group is broken up, at its most widely shared texts first."""
_PARTNER_LIMITS = (MANY_PARTNERS, 30, FEW_PARTNERS, 3, 1)


class _Wording(dict[int, int | None]):
    """A table for `str.translate`, which is several times faster than a substitution."""

    def __missing__(self, code: int) -> int | None:
        return self.setdefault(code, None if _NOT_WORDING.match(chr(code)) else code)


_WORDING = _Wording()


def text_key(text: str) -> int:
    """Equal whatever the case, spacing and punctuation. It is odd for a short text."""
    wording = text.casefold().translate(_WORDING) or text
    return text_hash(wording) & ~1 | (len(wording.encode()) <= SHORT_TEXT_BYTES)


def pair_keys(sides: Sequence[Keys]) -> Keys:
    """Equal for near-copies."""
    keys = sides[0].copy()
    for side in sides[1:]:
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys += side
    return keys


def is_category(keys: Keys, partners: NDArray[np.intp], pairs: int) -> NDArray[np.bool_]:
    """Of distinct texts, with the number of distinct pairs that hold each, and of all `pairs`."""
    is_short = (keys & np.uint64(1)).astype(bool)
    is_label = (partners > FEW_PARTNERS) & (is_short | (partners > CATEGORY_SHARE * pairs))
    return is_label | (partners > MANY_PARTNERS)


class Links(NamedTuple):
    units: Keys
    """For each row, the least pair hash among the rows that it is joined to."""
    counts: dict[str, int]
    """How many rows were joined to another, by the reason."""


def link(pair_hashes: Keys, sides: Mapping[str, Keys], usable: NDArray[np.bool_]) -> Links:
    # Only rows with a text that recurs can be joined, and in most corpora those are few.
    recurs = np.zeros_like(usable)
    for keys in sides.values():
        recurs |= np.isin(keys, _recurring(keys[usable]))
    rows = np.flatnonzero(recurs & usable)
    if not len(rows):
        return Links(pair_hashes, {})
    hashes, wordings = pair_hashes[rows], pair_keys([keys[rows] for keys in sides.values()])
    _, first, pair_of = np.unique(wordings, return_index=True, return_inverse=True)
    pairs = int(usable.sum()) - len(rows) + len(first)
    groups, shares = _connect([keys[rows[first]] for keys in sides.values()], pairs)
    least = np.full(groups.max() + 1, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(least, groups[pair_of], hashes)
    units = pair_hashes.copy()
    units[rows] = least[groups[pair_of]]
    respelled = np.isin(pair_of, pair_of[hashes != hashes[first][pair_of]])
    reasons = {"near_copy": respelled}
    reasons |= {f"same_{name}": shared[pair_of] for name, shared in zip(sides, shares, strict=True)}
    return Links(units, {why: int(marks.sum()) for why, marks in reasons.items() if marks.any()})


def _recurring(keys: Keys) -> Keys:
    keys.sort()
    return np.unique(keys[1:][keys[1:] == keys[:-1]])


def _connect(sides: Sequence[Keys], pairs: int) -> tuple[NDArray[np.intp], list[NDArray[np.bool_]]]:
    """Each distinct pair's group; and for each side, the pairs that its text joins to another."""
    from scipy.sparse import coo_array, csgraph

    count, texts = len(sides[0]), []
    for keys in sides:
        distinct, first, text_of, partners = np.unique(keys, True, True, True)
        partners[is_category(distinct, partners, pairs)] = 1
        texts.append((first[text_of], partners[text_of]))
    largest = max(CHAIN_SHARE * pairs, min(FEW_PARTNERS, pairs / 4), 1)
    limits, chained = np.zeros(count, int), np.ones(count, bool)
    for limit in _PARTNER_LIMITS:
        limits[chained] = limit
        shares = [(partners > 1) & (partners <= limits) for _, partners in texts]
        starts = np.concatenate([np.flatnonzero(shared) for shared in shares])
        ends = np.concatenate([first[s] for (first, _), s in zip(texts, shares, strict=True)])
        graph = coo_array((np.ones(len(starts), bool), (starts, ends)), (count, count))
        groups = csgraph.connected_components(graph, directed=False)[1]
        if not (chained := np.bincount(groups)[groups] > largest).any():
            break
    return groups, shares
