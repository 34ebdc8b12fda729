"""The features of format 1 that need no model: numbers, names, signs and languages."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import regex
from numpy.typing import NDArray

from textmi.filter.features import STRETCH_SHARE, Features, named
from textmi.filter.identifier import READ_CHARACTERS, library_identifier
from textmi.filter.untranslated import is_copy
from textmi.scorer import Pair

SUMMARIES = ("total", "mean", "worst_stretch")


def summarise_gains(gains: NDArray[np.floating]) -> tuple[float, float, float]:
    """Half a translation has a fair total, and still a stretch that nothing explains."""
    sums = np.concatenate([[0.0], np.cumsum(gains, dtype=float)])
    width = max(1, round(STRETCH_SHARE * len(gains)))
    return sums[-1], sums[-1] / len(gains), (sums[width:] - sums[:-width]).min() / width


STEM_CHARACTERS = 4
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = regex.compile(rf"(?V1)[{_UNSPACED}]\p{{M}}*|\d+|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]+|\S")


def words(text: str) -> list[str]:
    """A script that has no spaces is cut into its characters. A sign is a word of its own."""
    return _WORD.findall(unicodedata.normalize("NFKC", text)) or [text]


def stems(text: str) -> list[str]:
    return [word[:STEM_CHARACTERS] for word in words(text.casefold())]


NUMBER = regex.compile(r"\d+")
_THOUSANDS_MARK = regex.compile(r"(?<=\d)[\s.,'’٬](?=\d{3}(?!\d))")
_DECIMAL_MARK = regex.compile(r"(?<=\d)[.,٫](?=\d)")
_SIGN = regex.compile(r"(?V1)[[\p{P}\p{S}]--[\p{Pd}\p{Quotation_Mark},、،]]")
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}\W*$")


def numbers_in(text: str) -> Counter[str]:
    """The same for 1,500 and 1.500, for 07 and 7, and in the digits of any script."""
    runs = NUMBER.findall(_THOUSANDS_MARK.sub("", text))
    plain = ("".join(str(unicodedata.decimal(digit, 0)) for digit in run) for run in runs)
    return Counter(filter(None, (run.lstrip("0") for run in plain)))


def lone_numbers(source: str, target: str) -> tuple[int, int]:
    """How many of each text's numbers the other lacks. Languages count in other units, so 2.6
    billion may be 26 亿, and 5 million 50 lakh: where it helps, only significant digits count."""
    exact = numbers_in(source), numbers_in(target)
    significant = [
        Counter(run.rstrip("0") for run in numbers_in(_DECIMAL_MARK.sub("", text)).elements())
        for text in (source, target)
    ]
    return min((((ys - xs).total(), (xs - ys).total()) for ys, xs in (exact, significant)), key=sum)


def overlap_features(pairs: Sequence[Pair]) -> Features:
    numbers, names, signs, copies = [], [], [], []
    for source, target in pairs:
        ys, xs = numbers_in(source), numbers_in(target)
        lone = lone_numbers(source, target)
        # A number on one side only may be spelled out on the other.
        numbers.append((-min(lone), -sum(lone), -sum(lone) / max(1, (ys + xs).total())))
        names.append((-_lost_names(source, target), -_lost_names(target, source)))
        ys, xs = _signs_in(source), _signs_in(target)
        same_end = bool(_SENTENCE_END.search(source[-9:])) == bool(
            _SENTENCE_END.search(target[-9:])
        )
        signs.append((-((ys - xs) + (xs - ys)).total() / (2 + (ys + xs).total()), same_end))
        copies.append(is_copy(source, target))
    return {
        "copy": -np.array(copies, float),
        **named("numbers", ("conflicts", "lone", "lone_share"), numbers),
        **named("names", ("source", "target"), names),
        **named("signs", ("lone_share", "same_end"), signs),
    }


def _lost_names(text: str, other: str) -> float:
    """The share of its capitalised words, after the first, that the other text lacks."""
    folded = other.casefold()
    names = [word.casefold()[:STEM_CHARACTERS] for word in words(text)[1:] if word[0].isupper()]
    return sum(name not in folded for name in names) / (len(names) + 1)


def _signs_in(text: str) -> Counter[str]:
    return Counter(_SIGN.findall(unicodedata.normalize("NFKC", text).replace("。", ".")))


def language_features(pairs: Sequence[Pair], languages: Sequence[str | None]) -> Features:
    found: Features = {}
    for side, name in enumerate(("source_language", "target_language")):
        if language := languages[side]:
            margins = [_margins(pair[side][:READ_CHARACTERS], language) for pair in pairs]
            found |= named(name, ("margin", "per_character"), margins)
    return found


@lru_cache(maxsize=1 << 14)
def _margins(text: str, language: str) -> tuple[float, float]:
    """How many nats less likely that language is than the likeliest."""
    ranked = library_identifier().rank(text)
    margin = dict(ranked)[language] - ranked[0][1]
    return margin, margin / np.sqrt(len(text))
