"""The counts of a corpus, and the evidence that they give the head for each step of a target."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import torch

from textmi.models.counts import copying
from textmi.models.counts.aligner import Aligner
from textmi.models.counts.arrays import MISSING, Floats, Ints, Ragged
from textmi.models.counts.candidates import Candidates, Clues, Entries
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
UNSURE_MASS = 1e-4
"""Added to the chance of each lump, which rounding might understate."""


class Prior(Protocol):
    """A forecast of every token at each step of some targets, which the head then corrects."""

    def log_chances(self, entries: Entries | Candidates) -> Floats: ...

    def mass_of(self, known_tokens: Ints) -> Floats:
        """Return each step's chance of all the tokens that have been counted."""
        ...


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
                by_role[role] = _evidence(chunk.targets, clues, prior, frequencies)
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


def _evidence(targets: Ragged, clues: Sequence[Clues], prior: Prior, frequencies: Ints) -> Evidence:
    """A step's choices are its candidates, then its other known tokens, then its other new ones."""
    candidates = Candidates([entries for each in clues for entries in each.nominations])
    step_count, is_known = len(targets.values), frequencies > 0
    answers = Entries(np.arange(step_count), targets.values)
    log_chances = prior.log_chances(candidates)
    known_mass = prior.mass_of(np.flatnonzero(is_known))
    kinds = 2 * candidates.steps + ~is_known[candidates.tokens]
    nominated = np.bincount(kinds, np.exp(log_chances), 2 * step_count).reshape(-1, 2)
    lump_masses = np.stack([known_mass, 1 - known_mass], 1) - nominated
    log_lumps = np.log(lump_masses.clip(min=0) + UNSURE_MASS)

    sizes = np.bincount(candidates.steps, minlength=step_count) + 2
    starts = sizes.cumsum() - sizes
    of_candidates = np.arange(len(candidates)) + 2 * candidates.steps
    of_lumps = (starts + sizes)[:, None] + [-2, -1]
    features = [log_chances, ~is_known[candidates.tokens], np.log1p(frequencies)[candidates.tokens]]
    features += [values for each in clues for values in each.by_candidate(candidates)]
    by_choice = np.zeros((len(features) + 1, sizes.sum()), np.float32)
    for row, values in zip(by_choice, features, strict=False):
        row[of_candidates] = values
    by_choice[0, of_lumps], by_choice[1, of_lumps[:, 1]], by_choice[-1, of_lumps] = log_lumps, 1, 1
    tokens = np.full(sizes.sum(), MISSING)
    tokens[of_candidates] = candidates.tokens

    places = candidates.places(answers)
    in_lump = of_lumps[answers.steps, (~is_known[answers.tokens]).astype(int)]
    chosen = np.where(places == MISSING, in_lump, places + 2 * answers.steps)
    log_prior = np.where(places == MISSING, prior.log_chances(answers), by_choice[0, chosen])
    by_step = [*log_lumps.T, *(values for each in clues for values in each.by_step)]
    return Evidence(
        by_choice=torch.from_numpy(by_choice).T,
        tokens=torch.from_numpy(tokens),
        by_step=torch.from_numpy(np.stack(by_step, 1, dtype=np.float32)),
        sizes=torch.from_numpy(sizes),
        answers=torch.from_numpy(chosen - starts),
        log_prior=torch.from_numpy(log_prior).float(),
        opens=torch.from_numpy(targets.places == 0),
    )
