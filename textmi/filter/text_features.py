"""Features of a pair that need no model: its lengths, numbers, names, signs and languages.

A feature is a number that is higher for a better pair.
"""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from textmi.scorer import Pair

Features = dict[str, NDArray[np.float64]]
"""By name, one value a pair."""
STRETCH_SHARE = 1 / 3
SUMMARIES = ("total", "mean", "worst_stretch")


def summarise_gains(gains: NDArray[np.floating]) -> tuple[float, float, float]:
    """Half a translation has a fair total, and still a stretch that nothing explains."""
    sums = np.concatenate([[0.0], np.cumsum(gains, dtype=float)])
    width = max(1, round(STRETCH_SHARE * len(gains)))
    return sums[-1], sums[-1] / len(gains), (sums[width:] - sums[:-width]).min() / width


def named(prefix: str, names: tuple[str, ...], rows: object) -> Features:
    """From one tuple of values a pair."""
    columns = np.array(rows, float).reshape(-1, len(names)).T
    return {f"{prefix}.{name}": column for name, column in zip(names, columns, strict=True)}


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
# Vowel signs and tone marks are letters of their scripts; a variation selector is not.
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}\p{N}]|\p{Default_Ignorable_Code_Point}")
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}\W*$")


def length_ratios(pairs: Sequence[Pair]) -> NDArray[np.float64]:
    """The natural logarithm of the target's characters over the source's."""
    return np.log([len(target) / len(source) for source, target in pairs])


def length_features(pairs: Sequence[Pair], usual_ratio: float) -> Features:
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


def lone_numbers(source: str, target: str) -> tuple[int, int]:
    """How many of each text's numbers the other lacks. Languages count in other units, so 2.6
    billion may be 26 亿, and 5 million 50 lakh: where it helps, only significant digits count."""
    exact = numbers_in(source), numbers_in(target)
    significant = [
        Counter(run.rstrip("0") for run in numbers_in(_DECIMAL_MARK.sub("", text)).elements())
        for text in (source, target)
    ]
    return min((((ys - xs).total(), (xs - ys).total()) for ys, xs in (exact, significant)), key=sum)


def is_copy(source: str, target: str) -> bool:
    """Whatever the case, spacing and punctuation."""
    one, other = (_NOT_LETTERS.sub("", text.casefold()) or text for text in (source, target))
    return one == other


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


NO_LANGUAGE = "zxx"
READ_CHARACTERS = 500
STEADY_SHARE = 0.6


@cache
def _identifier() -> Any:
    """Our own, since a caller may have narrowed the library's shared one to a few languages."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


def majority_language(texts: Sequence[str]) -> str:
    return _commonest(texts)[0]


def steady_language(texts: Sequence[str]) -> str | None:
    """None where the identifier wavers, as over a language that it lacks."""
    language, count = _commonest(texts)
    return language if count >= STEADY_SHARE * len(texts) else None


def _commonest(texts: Sequence[str]) -> tuple[str, int]:
    found = Counter(_identifier().classify(text[:READ_CHARACTERS])[0] for text in texts)
    return found.most_common(1)[0]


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
    ranked = _identifier().rank(text)
    margin = dict(ranked)[language] - ranked[0][1]
    return margin, margin / np.sqrt(len(text))
