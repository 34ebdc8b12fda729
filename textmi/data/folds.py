"""Dealing a corpus's rows into folds, and finding a pair's fold again."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from textmi.data.groups import Keys
from textmi.data.profile import Profile

MIN_TRAINING_SHARE = 0.1
"""Groups that would leave a fold's model less than this, as one document does, are ignored."""


def deal_folds(profile: Profile, count: int) -> NDArray[np.intp]:
    """Gives each row's fold. The rows of a group share one."""
    # Joined rows in different groups of the user's all follow one of those groups.
    _, first, unit = np.unique(profile.groups.units, return_index=True, return_inverse=True)
    keys = profile.independent_hashes[first][unit]
    if profile.has_groups:  # dealt in turn, since a few groups' hashes may all fall in one fold
        fold_of = np.unique(keys, return_inverse=True)[1] % count
        if len(profile) - np.bincount(fold_of).max() >= MIN_TRAINING_SHARE * len(profile):
            return fold_of
    return (profile.groups.units % np.uint64(count)).astype(np.intp)


@dataclass(frozen=True)
class Folds:
    """Which fold's model scores a pair."""

    count: int
    pair_hashes: Keys
    """Sorted. Only the pairs whose own hash does not give their fold."""
    keys: Keys

    @classmethod
    def over(cls, pair_hashes: Keys, fold_of: NDArray[np.intp], count: int) -> Self:
        """A frequent pair is in several folds, and any of their models will do for it."""
        hashes, first = np.unique(pair_hashes, return_index=True)
        keys = fold_of[first].astype(np.uint64)
        moved = hashes % np.uint64(count) != keys
        return cls(count, hashes[moved], keys[moved])

    def of(self, pair_hashes: Keys) -> NDArray[np.intp]:
        keys, listed = pair_hashes.copy(), np.isin(pair_hashes, self.pair_hashes)
        keys[listed] = self.keys[np.searchsorted(self.pair_hashes, pair_hashes[listed])]
        return (keys % np.uint64(self.count)).astype(np.intp)
