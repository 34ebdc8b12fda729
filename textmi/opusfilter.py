"""textmi as a custom filter of OpusFilter. `docs/filtering.md` has a configuration."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, tee
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from opusfilter import CLEAN_HIGH, ConfigurationError, FilterABC

from textmi.data.corpus import Corpus, as_batch
from textmi.filter.fitted import UNSCORED, Filter
from textmi.filter.suitability import MIN_TEXTS, check_suits
from textmi.io.opening import HUB_PREFIX, open_reader
from textmi.io.options import ReadOptions
from textmi.io.rows import CHUNK_ROWS, in_chunks
from textmi.jobs.filter import FIRST_ROWS_OF_A_STREAM, choose_filter, open_encoder, sum_up
from textmi.jobs.filter_options import FilterOptions
from textmi.jobs.inputs import open_model
from textmi.jobs.stored_filter import StoredFilter

__all__ = ["TextmiFilter"]
_FAR = 1e6
"""Stands for infinity, which JSON lacks: the score of an empty pair is minus this."""
Segments = Sequence[str]


class TextmiFilter(FilterABC):
    """Scores are those of `textmi filter --model`. Paths are relative to the output directory.

    Unless it is a saved one, the filter learns from `sample`, or else from the first `train_pairs`
    pairs that it is given.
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
        train_pairs: int = FIRST_ROWS_OF_A_STREAM,
        device: str | None = None,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.threshold, folder = threshold, Path(self.workdir)
        self._options = FilterOptions(None, encoder=encoder, train_pairs=train_pairs, device=device)
        named = model if model.startswith(HUB_PREFIX) else folder / model
        self._model = open_model(named, self._options)
        self._first_pairs = train_pairs
        self._fitted: Filter | None = None
        self._is_unchecked = isinstance(self._model, StoredFilter)
        if isinstance(self._model, StoredFilter):
            self._fitted = self._model.fitted
        elif sample:
            self._fit([folder / name for name in ([sample] if isinstance(sample, str) else sample)])

    def score(self, pairs: Iterable[Segments]) -> Iterator[float]:
        rest = iter(pairs)
        while chunk := list(islice(rest, CHUNK_ROWS if self._fitted else self._first_pairs)):
            if len(chunk[0]) != 2:
                raise ConfigurationError("TextmiFilter takes two inputs: sources, then targets.")
            if self._fitted:
                self._check_once(chunk)
                batches = map(as_batch, in_chunks(open_reader(chunk, ReadOptions())))
                yield from _plain_scores(pa.Table.from_batches(map(self._fitted.apply, batches)))
            else:
                yield from _plain_scores(self._fit(chunk))

    def accept(self, score: float) -> bool:
        lowest = self.threshold
        if lowest is None and self._fitted:
            lowest = self._fitted.threshold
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

    def _check_once(self, pairs: Sequence[Segments]) -> None:
        """A saved filter refuses first pairs that are in other languages."""
        classifier = self._fitted.classifier if self._fitted else None
        if classifier and self._is_unchecked and len(pairs) >= MIN_TEXTS:
            corpus = Corpus.read(open_reader(pairs, ReadOptions()))
            check_suits(classifier, corpus, self._model.name)
        self._is_unchecked = False

    def _fit(self, pairs: Any) -> pa.Table:
        """Returns what it makes of those pairs."""
        scorer, corpus = self._model.scorer_for(Corpus.read(open_reader(pairs, ReadOptions())))
        encoder = open_encoder(self._options, self._model, corpus, self._first_pairs)
        self._fitted = fitted = choose_filter(
            self._model, scorer, corpus, encoder, self._options, self._first_pairs
        )
        applied = pa.Table.from_batches(map(fitted.apply, corpus.batches()))
        for warning in sum_up(fitted, corpus, applied, self._options).warnings:
            logging.getLogger(__name__).warning("[%s] %s", warning.code, warning.message)
        return applied


def _plain_scores(applied: pa.Table) -> list[float]:
    """As in `textmi filter`, a pair that is too long to score stays, and a barred one goes."""
    scores, stays = applied["score"].to_numpy(), np.isin(applied["skip_code"], UNSCORED)
    has_none = np.isnan(scores) | (applied["barred"].to_numpy() != 0)
    return np.where(has_none, np.where(stays, _FAR, -_FAR), scores).tolist()
