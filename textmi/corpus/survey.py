"""One pass that checks a whole corpus, and keeps a few numbers about each row."""

from array import array
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from textmi.corpus.rows import SKIP_REASONS, Corpus, text_hash
from textmi.errors import TextmiError
from textmi.progress import progress_bar


@dataclass(frozen=True)
class Survey:
    """Per row, in input order."""

    pair_hashes: NDArray[np.uint64]
    """Equal for copies of a pair."""
    group_hashes: NDArray[np.uint64]
    """Equal within a group. A row without one has its pair's hash."""
    target_characters: NDArray[np.uint32]
    skip_codes: NDArray[np.uint8]
    """0 for a usable row; see `skip_code`."""

    def __len__(self) -> int:
        return len(self.skip_codes)

    def select(self, rows: NDArray[Any]) -> "Survey":
        pairs = self.pair_hashes[rows]
        groups = self.group_hashes[rows] if self.has_groups else pairs
        return Survey(pairs, groups, self.target_characters[rows], self.skip_codes[rows])

    @property
    def has_groups(self) -> bool:
        return self.group_hashes is not self.pair_hashes

    @property
    def usable(self) -> NDArray[np.bool_]:
        return self.skip_codes == 0

    @property
    def fingerprint(self) -> str:
        """Names the pairs, their order and their groups, whatever format they came in."""
        digest = blake2b(digest_size=6)
        for hashes in (self.pair_hashes, self.group_hashes):
            digest.update(hashes.astype("<u8", copy=False).data)
        return digest.hexdigest()


_SURVEYS: WeakKeyDictionary[Corpus, Survey] = WeakKeyDictionary()


def skip_code(reason: str | None) -> int:
    return SKIP_REASONS.index(reason) + 1 if reason else 0


def skip_reason(code: int) -> str | None:
    return SKIP_REASONS[code - 1] if code else None


def count_skips(codes: NDArray[np.uint8]) -> dict[str, int]:
    counts = {reason: np.count_nonzero(codes == skip_code(reason)) for reason in SKIP_REASONS}
    return {reason: int(count) for reason, count in counts.items() if count}


def survey(corpus: Corpus) -> Survey:
    """Each corpus is read for this once."""
    if corpus not in _SURVEYS:
        _SURVEYS[corpus] = _read_survey(corpus)
    return _SURVEYS[corpus]


def _read_survey(corpus: Corpus) -> Survey:
    pairs, groups, characters, skips = array("Q"), array("Q"), array("I"), array("B")
    for row in progress_bar("checking", "rows", corpus):
        pairs.append(text_hash(row.source, row.target))
        if row.group is not None:
            groups.extend(pairs[len(groups) : -1])  # the rows so far that had no group
            groups.append(text_hash(row.group))
        characters.append(len(row.target))
        skips.append(skip_code(row.skipped))
    if 0 not in skips:
        reasons = ", ".join(count_skips(np.asarray(skips))) or "no rows"
        raise TextmiError(f"{corpus.name}: no usable pairs ({reasons}). Check the input.")
    if groups:
        groups.extend(pairs[len(groups) :])
    pair_hashes = np.asarray(pairs)
    group_hashes = np.asarray(groups) if groups else pair_hashes
    return Survey(pair_hashes, group_hashes, np.asarray(characters), np.asarray(skips))
