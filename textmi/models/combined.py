"""Several trainings as one scorer: folds, each for the pairs that it has not seen; and seeds."""

import statistics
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
from textmi.scorer import Example, MemberInfo, Scorer, ScorerInfo, TokenBits

MIN_TRAINING_SHARE = 0.1
"""Groups that would leave a fold's model less than this, as one document does, are ignored."""


def deal_folds(profile: Profile, count: int) -> NDArray[np.intp]:
    """Each row's fold. A group shares one."""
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
        key, seen = "frequent_source_keys", {}  # a fold's other sources are unseen by its model
        if key in first.seen:
            seen[key] = np.unique(
                np.concatenate([s.info.seen[key].view("<u8") for s in self.scorers])
            )
        labelled, members = (*sorted(labels),), _mean_members(self.scorers)
        return ScorerInfo(signature, None, seen, None, small, labelled, first.seeds, members)

    def parts(self, pair_hashes: NDArray[np.uint64]) -> list[tuple[Scorer, NDArray[np.bool_]]]:
        folds = self.folds.of(pair_hashes)
        return [(scorer, folds == fold) for fold, scorer in enumerate(self.scorers)]

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        results: dict[int, TokenBits | None] = {}
        for scorer, own in self.parts(np.fromiter(map(example_hash, examples), np.uint64)):
            rows = np.flatnonzero(own).tolist()
            results |= zip(rows, scorer.token_bits([examples[row] for row in rows]), strict=True)
        return [results[row] for row in range(len(examples))]


@dataclass(frozen=True)
class MeanOfSeeds:
    """The mean of their bits, which is no mixture: it stands for a typical training."""

    scorers: Sequence[Scorer]

    @property
    def info(self) -> ScorerInfo:
        first, count = self.scorers[0].info, len(self.scorers)
        signature, members = f"{first.signature}|seeds:{count}", _mean_members(self.scorers)
        return replace(first, signature=signature, seeds=count, members=members)

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        by_row = zip(*(scorer.token_bits(examples) for scorer in self.scorers), strict=True)
        return [_mean_bits([*filter(None, own)]) if own[0] else own[0] for own in by_row]


def _mean_bits(parts: Sequence[TokenBits]) -> TokenBits:
    return replace(
        parts[0],
        marginal=np.mean([bits.marginal for bits in parts], axis=0),
        conditional=np.mean([bits.conditional for bits in parts], axis=0),
        predicted=statistics.mode(bits.predicted for bits in parts),
        total_bits_by_seed=[bits.total_bits for bits in parts],
        total_bits_by_member=np.mean([bits.total_bits_by_member for bits in parts], 0).tolist(),
    )


def _mean_members(scorers: Sequence[Scorer]) -> tuple[MemberInfo, ...]:
    return tuple(
        MemberInfo(each[0].recipe, *np.mean([own[1:] for own in each], 0).tolist())
        for each in zip(*(scorer.info.members for scorer in scorers), strict=True)
    )


def fold_folder(folder: Path, fold: int) -> Path:
    return folder / "folds" / str(fold + 1)


def table_path(folder: Path) -> Path:
    return folder / "folds.safetensors"


def write_folds(folder: Path, folds: Folds) -> None:
    write_bytes(table_path(folder), save({"pair_hashes": folds.pair_hashes, "keys": folds.keys}))


def read_folds(folder: Path, count: int) -> Folds:
    return Folds(count, **load_file(table_path(folder)))
