"""What is known of a corpus of translations, and what that says of a pair's form."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from textmi.filter import damage, markup
from textmi.filter.amounts import compare_amounts
from textmi.filter.features import Features, length_features, length_ratios, overlap_features
from textmi.filter.identifier import language_scores
from textmi.filter.languages import SideLanguage, text_lengths, translated_languages
from textmi.filter.locales import conventions_of
from textmi.filter.untranslated import SharedWords, is_copy
from textmi.filter.words import Sides, cut_sides
from textmi.scorer import Pair

Failures = dict[str, NDArray[np.bool_]]
"""For each reason, the pairs that fail its check. The first that a pair fails names its fault."""
DESCRIBED_PAIRS = 8000
COPY_BITS = 7.0
"""A copy goes if its words are so surprising on both sides. A name's or a unit's are not."""
UNTRANSLATED_BITS, BITS_A_WORD = 12.0, 1.25
RIVAL_NATS = -1.0
"""The log odds of another language at which a text goes. They err towards its own."""


class Form(NamedTuple):
    features: Features
    failures: Failures


@dataclass(frozen=True)
class Translation:
    languages: tuple[str, str]
    sides: Sequence[SideLanguage | None]
    usual_ratio: float
    is_escaped: bool
    shared_words: SharedWords

    @classmethod
    def fit(cls, sample: Sequence[Pair]) -> Self | None:
        """Return None for a corpus of another kind. `sample` is in random order."""
        if not (languages := translated_languages(sample)):
            return None
        sample = sample[:DESCRIBED_PAIRS]
        sides = cut_sides(sample)
        return cls(
            languages=languages,
            sides=[SideLanguage.fit(n, w.prose) for n, w in zip(languages, sides, strict=True)],
            usual_ratio=float(np.median(length_ratios(sample))),
            is_escaped=damage.is_escaped(sample),
            shared_words=SharedWords.fit(sides),
        )

    def form_of(self, pairs: Sequence[Pair], sides: Sides) -> Form:
        prose = list(zip(sides[0].prose, sides[1].prose, strict=True))
        copies = np.array([is_copy(*pair) for pair in pairs])
        shared_bits = self.shared_words.untranslated_bits(sides)
        is_name = copies & (shared_bits < COPY_BITS)
        target_words = sides[1].by_row(sides[1].is_alphabetic)
        is_untranslated = shared_bits >= np.maximum(UNTRANSLATED_BITS, BITS_A_WORD * target_words)
        languages, amounts = self._languages(sides, is_name), self._amounts(prose)
        features = overlap_features(sides) | self.shared_words.features(sides)
        features |= length_features(pairs, self.usual_ratio)
        failures = {
            "copy": copies & ~is_name,
            "broken_encoding": np.array([any(map(damage.has_broken_encoding, p)) for p in pairs]),
            **self._markup_failures(pairs),
            "stutter": damage.stutters(sides),
            "untranslated": is_untranslated,
            **languages.failures,
            **amounts.failures,
        }
        return Form(features | languages.features | amounts.features, failures)

    def _markup_failures(self, pairs: Sequence[Pair]) -> Failures:
        percent_leads = any(conventions_of(name).percent_leads for name in self.languages)
        reasons = "leftover_entities", "placeholders_differ", "tags_differ", "urls_differ"
        fails = np.zeros((len(pairs), len(reasons)), bool)
        for row, (source, target) in enumerate(pairs):
            if markup.may_have_markup(source) or markup.may_have_markup(target):
                fails[row] = (
                    damage.has_leftover_entities(source, target, self.is_escaped),
                    markup.placeholders_differ(source, target, percent_leads),
                    markup.tags_differ(source, target),
                    markup.urls_differ(source, target),
                )
        return dict(zip(reasons, fails.T, strict=True))

    def _languages(self, sides: Sides, is_name: NDArray[np.bool_]) -> Form:
        features, failures = {}, {}
        reasons = "source_language", "target_language"
        for reason, language, words in zip(reasons, self.sides, sides, strict=True):
            if language:
                scores = language_scores(words.prose)
                scores[is_name] = 0  # a name is in no language
                features[f"{reason}.margin"] = margins = language.margins(scores)
                features[f"{reason}.per_character"] = margins / np.sqrt(text_lengths(words.prose))
                failures[reason] = language.nats_against(scores) > RIVAL_NATS
        return Form(features, failures)

    def _amounts(self, pairs: Sequence[Pair]) -> Form:
        agreements = [compare_amounts(source, target, self.languages) for source, target in pairs]
        conflicts = np.array([each.conflicts for each in agreements], float)
        lone = np.array([each.lone_in_source + each.lone_in_target for each in agreements], float)
        features = {
            "numbers.conflicts": -conflicts,
            "numbers.lone": -lone,
            "numbers.lone_share": -lone / [max(1, each.amounts) for each in agreements],
        }
        failures = {
            "numbers_differ": conflicts > 0,
            "currencies_differ": np.array([each.currencies_differ for each in agreements]),
        }
        return Form(features, failures)
