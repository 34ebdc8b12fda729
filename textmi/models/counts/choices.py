"""From all the clues to the head's evidence: a step's choices are its candidates, then its lumps.

The lumps hold the other tokens: the known ones and the new ones in the prior's proportions, and the
known ones again in the n-grams'. That last serves where more answers recur than can be candidates.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch

from textmi.data.groups import Rows
from textmi.models.counts.arrays import MISSING, Floats, Ints, Ragged
from textmi.models.counts.candidates import Candidates, Clues, Entries
from textmi.models.counts.head import EMPTY_LUMP, LUMP, NEVER_NATS, Evidence

LUMPS = 3
KNOWN, NEW, KNOWN_BY_NGRAMS = range(LUMPS)
NGRAMS_FIRST_NATS = -4.0
"""The last lump starts small, so that an unfitted head is nearly the prior alone."""
UNSURE_MASS = 1e-4
"""Added to the chance of each lump, which rounding might understate."""


class Prior(Protocol):
    """A forecast of every token at each step of some targets, which the head then corrects."""

    def log_chances(self, entries: Entries | Candidates) -> Floats: ...

    def mass_of(self, known_tokens: Ints) -> Floats:
        """Return each step's chance of all the tokens that have been counted."""
        ...


def gather_evidence(
    targets: Ragged,
    clues: Sequence[Clues],
    prior: Prior,
    ngrams: Prior,
    frequencies: Ints,
    is_open: bool,
) -> Evidence:
    """`is_open` says that there are more tokens than those of `frequencies`."""
    step_count, is_known = len(targets.values), frequencies > 0
    nominations = [entries for each in clues for entries in each.nominations]
    candidates = Candidates(nominations, step_count, len(frequencies))
    log_chances = prior.log_chances(candidates)
    log_masses = np.column_stack(
        [
            _log_masses_left(prior, candidates, log_chances, is_known),
            _log_masses_left(ngrams, candidates, ngrams.log_chances(candidates), is_known)[
                :, KNOWN
            ],
        ]
    )

    # Where each step's choices start, and where its candidates and its lumps stand among all.
    sizes = np.bincount(candidates.steps, minlength=step_count) + LUMPS
    starts = sizes.cumsum() - sizes
    of_candidates = np.arange(len(candidates)) + LUMPS * candidates.steps
    of_lumps = (starts + sizes - LUMPS)[:, None] + np.arange(LUMPS)

    features = [log_chances, ~is_known[candidates.tokens], np.log1p(frequencies)[candidates.tokens]]
    features += [values for each in clues for values in each.by_candidate(candidates)]
    by_choice = np.zeros((len(features) + LUMPS, sizes.sum()), np.float32)
    for row, values in zip(by_choice, features, strict=False):
        row[of_candidates] = values.astype(np.float32, copy=False)  # quicker than both at once
    by_choice[0, of_lumps] = log_masses + np.array([0, 0, NGRAMS_FIRST_NATS])
    by_choice[len(features) + np.arange(LUMPS), of_lumps] = 1
    tokens = np.full(sizes.sum(), LUMP)
    tokens[of_candidates] = candidates.tokens
    tokens[of_lumps[_are_empty(candidates, is_known, step_count, is_open)]] = EMPTY_LUMP

    steps = np.arange(step_count)
    answers = Entries(steps, targets.values)
    places, log_prior = candidates.places(answers), prior.log_chances(answers)
    is_lumped, lump = places == MISSING, np.where(is_known[answers.tokens], KNOWN, NEW)
    first = np.where(is_lumped, of_lumps[steps, lump], places + LUMPS * steps)
    within_first = np.where(is_lumped, log_prior - log_masses[steps, lump], 0)
    by_ngrams = ngrams.log_chances(answers) - log_masses[:, KNOWN_BY_NGRAMS]
    within_second = np.where(is_lumped & (lump == KNOWN), by_ngrams, NEVER_NATS)
    holders = np.column_stack([first, of_lumps[:, KNOWN_BY_NGRAMS]])

    by_step = [*log_masses.T, *(values for each in clues for values in each.by_step)]
    return Evidence(
        by_choice=torch.from_numpy(by_choice).T,
        tokens=torch.from_numpy(tokens),
        by_step=torch.from_numpy(np.stack(by_step, 1, dtype=np.float32)),
        sizes=torch.from_numpy(sizes),
        answers=torch.from_numpy(holders - starts[:, None]),
        log_within=torch.from_numpy(np.column_stack([within_first, within_second])).float(),
        log_prior=torch.from_numpy(log_prior).float(),
        opens=torch.from_numpy(targets.places == 0),
    )


def _are_empty(candidates: Candidates, is_known: Rows, step_count: int, is_open: bool) -> Rows:
    """Return (steps, LUMPS): where all of a lump's tokens are candidates, as few labels are."""
    known = np.bincount(candidates.steps, is_known[candidates.tokens], step_count)
    new = np.bincount(candidates.steps, minlength=step_count) - known
    has_all_known = known == is_known.sum()
    has_all_new = (new == (~is_known).sum()) & (not is_open)
    return np.column_stack([has_all_known, has_all_new, has_all_known])


def _log_masses_left(
    prior: Prior, candidates: Candidates, log_chances: Floats, is_known: Rows
) -> Floats:
    """Return (steps, 2): ln of the chance of the KNOWN and the NEW that are no candidates."""
    known_mass = prior.mass_of(np.flatnonzero(is_known))
    kinds = 2 * candidates.steps + np.where(is_known[candidates.tokens], KNOWN, NEW)
    nominated = np.bincount(kinds, np.exp(log_chances), 2 * len(known_mass)).reshape(-1, 2)
    left = np.column_stack([known_mass, 1 - known_mass]) - nominated
    return np.log(left.clip(min=0) + UNSURE_MASS)
