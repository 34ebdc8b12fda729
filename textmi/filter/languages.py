"""Which language each side of a corpus is in, and whether a row's text is in another."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Self

import numpy as np
from numpy.typing import NDArray

from textmi.filter.features import length_ratios
from textmi.filter.identifier import (
    NO_LANGUAGE,
    READ_CHARACTERS,
    known_languages,
    language_scores,
)
from textmi.filter.words import Words, cut_sides
from textmi.models.counts.arrays import Floats
from textmi.scorer import Pair

Scores = NDArray[np.float32]
"""As `language_scores` gives them."""
LANGUAGE_PAIRS = 1000
MAX_SHARED_WORDS = 0.2
MAX_LENGTH_FACTOR = 2.0
MAX_LENGTH_SPREAD = 0.35
"""The median distance of a log length ratio from the usual one. Translations have about 0.1."""
LIKELY_SHARE = 0.15
"""Of a side's texts. A language that wins so many may be the side's own."""
MIN_LEANING_SHARE = 0.7
STEADY_SHARE, STEADY_SHARE_WITH_KIN = 0.6, 0.85
STEADY_CHARACTERS = 20
KIN_SHARE, KIN_SEPARATION = 0.1, 1.2
"""A language that wins so many texts, and is beaten by under so many deviations, is no rival."""
LEAST_RIVAL_SHARE = 1e-5
CLEAR_LEAD = 15.0
"""In nats. A text is counted for a rival that wins it by so much."""
MAD_TO_DEVIATION = 1.48


def majority_language(texts: Sequence[str]) -> str:
    return known_languages()[winning_shares(language_scores(texts)).argmax()]


def winning_shares(scores: Scores) -> Floats:
    """Return the share of the texts for which each language is the likeliest."""
    winners = scores[scores.any(1)].argmax(1)
    if not len(winners):
        winners = np.array([known_languages().index(NO_LANGUAGE)])
    return np.bincount(winners, minlength=scores.shape[1]) / len(winners)


def translated_languages(sample: Sequence[Pair]) -> tuple[str, str] | None:
    """Return the two sides' languages, if they differ and the sides' lengths go together."""
    ratios = length_ratios(sample)
    usual = np.median(ratios)
    # Chinese is short in characters and Hindi long in bytes, but neither is so in both.
    in_bytes = np.median(np.log([len(x.encode()) / len(y.encode()) for y, x in sample]))
    if min(abs(usual), abs(in_bytes)) > np.log(MAX_LENGTH_FACTOR):
        return None
    if np.median(abs(ratios - usual)) > MAX_LENGTH_SPREAD:
        return None
    sides = cut_sides(sample[:LANGUAGE_PAIRS])
    scores = [language_scores(words.prose) for words in sides]
    source, target = (known_languages()[winning_shares(each).argmax()] for each in scores)
    if source != target and NO_LANGUAGE not in (source, target):
        return source, target
    # Two languages that the identifier lacks may get one name.
    if _shared_words(*sides) < MAX_SHARED_WORDS:
        return source, target
    return _close_languages(*scores)


def _close_languages(of_sources: Scores, of_targets: Scores) -> tuple[str, str] | None:
    """The identifier mixes up close languages. Yet in most pairs, one side leans more to each."""
    likely = np.flatnonzero(
        np.maximum(winning_shares(of_sources), winning_shares(of_targets)) >= LIKELY_SHARE
    )
    shifts = of_targets - of_sources
    for one, other in permutations(likely.tolist(), 2):
        names = known_languages()[one], known_languages()[other]
        leaning_share = np.mean(shifts[:, other] > shifts[:, one])
        if leaning_share >= MIN_LEANING_SHARE and NO_LANGUAGE not in names:
            return names
    return None


def _shared_words(source: Words, target: Words) -> float:
    """Return the overlap of the two sides' word frequencies, from 0 to 1."""
    ys, xs = (Counter(words.keys[words.is_alphabetic].tolist()) for words in (source, target))
    totals = ys.total(), xs.total()
    return sum(min(ys[word] / totals[0], xs[word] / totals[1]) for word in ys & xs)


@dataclass(frozen=True)
class SideLanguage:
    """How the identifier sees the texts of one side.

    Its scores are far too sure, and by how much depends on the rival: it tells Ukrainian from
    Russian well, and Bosnian from Croatian hardly at all. So each rival's lead is weighed by how
    steadily the side's own language beats that rival in the corpus.
    """

    name: str
    kin: list[str]
    """Itself, and those that the identifier often takes it for and cannot tell from it."""
    weights: dict[str, float]
    """For each rival, the nats of evidence in a nat of its lead."""
    shares: dict[str, float]
    """Of the side's texts, those that are in each rival."""

    @classmethod
    def fit(cls, name: str, texts: Sequence[str]) -> Self | None:
        """Return None where the identifier wavers, as over a language that it lacks."""
        scores, own = language_scores(texts), known_languages().index(name)
        lengths = text_lengths(texts)
        wins = winning_shares(scores[lengths >= min(STEADY_CHARACTERS, np.median(lengths))])
        leads = scores[:, own, None] - scores
        usual_lead = np.median(leads / lengths[:, None], axis=0)
        residuals = (leads - usual_lead * lengths[:, None]) / np.sqrt(lengths)[:, None]
        variances = (MAD_TO_DEVIATION * np.median(abs(residuals), axis=0)) ** 2
        # For two Gaussians at plus and minus the usual lead, this is the slope of the log odds.
        weights = np.clip(2 * usual_lead / variances.clip(min=1e-9), 0, 1)
        separations = usual_lead * np.sqrt(np.median(lengths) / variances.clip(min=1e-9))
        is_kin = (wins >= KIN_SHARE) & (separations < KIN_SEPARATION)
        is_kin[own] = True
        is_steady = wins[own] >= STEADY_SHARE or wins[is_kin].sum() >= STEADY_SHARE_WITH_KIN
        if name == NO_LANGUAGE or not is_steady:
            return None
        weights[is_kin] = 0
        rivals = np.flatnonzero((weights > 0) & (np.array(known_languages()) != NO_LANGUAGE))
        clear_winners = scores[scores[:, own] < -CLEAR_LEAD].argmax(1)
        counts = np.bincount(clear_winners, minlength=len(weights))[rivals]
        # One text does not make its language likely.
        shares = ((counts - 1) / len(texts)).clip(min=LEAST_RIVAL_SHARE)
        names = [known_languages()[rival] for rival in rivals]
        return cls(
            name,
            kin=[known_languages()[place] for place in np.flatnonzero(is_kin)],
            weights=dict(zip(names, weights[rivals].tolist(), strict=True)),
            shares=dict(zip(names, shares.tolist(), strict=True)),
        )

    def margins(self, scores: Scores) -> Floats:
        """Return how many nats less likely this language is than the likeliest."""
        places = [known_languages().index(name) for name in self.kin]
        return scores[:, places].max(1).astype(float)

    def nats_against(self, scores: Scores) -> Floats:
        """Return the log odds that each text is in one of the rivals."""
        if not self.weights:
            return np.full(len(scores), np.log(LEAST_RIVAL_SHARE))
        rivals = [known_languages().index(name) for name in self.weights]
        leads = scores[:, rivals] - self.margins(scores)[:, None]
        odds = leads * list(self.weights.values()) + np.log(list(self.shares.values()))
        return odds.max(1)


def text_lengths(texts: Sequence[str]) -> Floats:
    return np.array([len(text.strip()) for text in texts]).clip(1, READ_CHARACTERS)
