"""The counts of a corpus, and the evidence that they give the head for each step of a target."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from textmi.models.counts import copying
from textmi.models.counts.aligner import Aligner
from textmi.models.counts.arrays import Ints, Ragged
from textmi.models.counts.candidates import Clues
from textmi.models.counts.choices import Prior, gather_evidence
from textmi.models.counts.head import Evidence
from textmi.models.counts.lattice import Lattice
from textmi.models.counts.ngrams import Floor, NgramForecast, Ngrams
from textmi.models.counts.pairs import Pairs, Texts
from textmi.models.counts.places import count_places, place_clues
from textmi.models.counts.spelling import count_spellings, spelling_floor
from textmi.models.counts.successors import Successors
from textmi.models.counts.translating import translation_clues
from textmi.models.counts.triggers import Triggers
from textmi.scorer import CONDITIONAL

MAX_CELLS = 8_000_000
"""Of steps beside words. To bound its memory, a larger corpus has evenly spaced rows aligned."""


class Opinion(Prior, Protocol):
    """A pretrained model's forecast."""

    def select(self, steps: Ints) -> "Opinion": ...

    def clues(self) -> Clues: ...


@dataclass(frozen=True)
class TextCounts:
    """What has been counted of the targets beside one text that is read."""

    aligner: Aligner
    triggers: Triggers


@dataclass(frozen=True)
class Counts:
    ngrams: Ngrams
    places: Successors
    spellings: Ngrams | None
    source: TextCounts
    given: TextCounts | None

    @classmethod
    def of(cls, pairs: Pairs, extra_targets: Ragged | None = None) -> Self:
        targets = all_targets = pairs.targets
        if extra_targets is not None:
            all_targets = Ragged(
                np.concatenate([targets.values, extra_targets.values]),
                np.concatenate([targets.lengths, extra_targets.lengths]),
            )
        spellings = count_spellings(pairs.spellings, all_targets) if pairs.spellings else None
        floor = _floor(pairs, spellings)
        ngrams = Ngrams.count(all_targets, floor)
        frequencies = ngrams.frequencies(pairs.vocabulary_size)

        def count(texts: Texts) -> TextCounts:
            stride = max(1, Lattice.cells_for(targets, texts.words) / MAX_CELLS)
            rows = np.arange(0, len(targets), stride).astype(np.int64).clip(max=len(targets) - 1)
            some_targets, texts = targets.select(rows), texts.select(rows)
            return TextCounts(
                Aligner.fit(some_targets, texts, pairs.token_stems, frequencies),
                Triggers.count(some_targets, texts, ngrams.at_steps(some_targets, floor)),
            )

        return cls(
            ngrams,
            count_places(all_targets),
            spellings,
            count(pairs.source),
            count(pairs.given) if pairs.given else None,
        )

    def evidence(
        self, pairs: Pairs, opinions: Mapping[str, Opinion | None]
    ) -> Iterator[dict[str, Evidence]]:
        """Yield the evidence of each role in `opinions`, for some rows at a time."""
        floor = _floor(pairs, self.spellings)
        frequencies = self.ngrams.frequencies(pairs.vocabulary_size)
        for rows in pairs.chunks():
            chunk, steps = pairs.select(rows), pairs.targets.entries_of(rows)
            forecast = self.ngrams.at_steps(chunk.targets, floor)
            shared = [
                forecast.clues(),
                place_clues(self.places, chunk.targets, frequencies, chunk.end),
                copying.own_clues(chunk.targets, frequencies),
            ]
            if self.given and chunk.given:
                shared += _text_clues(self.given, chunk, chunk.given, forecast, frequencies)
            by_role = {}
            for role, opinion in opinions.items():
                clues = list(shared)
                if role == CONDITIONAL:
                    clues += _text_clues(self.source, chunk, chunk.source, forecast, frequencies)
                prior: Prior = forecast
                if opinion:
                    prior = opinion.select(steps)
                    clues.append(prior.clues())
                by_role[role] = gather_evidence(
                    chunk.targets,
                    clues,
                    prior,
                    forecast,
                    frequencies,
                    is_open=self.spellings is not None,
                )
            yield by_role


def _floor(pairs: Pairs, spellings: Ngrams | None) -> Floor:
    if spellings and pairs.spellings:
        return spelling_floor(spellings, pairs.spellings)
    return lambda tokens: np.full(len(tokens), 1 / pairs.vocabulary_size)


def _text_clues(
    counts: TextCounts, pairs: Pairs, texts: Texts, forecast: NgramForecast, frequencies: Ints
) -> list[Clues]:
    return [
        translation_clues(counts.aligner, pairs.targets, texts, pairs.token_stems, frequencies),
        counts.triggers.clues(pairs.targets, texts, forecast),
        copying.read_clues(pairs.targets, texts.tokens),
    ]
