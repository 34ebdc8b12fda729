"""Finding pairs that are alike on both sides, by MinHash, in time that is linear in the rows."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from rensa import RMinHash

Sketches = NDArray[np.uint8]
"""(rows, HASHES, 2): one byte of each MinHash of a source, and of its target."""
HASHES = 48
SHINGLE_BYTES = 4
"""About a short word, or a Chinese character and the start of the next."""
MIN_SIMILARITY = 0.5
"""Jaccard's, of each side's shingles. One other word in eight leaves about 0.7."""
COMPARED_AT_ONCE = 4096
_NUMBER = re.compile(r"\d+")


def sketch(wordings: Sequence[str]) -> NDArray[np.uint8]:
    """(texts, HASHES). All numbers count as one."""
    gap = bytes(SHINGLE_BYTES - 1)
    texts = [gap + _NUMBER.sub("0", text).encode() for text in wordings]
    ends = np.cumsum([0, *map(len, texts)], dtype=np.uint64)
    joined = b"".join([*texts, gap])
    windows: NDArray[np.uint32] = np.ndarray(int(ends[-1]), "<u4", joined, strides=(1,))
    found = RMinHash.digest_matrix_from_flat_token_hashes(
        windows * np.uint64(0x9E3779B97F4A7C15), ends, HASHES, 0
    )
    return np.array(found.to_rows(), np.uint32).astype(np.uint8)


def without_frequent(
    sketches: Sketches, source: NDArray[np.bool_], target: NDArray[np.bool_]
) -> Sketches:
    """Where one side is frequent, the other stands for both. Otherwise like texts would be joined
    only when their labels agree, and training would hold only the twins that mislead."""
    if (source == target).all():
        return sketches
    own = sketches.copy()
    for side, rows in enumerate((source & ~target, target & ~source)):
        np.copyto(own[..., side], sketches[..., 1 - side], where=rows[:, None])
    return own


def clusters(sketches: Sketches) -> NDArray[np.intp]:
    """A number for each row, which is equal for rows that a chain of near-copies joins."""
    found = np.arange(len(sketches))
    for order, agree in _by_each_band(sketches):
        one, other = order[:-1][agree], order[1:][agree]
        apart = found[one] != found[other]
        one, other = one[apart], other[apart]
        alike = _are_alike(sketches, one, sketches, other)
        if alike.any():
            found = components(len(found), found[one[alike]], found[other[alike]])[found]
    return found


def has_near_copy(sketches: Sketches, known: Sketches) -> NDArray[np.bool_]:
    """For each of `sketches`, whether one of `known` is like it."""
    found = np.zeros(len(sketches), bool)
    for own, theirs in zip(_band_keys(sketches), _band_keys(known), strict=True):
        order = theirs.argsort()
        places = np.searchsorted(theirs[order], own)
        for side in (places - 1, places):
            nearest = order.take(side, mode="clip")
            rows = np.flatnonzero(_same_band(own, theirs[nearest]) & ~found)
            found[rows] = _are_alike(sketches, rows, known, nearest[rows])
    return found


def components(
    count: int, starts: NDArray[np.integer], ends: NDArray[np.integer]
) -> NDArray[np.intp]:
    """Of the graph with those edges."""
    if not len(starts):
        return np.arange(count)
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(starts), bool), (starts, ends)), (count, count))
    return csgraph.connected_components(graph, directed=False)[1].astype(np.intp)


def _band_keys(sketches: Sketches) -> Iterator[NDArray[np.uint64]]:
    """Each opens with a band: three hashes, of both sides. More hashes follow, so that sorting puts
    the likest rows side by side, and a row need only be compared with its neighbours."""
    in_turn = sketches.reshape(len(sketches), 2 * HASHES)
    for start in range(0, 2 * HASHES - 8, 3):
        yield in_turn[:, start : start + 8].view(">u8")[:, 0].astype(np.uint64)


def _by_each_band(sketches: Sketches) -> Iterator[tuple[NDArray[np.intp], NDArray[np.bool_]]]:
    for keys in _band_keys(sketches):
        order = keys.argsort()
        keys = keys[order]
        yield order, _same_band(keys[:-1], keys[1:])


def _same_band(one: NDArray[np.uint64], other: NDArray[np.uint64]) -> NDArray[np.bool_]:
    return (one ^ other) >> np.uint64(40) == 0


def _are_alike(
    one: Sketches, rows: NDArray[np.intp], other: Sketches, other_rows: NDArray[np.intp]
) -> NDArray[np.bool_]:
    alike = np.empty(len(rows), bool)
    for start in range(0, len(rows), COMPARED_AT_ONCE):
        part = slice(start, start + COMPARED_AT_ONCE)
        same = one.take(rows[part], axis=0) == other.take(other_rows[part], axis=0)
        # One 16-bit sum counts both sides at once, a byte each.
        counts = same.view(np.uint16)[..., 0].sum(axis=1, dtype=np.uint16).view(np.uint8)
        alike[part] = np.minimum(counts[::2], counts[1::2]) >= MIN_SIMILARITY * HASHES
    return alike
