"""Whether a saved filter suits a corpus. In other languages it would remove nearly every row."""

from collections.abc import Sequence

from textmi.data.corpus import Corpus
from textmi.errors import TextmiError, option
from textmi.filter.classifier import Classifier, Judge
from textmi.filter.identifier import known_languages, language_scores
from textmi.filter.languages import LANGUAGE_PAIRS, STEADY_CHARACTERS, STEADY_SHARE, winning_shares
from textmi.filter.learning import draw_sample
from textmi.filter.words import Sides, cut_sides

MIN_TEXTS = 20
"""A few rows may all be noise, and are judged as rows."""
MAX_OWN_SHARE = 0.1
SWAPPED_FAMILIARITY = 2.0
"""Each side's words are so many times as familiar when they are taken for the other side's."""


def check_suits(classifier: Judge, corpus: Corpus, filter_name: str) -> None:
    sample = draw_sample(corpus, LANGUAGE_PAIRS)
    if not classifier.languages or len(sample) < MIN_TEXTS:
        return
    sides, learned = cut_sides(sample), classifier.languages
    others = [
        _other_language(words.prose, language) if language else None
        for words, language in zip(sides, classifier.steady_languages, strict=True)
    ]
    what = f"{filter_name} is a filter for translations from {learned[0]} to {learned[1]}"
    if tuple(others) == learned[::-1] or _knows_better_swapped(classifier, sides):
        raise TextmiError(
            f"{what}, and the sides of {corpus.name} are swapped. Give its two files in the other "
            f"order, or name {option('source_column')} and {option('target_column')}."
        )
    if any(others):
        source, target = (other or own for other, own in zip(others, learned, strict=True))
        raise TextmiError(
            f"{what}, and {corpus.name} is in other languages: from {source} to {target}. Drop "
            f"{option('model')}, so that a filter is learned from this corpus."
        )


def _other_language(texts: Sequence[str], language: str) -> str | None:
    """Return the language that the texts are in, if it is plainly not that one."""
    long_enough = [text for text in texts if len(text) >= STEADY_CHARACTERS]
    shares = winning_shares(
        language_scores(long_enough if len(long_enough) >= MIN_TEXTS else texts)
    )
    if shares[known_languages().index(language)] < MAX_OWN_SHARE and shares.max() >= STEADY_SHARE:
        return known_languages()[shares.argmax()]
    return None


def _knows_better_swapped(classifier: Judge, sides: Sides) -> bool:
    """This serves where the identifier lacks the languages."""
    if not isinstance(classifier, Classifier):
        return False
    directions = classifier.signals.words.directions[0]
    for words, own, other in zip(sides, directions, directions[::-1], strict=True):
        stems = words.stems[words.is_alphabetic]
        as_own, as_other = (each.uses(stems).clip(max=3).sum() for each in (own, other))
        if as_other <= SWAPPED_FAMILIARITY * as_own:
            return False
    return True
