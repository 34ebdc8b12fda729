"""Trainings as one scorer, which gives every pair to a model that had not learned from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmi.data.folds import Folds
from textmi.data.groups import Keys, Rows
from textmi.estimate.score_table import ScoreTable, mean_bits
from textmi.io.rows import example_hash, text_hash
from textmi.scorer import BF16_MARK, Example, MemberInfo, Scorer, ScorerInfo, TokenBits

_FREQUENT_SOURCES = "frequent_source_keys"
_SPELLING = ("trigram_bits", "usual_trigram_bits")


@dataclass(frozen=True)
class CrossFitted:
    folds: Folds
    scorers: Sequence[Scorer]
    """Scorer k was trained without fold k."""

    @cached_property
    def info(self) -> ScorerInfo:
        infos = [scorer.info for scorer in self.scorers]
        first = infos[0]
        recipe = first.signature.partition("|")[0]
        mark = text_hash(*(info.signature for info in infos)) % 2**32
        parts = [recipe, f"folds:{len(infos)}-{mark:08x}"]
        if BF16_MARK in first.signature.split("|"):
            parts.append(BF16_MARK)
        return ScorerInfo(
            signature="|".join(parts),
            seen=_seen_though_held_out(infos),
            notices=tuple(notice for notice in first.notices if notice.code == "small_sample"),
            labels=tuple(sorted({label for info in infos for label in info.labels})),
            seeds=first.seeds,
            members=_mean_members(infos),
        )

    def parts(self, pair_hashes: Keys) -> list[tuple[Scorer, Rows]]:
        fold_of = self.folds.of(pair_hashes)
        return [(self.scorers[fold], fold_of == fold) for fold in np.unique(fold_of).tolist()]

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        results: dict[int, TokenBits | None] = {}
        for scorer, marks in self.parts(_hashes(examples)):
            rows = np.flatnonzero(marks).tolist()
            all_bits = scorer.token_bits([examples[row] for row in rows])
            results.update(zip(rows, all_bits, strict=True))
        return [results[row] for row in range(len(examples))]


@dataclass(frozen=True)
class OnePass:
    """A pair of the training's own corpus gets the bits that it had before it was learned.

    Any other pair is scored by the final model.
    """

    held_out: ScoreTable
    final: Scorer

    @cached_property
    def info(self) -> ScorerInfo:
        info = self.final.info
        spelling = {key: info.seen[key] for key in _SPELLING if key in info.seen}
        return replace(info, seen=_seen_though_held_out([info]) | spelling)

    def knows(self, pair_hashes: Keys) -> Rows:
        return np.isin(pair_hashes, self.held_out.pair_hashes[self.held_out.has_bits("real")])

    def parts(self, pair_hashes: Keys) -> list[tuple[Scorer, Rows]]:
        is_known = self.knows(pair_hashes)
        parts: list[tuple[Scorer, Rows]] = [(self, is_known), (self.final, ~is_known)]
        return [(scorer, rows) for scorer, rows in parts if rows.any()]

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        hashes = _hashes(examples)
        stored = self._stored_bits(hashes)
        keys = hashes.tolist()
        new = [example for example, key in zip(examples, keys, strict=True) if key not in stored]
        fresh = iter(self.final.token_bits(new) if new else ())
        return [stored[key] if key in stored else next(fresh) for key in keys]

    def _stored_bits(self, pair_hashes: Keys) -> dict[int, TokenBits]:
        """The copies of a pair get their mean, so that the corpus scores as it did in training."""
        is_asked_for = np.isin(self.held_out.pair_hashes, pair_hashes)
        table = self.held_out.select(np.flatnonzero(is_asked_for))
        copies: dict[int, list[TokenBits]] = {}
        for key, bits in zip(table.pair_hashes.tolist(), table.token_bits("real"), strict=True):
            if bits is not None:
                copies.setdefault(key, []).append(bits)
        return {key: _mean_of_copies(all_bits) for key, all_bits in copies.items()}


def _mean_of_copies(copies: Sequence[TokenBits]) -> TokenBits:
    mean = mean_bits(copies) if len(copies) > 1 else None
    if not mean:
        return copies[0]
    by_seed = np.mean([bits.total_bits_by_seed for bits in copies], axis=0).tolist()
    return replace(mean, total_bits_by_seed=by_seed)


@dataclass(frozen=True)
class MeanOfSeeds:
    """The mean of their bits, which is no mixture: it stands for a typical training."""

    scorers: Sequence[Scorer]

    @cached_property
    def info(self) -> ScorerInfo:
        infos = [scorer.info for scorer in self.scorers]
        signature = f"{infos[0].signature}|seeds:{len(infos)}"
        return replace(
            infos[0], signature=signature, seeds=len(infos), members=_mean_members(infos)
        )

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        by_seed = [scorer.token_bits(examples) for scorer in self.scorers]
        return [mean_bits(row) for row in zip(*by_seed, strict=True)]


def _hashes(examples: Sequence[Example]) -> Keys:
    return np.fromiter(map(example_hash, examples), np.uint64)


def _seen_though_held_out(infos: Sequence[ScorerInfo]) -> dict[str, NDArray[Any]]:
    """Of a held-out row's texts, its model can have seen only a frequent one."""
    if _FREQUENT_SOURCES not in infos[0].seen:
        return {}
    keys = [info.seen[_FREQUENT_SOURCES].view("<u8") for info in infos]
    return {_FREQUENT_SOURCES: np.unique(np.concatenate(keys))}


def _mean_share(shares: Sequence[float | None]) -> float | None:
    known = [share for share in shares if share is not None]
    return float(np.mean(known)) if known else None


def _mean_members(infos: Sequence[ScorerInfo]) -> tuple[MemberInfo, ...]:
    return tuple(
        MemberInfo(
            recipe=alike[0].recipe,
            marginal_share=_mean_share([member.marginal_share for member in alike]),
            conditional_share=_mean_share([member.conditional_share for member in alike]),
        )
        for alike in zip(*(info.members for info in infos), strict=True)
    )
