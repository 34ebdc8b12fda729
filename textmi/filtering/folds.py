"""Several scorers as one, each for the pairs that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass

from textmi.corpus.rows import text_hash
from textmi.seam import Background, Pair, Scorer, TokenBits


@dataclass(frozen=True)
class CrossFitted:
    """Scorer k was trained without fold k. A pair's text decides its fold, so copies share one."""

    scorers: Sequence[Scorer]

    @property
    def background(self) -> Background:
        first = self.scorers[0].background
        mark = text_hash(*(scorer.background.signature for scorer in self.scorers)) % 2**32
        signature = f"{first.signature.partition('|')[0]}|folds:{len(self.scorers)}-{mark:08x}"
        small = tuple(notice for notice in first.notices if notice.code == "small_sample")
        return Background(signature, notices=small)

    def token_bits(self, pairs: Sequence[Pair]) -> list[TokenBits | None]:
        folds = [text_hash(*pair) % len(self.scorers) for pair in pairs]
        results = [
            iter(scorer.token_bits([p for p, f in zip(pairs, folds, strict=True) if f == fold]))
            for fold, scorer in enumerate(self.scorers)
        ]
        return [next(results[fold]) for fold in folds]
