"""textmi as a custom filter of OpusFilter. `docs/filtering.md` has a configuration."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, tee
from pathlib import Path
from typing import Any

from opusfilter import CLEAN_HIGH, ConfigurationError, FilterABC

from textmi.api.filtering import checked_rule
from textmi.api.models import load
from textmi.filtering.decision import Rating
from textmi.io.in_memory import PairsInMemory
from textmi.io.opening import HUB_PREFIX, open_reader
from textmi.io.options import ReadOptions
from textmi.io.rows import CHUNK_ROWS
from textmi.workflows.filter import Assessed, assess
from textmi.workflows.filter_stream import FIRST_ROWS

__all__ = ["TextmiFilter"]
_FAR = 1e6
"""Stands for infinity, which JSON lacks: the score of an empty pair is minus this."""
Segments = Sequence[str]


class TextmiFilter(FilterABC):
    """Scores are those of `textmi filter --model`. Paths are relative to the output directory.

    The filter learns from `sample`, or else from the first `train_pairs` pairs that it is given.
    """

    score_direction = CLEAN_HIGH
    accept_threshold, reject_threshold = -_FAR, 2 * _FAR

    def __init__(
        self,
        model: str,
        *,
        encoder: str | None = None,
        sample: Sequence[str] | str | None = None,
        threshold: float | None = None,
        train_pairs: int = FIRST_ROWS,
        device: str | None = None,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.threshold, folder = threshold, Path(self.workdir)
        self._rule = checked_rule(False, None, None, None, encoder, train_pairs, device)
        named = model if model.startswith(HUB_PREFIX) else folder / model
        self._model = load(named, device=device)._model
        self._learned: Assessed | None = None
        if sample:
            paths = [folder / name for name in ([sample] if isinstance(sample, str) else sample)]
            self._learn(open_reader(paths, ReadOptions()))

    def score(self, pairs: Iterable[Segments]) -> Iterator[float]:
        rest = iter(pairs)
        while chunk := list(islice(rest, CHUNK_ROWS if self._learned else self._rule.sample_pairs)):
            if len(chunk[0]) != 2:
                raise ConfigurationError("TextmiFilter takes two inputs: sources, then targets.")
            corpus = PairsInMemory(chunk, ReadOptions())
            if self._learned:
                yield from _plain_scores(self._learned.rater.rate(list(corpus))[0])
            else:
                yield from _plain_scores(self._learn(corpus).rating)

    def accept(self, score: float) -> bool:
        lowest = self.threshold
        if lowest is None and self._learned:
            lowest = self._learned.lowest_kept
        return score > -_FAR if lowest is None else score >= lowest

    def filter(self, pairs: Iterable[Segments]) -> Iterator[Segments]:
        return self._those(True, pairs)

    def filterfalse(self, pairs: Iterable[Segments]) -> Iterator[Segments]:
        return self._those(False, pairs)

    def _those(self, accepted: bool, pairs: Iterable[Segments]) -> Iterator[Segments]:
        """The base class would score one pair at a time."""
        given, scored = tee(pairs)
        decided = zip(given, self.decisions(scored), strict=True)
        return (pair for pair, decision in decided if decision == accepted)

    def _learn(self, corpus: Any) -> Assessed:
        self._learned = found = assess(*self._model.scorer_for(corpus), self._rule)
        for warning in found.summarise(found.decide(found.rating)).warnings:
            logging.getLogger(__name__).warning("[%s] %s", warning.code, warning.message)
        return found


def _plain_scores(rating: Rating) -> Iterator[float]:
    """As in `textmi filter`, a pair that is too long to score stays."""
    for score, stays in zip(rating.scores.tolist(), rating.unscored.tolist(), strict=True):
        yield (_FAR if stays else -_FAR) if math.isnan(score) else score
