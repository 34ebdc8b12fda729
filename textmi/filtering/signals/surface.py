"""What a translation keeps: its length, its numbers, its names and its signs."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import regex
from numpy.typing import NDArray

from textmi.filtering.signals.gains import Signals, named
from textmi.filtering.signals.words import STEM_CHARACTERS, words
from textmi.scorer import Pair

NUMBER = regex.compile(r"\d+")
_THOUSANDS_MARK = regex.compile(r"(?<=\d)[\s.,'’٬](?=\d{3}(?!\d))")
_SIGN = regex.compile(r"(?V1)[[\p{P}\p{S}]--[\p{Pd}\p{Quotation_Mark},、،]]")
# Vowel signs and tone marks are letters of their scripts; a variation selector is not.
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}\p{N}]|\p{Default_Ignorable_Code_Point}")
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}\W*$")


def length_ratios(pairs: Sequence[Pair]) -> NDArray[np.float64]:
    """The natural logarithm of the target's characters over the source's."""
    return np.log([len(target) / len(source) for source, target in pairs])


def length_signals(pairs: Sequence[Pair], usual_ratio: float) -> Signals:
    excess = length_ratios(pairs) - usual_ratio
    # A long text's ratio varies less (Gale and Church 1993).
    scaled = excess * np.sqrt([len(source) + len(target) for source, target in pairs])
    return {
        "length.gap": -abs(excess),
        "length.scaled_gap": -abs(scaled),
        "target_length.ratio": excess,
        "target_length.scaled": scaled,
        "source_length.ratio": -excess,
        "source_length.scaled": -scaled,
    }


def numbers_in(text: str) -> Counter[str]:
    """The same for 1,500 and 1.500, for 07 and 7, and in the digits of any script."""
    runs = NUMBER.findall(_THOUSANDS_MARK.sub("", text))
    plain = ("".join(str(unicodedata.decimal(digit, 0)) for digit in run) for run in runs)
    return Counter(filter(None, (run.lstrip("0") for run in plain)))


def is_copy(source: str, target: str) -> bool:
    """Whatever the case, spacing and punctuation."""
    one, other = (_NOT_LETTERS.sub("", text.casefold()) or text for text in (source, target))
    return one == other


def kept_signals(pairs: Sequence[Pair]) -> Signals:
    numbers, names, signs, copies, numbered = [], [], [], [], []
    for source, target in pairs:
        ys, xs = numbers_in(source), numbers_in(target)
        numbered.append(bool(ys and xs))
        lone = (ys - xs).total(), (xs - ys).total()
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
        "has_numbers": np.array(numbered, float),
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
