"""Several scorers as one, each for the pairs that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from textmi.corpus.rows import text_hash
from textmi.seam import Background, Pair, Scorer, TokenBits


@dataclass(frozen=True)
class Folds:
    count: int

    def of(self, pair_hashes: NDArray[np.uint64]) -> NDArray[np.intp]:
        """A pair's text decides its fold, so copies share one."""
        return (pair_hashes % np.uint64(self.count)).astype(np.intp)


@dataclass(frozen=True)
class CrossFitted:
    folds: Folds
    scorers: Sequence[Scorer]
    """Scorer k was trained without fold k."""

    @property
    def background(self) -> Background:
        first = self.scorers[0].background
        mark = text_hash(*(scorer.background.signature for scorer in self.scorers)) % 2**32
        signature = f"{first.signature.partition('|')[0]}|folds:{len(self.scorers)}-{mark:08x}"
        small = tuple(notice for notice in first.notices if notice.code == "small_sample")
        return Background(signature, notices=small)

    def parts(self, pair_hashes: NDArray[np.uint64]) -> list[tuple[Scorer, NDArray[np.bool_]]]:
        folds = self.folds.of(pair_hashes)
        return [(scorer, folds == fold) for fold, scorer in enumerate(self.scorers)]

    def token_bits(self, pairs: Sequence[Pair]) -> list[TokenBits | None]:
        results: dict[int, TokenBits | None] = {}
        for scorer, own in self.parts(np.array([text_hash(*pair) for pair in pairs], np.uint64)):
            rows = np.flatnonzero(own).tolist()
            results |= zip(rows, scorer.token_bits([pairs[row] for row in rows]), strict=True)
        return [results[row] for row in range(len(pairs))]
