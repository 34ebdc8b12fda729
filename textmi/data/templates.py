"""Finding the text that many rows share, such as an instruction, and taking it out of each.

A template is held as the hashes of its windows, so it may stand anywhere in a text, and a corpus
may have any number of them.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from textmi.data.groups import FEW_ROWS, most_rows_joined

Template = NDArray[np.uint64]
"""The sorted hashes of the windows that the texts of one side share."""
WINDOW_BYTES = 12
"""About three words. A shorter template is found only at the start or the end of a text."""
LEAST_SHARE_OF_NEIGHBOUR = 0.9
_HASH_BITS = ~np.uint64(0) << np.uint64(20)
"""The low bits of a window's hash are zero, which leaves room for the number of its text."""
_PADDING = bytes(WINDOW_BYTES)


def find_template(wordings: Sequence[str], least_mean_bytes: float) -> Template:
    """Finds each stretch that is frequent, and adds over `least_mean_bytes` to the mean text.

    So a short stretch must be in many of these distinct texts, and a long one need not. Everyday
    phrases fall short, and without them too little of a sentence would be left to compare.
    """
    padded, starts = _padded(wordings)
    windows = _windows(padded)
    counts = _frequent_counts(windows, starts)
    # A template and the first letter after it may be frequent too, but is far rarer than the
    # window before. So a stretch ends where the count falls.
    neighbours = np.maximum(np.roll(counts, 1), np.roll(counts, -1))
    is_inside = counts > LEAST_SHARE_OF_NEIGHBOUR * neighbours
    stretches = np.cumsum(~is_inside, dtype=np.int32)[is_inside]
    total_bytes = np.bincount(stretches, counts[is_inside])[stretches]
    return np.unique(windows[is_inside][total_bytes > least_mean_bytes * len(wordings)])


def _frequent_counts(windows: NDArray[np.uint64], starts: NDArray[np.int64]) -> NDArray[np.int32]:
    """Returns how many texts hold each window, or 0 where it is not frequent."""
    sizes = np.diff(starts, append=len(windows))
    held = windows | np.repeat(np.arange(len(starts), dtype=np.uint32), sizes)
    held.sort()
    held = held[np.append(True, held[1:] != held[:-1])] & _HASH_BITS
    # In sorted order, a frequent window is still there `limit` places further on.
    limit = int(max(most_rows_joined(len(starts)), FEW_ROWS))
    frequent, further = np.unique(held[limit:][held[limit:] == held[:-limit]], return_counts=True)
    places = pc.index_in(windows, pa.array(frequent)).fill_null(-1).to_numpy()
    return np.append(further + limit, 0).astype(np.int32)[places]


def without_template(wordings: Sequence[str], template: Template) -> list[bytes]:
    """Returns the bytes of each text that no window of the template covers."""
    padded, starts = _padded(wordings)
    is_shared = pc.is_in(_windows(padded), pa.array(template)).to_numpy(zero_copy_only=False)
    is_dropped = padded == 0
    for offset in range(WINDOW_BYTES):
        is_dropped[offset : offset + len(is_shared)] |= is_shared
    padded = padded.copy()
    padded[starts], is_dropped[starts] = 0xFF, False  # no UTF-8 text holds this byte
    return padded[~is_dropped].tobytes().split(b"\xff")[1:]


def _padded(wordings: Sequence[str]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Joins the texts, with padding around each, and returns where each one's padding starts.

    Padding stands where a template would, so a text is cut alike with a template and without.
    """
    texts = [wording.encode() for wording in wordings]
    sizes = np.fromiter(map(len, texts), np.int64, len(texts)) + WINDOW_BYTES
    return np.frombuffer(_PADDING.join([b"", *texts, b""]), np.uint8), sizes.cumsum() - sizes


def _windows(padded: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """Returns the hash of the window at each byte, from its first eight bytes and its last."""
    eights: NDArray[np.uint64] = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    overhang = WINDOW_BYTES - 8
    hashes = eights[:-overhang] * np.uint64(0x9E3779B97F4A7C15)
    hashes ^= hashes >> np.uint64(32)
    hashes += eights[overhang:]
    hashes *= np.uint64(0xBF58476D1CE4E5B9)
    hashes &= _HASH_BITS
    return hashes
