"""How a language writes amounts, as Babel knows it from the Unicode CLDR."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import product
from typing import Literal

import regex
from babel import Locale, UnknownLocaleError
from babel.numbers import get_currency_name, get_currency_symbol, get_group_symbol
from babel.units import format_unit

CURRENCIES = (
    "AUD BRL CAD CHF CNY CZK DKK EUR GBP HKD HUF IDR ILS INR JPY KRW MXN NOK NZD PLN RUB SEK SGD "
    "THB TRY TWD UAH USD VND ZAR"
)
INFLECTED_FROM_LETTERS = 5
"""A name so long is also known with another ending."""
_OTHER_SPELLINGS = {"en": ("en_IN", "en_GB"), "zh": ("zh_Hant",), "sr": ("sr_Latn",)}
_LENGTHS: tuple[Literal["long", "short"], ...] = ("long", "short")
_PLURAL_FORMS = ("one", "few", "many", "other")
_SHORT_SCALES = {
    "k": 3,
    **dict.fromkeys(("m", "mn", "mln", "mio", "mil"), 6),
    **dict.fromkeys(("b", "bn", "mld", "mrd", "mlrd"), 9),
    "tn": 12,
}
"""These are used in many languages."""
_LETTER_SCALES = {"十": 1, "百": 2, "千": 3, "백": 2, "천": 3}
_METRIC_FACTORS = {
    "length-mile": (1.609,),
    "length-foot": (0.3048, 30.48),
    "length-inch": (2.54, 25.4),
    "length-yard": (0.9144,),
    "speed-mile-per-hour": (1.609,),
    "mass-pound": (0.4536, 453.6),
    "mass-ounce": (28.35,),
    "volume-gallon": (3.785, 4.546),
    "area-acre": (0.4047, 4047),
    "area-square-foot": (0.0929,),
    "area-square-mile": (2.59,),
}
"""To each metric unit that a translator may convert it to."""
_WORD = regex.compile(r"[\p{L}\p{M}]+")


@lru_cache(1 << 16)
def folded(word: str) -> str:
    """Drop the case, and the accents that move when a word is inflected."""
    letters = unicodedata.normalize("NFD", word.casefold())
    return unicodedata.normalize("NFC", regex.sub(r"[\u0300-\u036f]", "", letters))


@dataclass(frozen=True)
class Conventions:
    """Every name is folded. A scale is a power of ten."""

    is_known: bool = False
    group_mark: str = ""
    percent_leads: bool = False
    scales: Mapping[str, int] = field(default_factory=dict)
    short_scales: Mapping[str, int] = field(default_factory=dict)
    """These may mean something else, as m does."""
    currencies: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For a sign, a code or a word of a name, the currencies that it can mean."""
    units: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """For the first word of a unit that is not metric, its factors."""
    months: Mapping[str, int] = field(default_factory=dict)


@cache
def conventions_of(language: str) -> Conventions:
    try:
        locales = [Locale.parse(name) for name in (language, *_OTHER_SPELLINGS.get(language, ()))]
    except (UnknownLocaleError, ValueError):
        return Conventions(short_scales=_SHORT_SCALES, currencies=conventions_of("en").currencies)
    scales = dict(scale for locale in locales for scale in _scales(locale, "long"))
    short_scales = dict(scale for locale in locales for scale in _scales(locale, "short"))
    months = locales[0].months["format"]["wide"]
    return Conventions(
        is_known=bool(scales),
        group_mark=get_group_symbol(locales[0]),
        percent_leads=locales[0].percent_formats[None].pattern.startswith("%"),
        scales=_LETTER_SCALES | scales,
        short_scales=_SHORT_SCALES | short_scales,
        currencies=_currencies([*locales, Locale("en")]),
        units=_units(locales[0]),
        months={folded(name): number for number, name in months.items()},
    )


def _scales(locale: Locale, width: str) -> Iterator[tuple[str, int]]:
    """Read patterns such as "0 Millionen". A name of two words is met word by word."""
    for form in _PLURAL_FORMS:
        for size, pattern in locale.compact_decimal_formats[width].get(form, {}).items():
            words, zeros = _WORD.findall(pattern.pattern), pattern.pattern.count("0")
            if len(words) == 1 and zeros == 1:
                yield folded(words[0]), len(size) - 1


def _units(locale: Locale) -> dict[str, tuple[float, ...]]:
    factors: defaultdict[str, set[float]] = defaultdict(set)
    for (unit, by), count, length in product(_METRIC_FACTORS.items(), (1, 2, 5), _LENGTHS):
        for word in _WORD.findall(format_unit(count, unit, length, locale=locale))[:1]:
            factors[folded(word)].update(by)
    factors["lbs"] = factors["lb"]
    factors.pop("in", None)  # it is nearly always the preposition
    return {word: tuple(by) for word, by in factors.items()}


def _currencies(locales: list[Locale]) -> dict[str, frozenset[str]]:
    meanings: defaultdict[str, set[str]] = defaultdict(set)
    for code in CURRENCIES.split():
        meanings[code.lower()].add(code)
        for locale in locales:
            for count in (None, 1, 2, 5):
                for word in _WORD.findall(get_currency_name(code, count, locale)):
                    meanings[folded(word)].add(code)
            for sign in regex.findall(r"\p{Sc}", get_currency_symbol(code, locale)):
                meanings[sign].add(code)
    # A sign stands for every currency of its name: $ for any dollar or peso.
    meanings["$"] |= meanings["dollar"] | meanings["peso"]
    meanings["¥"] |= {"CNY", "JPY"}
    meanings["元"] |= meanings["¥"] | meanings["$"]
    for sign, code in {"₽": "RUB", "₴": "UAH", "₺": "TRY", "zł": "PLN"}.items():
        meanings[sign].add(code)
    return {name: frozenset(codes) for name, codes in meanings.items()}


def name_among(word: str, names: Mapping[str, object]) -> str | None:
    """Return the name that a folded word is a form of."""
    if word in names:
        return word
    if len(word) > 4 and word[:-1] in names:
        return word[:-1]
    opening = word[: INFLECTED_FROM_LETTERS - 1]
    forms = [
        name
        for name in names
        if name.startswith(opening)
        and len(name) >= max(INFLECTED_FROM_LETTERS, len(word) - 3)
        and word.startswith(name[:-1])
    ]
    return max(forms, key=len, default=None)
