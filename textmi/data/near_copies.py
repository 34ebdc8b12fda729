"""Finding pairs that are alike on both sides, by MinHash, in time that is linear in the rows."""

from collections.abc import Iterator, Sequence
from itertools import chain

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


def sketch(texts: Sequence[bytes]) -> NDArray[np.uint8]:
    """Returns one byte of each text's MinHashes, in an array of shape (texts, HASHES)."""
    gap = bytes(SHINGLE_BYTES - 1)
    ends = np.cumsum([0, *(len(gap) + len(text) for text in texts)], dtype=np.uint64)
    joined = gap.join([b"", *texts, b""])
    windows: NDArray[np.uint32] = np.ndarray(int(ends[-1]), "<u4", joined, strides=(1,))
    digests = RMinHash.digest_matrix_from_flat_token_hashes(
        windows * np.uint64(0x9E3779B97F4A7C15), ends, HASHES, 0
    )
    hashes = np.fromiter(chain.from_iterable(digests.to_rows()), np.int64, len(texts) * HASHES)
    return hashes.astype(np.uint8).reshape(len(texts), HASHES)


def sketch_of_keys(keys: NDArray[np.uint64]) -> NDArray[np.uint8]:
    """Returns sketches that are alike only where the keys are equal."""
    return np.tile(keys.astype("<u8")[:, None].view(np.uint8), HASHES // 8)


def similarity(
    one_side: NDArray[np.uint8], rows: NDArray[np.intp], other_rows: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Estimates Jaccard's similarity of the text in each of `rows` to that in `other_rows`."""
    agreements = np.zeros(len(rows), np.uint8)
    for hashes in one_side.T:
        agreements += hashes[rows] == hashes[other_rows]
    return agreements / HASHES


def without_frequent(
    sketches: Sketches, source: NDArray[np.bool_], target: NDArray[np.bool_]
) -> Sketches:
    """Where one side is frequent, the other stands for both. Otherwise like texts would be joined
    only when their labels agree, and training would hold only the twins that mislead."""
    if (source == target).all():
        return sketches
    compared = sketches.copy()
    for side, rows in enumerate((source & ~target, target & ~source)):
        np.copyto(compared[..., side], sketches[..., 1 - side], where=rows[:, None])
    return compared


def clusters(sketches: Sketches, min_similarity: float = MIN_SIMILARITY) -> NDArray[np.intp]:
    """A number for each row, which is equal for rows that a chain of near-copies joins."""
    cluster_of = np.arange(len(sketches))
    for order, agree in _by_each_band(sketches):
        one, other = order[:-1][agree], order[1:][agree]
        apart = cluster_of[one] != cluster_of[other]
        one, other = one[apart], other[apart]
        alike = _are_alike(sketches, one, sketches, other, min_similarity)
        if alike.any():
            cluster_of = components(
                len(cluster_of), cluster_of[one[alike]], cluster_of[other[alike]]
            )[cluster_of]
    return cluster_of


def has_near_copy(sketches: Sketches, known: Sketches) -> NDArray[np.bool_]:
    """For each of `sketches`, whether one of `known` is like it."""
    has_copy = np.zeros(len(sketches), bool)
    for keys, known_keys in zip(_band_keys(sketches), _band_keys(known), strict=True):
        order = known_keys.argsort()
        places = np.searchsorted(known_keys[order], keys)
        for side in (places - 1, places):
            nearest = order.take(side, mode="clip")
            rows = np.flatnonzero(_same_band(keys, known_keys[nearest]) & ~has_copy)
            has_copy[rows] = _are_alike(sketches, rows, known, nearest[rows])
    return has_copy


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
    one: Sketches,
    rows: NDArray[np.intp],
    other: Sketches,
    other_rows: NDArray[np.intp],
    min_similarity: float = MIN_SIMILARITY,
) -> NDArray[np.bool_]:
    alike = np.empty(len(rows), bool)
    for start in range(0, len(rows), COMPARED_AT_ONCE):
        part = slice(start, start + COMPARED_AT_ONCE)
        same = one.take(rows[part], axis=0) == other.take(other_rows[part], axis=0)
        # One 16-bit sum counts both sides at once, a byte each.
        counts = same.view(np.uint16)[..., 0].sum(axis=1, dtype=np.uint16).view(np.uint8)
        alike[part] = np.minimum(counts[::2], counts[1::2]) >= min_similarity * HASHES
    return alike
