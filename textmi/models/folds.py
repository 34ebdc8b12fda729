"""Several scorers as one, each for the pairs that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from textmi.data.groups import Keys
from textmi.data.profile import Profile
from textmi.io.files import write_bytes
from textmi.io.rows import example_hash, text_hash
from textmi.scorer import Example, Scorer, ScorerInfo, TokenBits

MIN_TRAINING_SHARE = 0.1
"""Groups that would leave a fold's model less than this, as one document does, are ignored."""


@dataclass(frozen=True)
class Folds:
    """Each pair's fold. A group, and pairs that are linked, share one."""

    count: int
    pair_hashes: Keys
    """Sorted. Only the pairs whose own hash does not give their fold."""
    keys: Keys

    @classmethod
    def over(cls, profile: Profile, count: int) -> Self:
        # Linked pairs in different groups all follow one of those groups.
        _, first, unit = np.unique(profile.links.units, return_index=True, return_inverse=True)
        keys = profile.independent_hashes[first][unit]
        moved = np.flatnonzero(keys != profile.pair_hashes)
        hashes, places = np.unique(profile.pair_hashes[moved], return_index=True)
        keys = keys[moved[places]]
        if profile.has_groups:  # dealt in turn, since a few groups' hashes may all fall in one fold
            keys = np.unique(keys, return_inverse=True)[1].astype(np.uint64)
        folds = cls(count, hashes, keys)
        outside = len(profile) - np.bincount(folds.of(profile.pair_hashes)).max()
        if profile.has_groups and outside < MIN_TRAINING_SHARE * len(profile):
            return cls.over(replace(profile, group_hashes=profile.pair_hashes), count)
        return folds

    def of(self, pair_hashes: Keys) -> NDArray[np.intp]:
        keys, listed = pair_hashes.copy(), np.isin(pair_hashes, self.pair_hashes)
        keys[listed] = self.keys[np.searchsorted(self.pair_hashes, pair_hashes[listed])]
        return (keys % np.uint64(self.count)).astype(np.intp)


@dataclass(frozen=True)
class CrossFitted:
    folds: Folds
    scorers: Sequence[Scorer]
    """Scorer k was trained without fold k."""

    @property
    def info(self) -> ScorerInfo:
        first = self.scorers[0].info
        mark = text_hash(*(scorer.info.signature for scorer in self.scorers)) % 2**32
        signature = f"{first.signature.partition('|')[0]}|folds:{len(self.scorers)}-{mark:08x}"
        small = tuple(notice for notice in first.notices if notice.code == "small_sample")
        labels = {label for scorer in self.scorers for label in scorer.info.labels}
        return ScorerInfo(signature, notices=small, labels=(*sorted(labels),))

    def parts(self, pair_hashes: NDArray[np.uint64]) -> list[tuple[Scorer, NDArray[np.bool_]]]:
        folds = self.folds.of(pair_hashes)
        return [(scorer, folds == fold) for fold, scorer in enumerate(self.scorers)]

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        results: dict[int, TokenBits | None] = {}
        for scorer, own in self.parts(np.fromiter(map(example_hash, examples), np.uint64)):
            rows = np.flatnonzero(own).tolist()
            results |= zip(rows, scorer.token_bits([examples[row] for row in rows]), strict=True)
        return [results[row] for row in range(len(examples))]


def fold_folder(folder: Path, fold: int) -> Path:
    return folder / "folds" / str(fold + 1)


def table_path(folder: Path) -> Path:
    return folder / "folds.safetensors"


def write_folds(folder: Path, folds: Folds) -> None:
    write_bytes(table_path(folder), save({"pair_hashes": folds.pair_hashes, "keys": folds.keys}))


def read_folds(folder: Path, count: int) -> Folds:
    return Folds(count, **load_file(table_path(folder)))
