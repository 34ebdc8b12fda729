"""The amounts of two texts, and whether they agree in size, sign and currency."""

import math
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import regex

from textmi.filter.locales import conventions_of, folded, name_among

MAX_AMOUNTS, MAX_DIGITS = 100, 30
"""Of one text, and of one number. The rest are not compared."""
CONVERSION_TOLERANCE = 0.1
_PLAIN_MARKS = str.maketrans("٫٬．＄￥￡", ".,.$¥£")
_DIGIT = regex.compile(r"\d")
_NUMBER = regex.compile(r"\d{1,3}(?:[\s'’]\d{3}(?!\d))+(?:[.,]\d+)?|\d+(?:[.,]\d+)*")
_GROUPED = regex.compile(r"[1-9]\d{0,2}([\s'’.,])(?:\d{2,3}\1)*\d{3}(?:(?!\1)[.,](\d+))?")
_SPACED_MARK = regex.compile(r"(?<=\d) ?([.,]) (?=\d{3}(?!\d))")
_FOLLOWING = regex.compile(r"[\s.多余-]{0,2}(\p{Han}|\p{Hangul}|[\p{L}\p{M}]+|\p{Sc})")
_UNSPACED_NAME = regex.compile(r"\s?[多余]?\s?([\p{Han}\p{Katakana}\p{Hangul}ー]{1,4})")
_CURRENCY_BEFORE = regex.compile(r"(\p{Sc}|\b[A-Z]{3})\s?$")
_MINUS = regex.compile(r"(?:^|[^\d\s]\s+|[(:=\p{Han}])[-−–]\p{Sc}?$")
_MAY_BE_MINUS = regex.compile(
    r"(?i)[-−–]\s?\p{Sc}?\d|\b(?:mii?nus|м[иі]нус|men?os|meno|moins|min|μείον|eksi|negativ\w*|"
    r"below|unter|bajo|zero|null|cero)\b|零下|[负負]|マイナス|영하"
)
_CLOCK = regex.compile(r"(?i)\d\s?[ap]\.?\s?m\b|o'clock|[下上]午|晚上|午後")
_WORD = regex.compile(r"[\p{L}\p{M}]{3,}")
_UNIT = regex.compile(r"(?:\s?(?:\p{L}{1,3}|[-–×])\s?[\d.,]+)?[\s-]?(\p{L}+)")
"""It may follow the other end of a range."""
_FAHRENHEIT = regex.compile(
    r"(?i)(?:\s?(?:to|and|[-–])\s?\d+)?[\s-]?(?:[°º]?\s?F(?:ahrenheit)?|degrees?(?!\s?C))\b"
)


@dataclass(frozen=True)
class Amount:
    written: str
    values: tuple[float, ...]
    """Each size that it can mean."""
    is_scaled: bool = False
    is_negative: bool = False
    currencies: frozenset[str] = frozenset()
    metric_values: tuple[float, ...] = ()

    @property
    def significant_digits(self) -> str:
        return "".join(filter(str.isdigit, self.written)).strip("0")


class Agreement(NamedTuple):
    amounts: int = 0
    """Of both texts."""
    lone_in_source: int = 0
    lone_in_target: int = 0
    signs_differ: bool = False
    currencies_differ: bool = False

    @property
    def conflicts(self) -> int:
        """A number that only one side has may be spelled out on the other."""
        return min(self.lone_in_source, self.lone_in_target) + self.signs_differ


def has_digits(text: str) -> bool:
    return _DIGIT.search(text) is not None


def compare_amounts(source: str, target: str, languages: Sequence[str]) -> Agreement:
    if not (has_digits(source) or has_digits(target)):
        return Agreement()
    texts = _in_plain_digits(source), _in_plain_digits(target)
    agreement = _compare(texts, languages)
    if agreement.conflicts and any(map(_SPACED_MARK.search, texts)):  # as a tokeniser leaves them
        joined = [_SPACED_MARK.sub(r"\1", text) for text in texts]
        return min(agreement, _compare(joined, languages), key=lambda each: each.conflicts)
    return agreement


def _compare(texts: Sequence[str], languages: Sequence[str]) -> Agreement:
    in_source, in_target = map(amounts_in, texts, languages)
    count = len(in_source) + len(in_target)
    signs_differ = currencies_differ = False
    for one, other in _take_matches(in_source, in_target, _are_equal):
        if one.is_negative != other.is_negative:
            signs_differ |= not _MAY_BE_MINUS.search(texts[one.is_negative])
        if one.currencies and other.currencies:
            currencies_differ |= one.currencies.isdisjoint(other.currencies)
    if in_source and in_target:
        _take_looser_matches(in_source, in_target, texts, languages)
    return Agreement(
        amounts=count,
        lone_in_source=len(_without_months(in_source, texts[1], languages[1])),
        lone_in_target=len(_without_months(in_target, texts[0], languages[0])),
        signs_differ=signs_differ,
        currencies_differ=currencies_differ,
    )


def _take_looser_matches(
    in_source: list[Amount], in_target: list[Amount], texts: Sequence[str], languages: Sequence[str]
) -> None:
    """Remove what is the same in another unit, on another clock, or as a part of a date."""
    has_clock = any(map(_CLOCK.search, texts))
    # In "3 to 5 million" the scale of the first number is unwritten.
    may_lack_scale = [
        not conventions_of(language).is_known
        or any(amount.is_scaled for amount in amounts_in(text, language))
        for text, language in zip(texts, languages, strict=True)
    ]

    def are_alike(one: Amount, other: Amount) -> bool:
        if one.is_scaled != other.is_scaled and may_lack_scale[one.is_scaled]:
            return one.significant_digits == other.significant_digits
        low, high = sorted((one.values[0], other.values[0]))
        return (
            _is_converted(one, other)
            or _is_converted(other, one)
            or (has_clock and high - low == 12 and high <= 24)
            or (1900 <= high < 2100 and high % 100 == low)  # a year without its century
        )

    _take_matches(in_source, in_target, are_alike)
    # 14.30 beside 14:30 is no decimal, as long as both of its parts are there.
    for amounts, others, other_side in ((in_source, in_target, 1), (in_target, in_source, 0)):
        for decimal in [amount for amount in amounts if not amount.written.isdigit()]:
            parts = _without_months(
                _runs(decimal.written), texts[other_side], languages[other_side]
            )
            left = list(others)
            _take_matches(parts, left, _are_equal)
            _take_matches(parts, left, are_alike)
            if not parts:
                amounts.remove(decimal)
                others[:] = left


def _take_matches(
    in_source: list[Amount], in_target: list[Amount], matches: Callable[[Amount, Amount], bool]
) -> list[tuple[Amount, Amount]]:
    """Remove from both lists the amounts that match, and return those."""
    matched = []
    for one in list(in_source):
        if candidates := [other for other in in_target if matches(one, other)]:
            other = max(
                candidates,
                key=lambda each: (
                    (each.is_negative == one.is_negative) + bool(each.currencies & one.currencies)
                ),
            )
            in_source.remove(one)
            in_target.remove(other)
            matched.append((one, other))
    return matched


def _are_equal(one: Amount, other: Amount) -> bool:
    return any(math.isclose(a, b, rel_tol=1e-14) for a in one.values for b in other.values)


def _is_converted(one: Amount, other: Amount) -> bool:
    return any(
        math.isclose(metric, value, rel_tol=CONVERSION_TOLERANCE, abs_tol=0.5)
        for metric in one.metric_values
        for value in other.values
    )


def _runs(written: str) -> list[Amount]:
    return [Amount(run, (float(run),)) for run in regex.findall(r"\d+", written) if run != "00"]


def _without_months(amounts: list[Amount], other_text: str, language: str) -> list[Amount]:
    """Leave out the numbers of the months that the other text names, as 7月 is July."""
    if not any(amount.values[0] <= 12 for amount in amounts):
        return amounts
    named = {_month(word, language) for word in _WORD.findall(other_text) if word != "may"}
    return [amount for amount in amounts if amount.values[0] not in named]


@lru_cache(1 << 16)
def _month(word: str, language: str) -> int | None:
    months, word = conventions_of(language).months, folded(word)
    name = name_among(word, months) or next((m for m in months if m[:3] == word), None)
    return months[name] if name else None


def _in_plain_digits(text: str) -> str:
    if text.isascii():
        return text
    text = _DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0], 0)), text)
    return text.translate(_PLAIN_MARKS)


def amounts_in(text: str, language: str) -> list[Amount]:
    amounts: list[Amount] = []
    last_end = -1
    for number in _NUMBER.finditer(text):
        written = number[0][:MAX_DIGITS]
        values = _values(written, conventions_of(language).group_mark)
        if not values:  # a date or a version
            amounts += _runs(written)
        elif written != "00":  # the minutes of a full hour are often left out
            amount, end = _read_around(Amount(written, values), text, number.span(), language)
            if number.start() == last_end and amounts[-1].is_scaled:  # 1万5000
                larger = amounts.pop()
                total = larger.values[0] + amount.values[0]
                amount = replace(larger, values=(total,), currencies=amount.currencies)
            amounts.append(amount)
            last_end = end
    return amounts[:MAX_AMOUNTS]


def _values(written: str, group_mark: str) -> tuple[float, ...]:
    """1,500 is a whole number in English. In German it may be, if it was left as it came."""
    if written.isdigit():
        return (float(written),)
    values = []
    if grouped := _GROUPED.fullmatch(written):
        whole = written[: grouped.start(2) - 1] if grouped[2] else written
        values.append(float(f"{whole.replace(grouped[1], '')}.{grouped[2] or 0}"))
    is_plainly_whole = grouped and grouped[1] == group_mark
    if regex.fullmatch(r"\d+[.,]\d+", written) and not is_plainly_whole:
        values.append(float(written.replace(",", ".")))
    return tuple(values)


def _read_around(
    amount: Amount, text: str, span: tuple[int, int], language: str
) -> tuple[Amount, int]:
    """Give a number its sign, scale, currency and unit. Also return where its scale ends."""
    conventions, (start, end) = conventions_of(language), span
    before, values, is_scaled = text[max(0, start - 6) : start], amount.values, False
    words = list(_words_after(text, end))
    while words and (power := _scale(words[0][0], language)):
        values, is_scaled = tuple(value * 10**power for value in values), True
        end = words.pop(0)[1]
    if words and not is_scaled and (power := conventions.short_scales.get(words[0][0])):
        values += tuple(value * 10**power for value in values)
    names = [word for word, _ in words[:3]]
    if unspaced := _UNSPACED_NAME.match(text, end):
        names = [unspaced[1][:length] for length in (4, 3, 2, 1)]
    if sign := _CURRENCY_BEFORE.search(before):
        names.insert(0, sign[1].lower())
    currencies = (_currencies(name, language) for name in names)
    return Amount(
        written=amount.written,
        values=values,
        is_scaled=is_scaled,
        is_negative=_MINUS.search(before) is not None,
        currencies=next(filter(None, currencies), frozenset()),
        metric_values=_metric_values(values[0], text, end, language),
    ), end


def _metric_values(value: float, text: str, end: int, language: str) -> tuple[float, ...]:
    if _FAHRENHEIT.match(text, end):
        return abs(value - 32) / 1.8, value / 1.8  # a temperature, or a difference of two
    unit = _UNIT.match(text, end)
    return tuple(value * by for by in _metric_factors(unit[1], language)) if unit else ()


def _words_after(text: str, place: int) -> Iterator[tuple[str, int]]:
    """Yield the next few words, each folded and with where it ends."""
    for _ in range(3):
        if not (word := _FOLLOWING.match(text, place)):
            return
        place = word.end()
        yield folded(word[1]), place


@lru_cache(1 << 16)
def _scale(word: str, language: str) -> int | None:
    scales = conventions_of(language).scales
    return scales.get(name_among(word, scales) or "")


@lru_cache(1 << 16)
def _currencies(word: str, language: str) -> frozenset[str] | None:
    currencies = conventions_of(language).currencies
    return currencies.get(name_among(word, currencies) or "")


@lru_cache(1 << 16)
def _metric_factors(word: str, language: str) -> tuple[float, ...]:
    units = conventions_of(language).units
    return units.get(name_among(folded(word), units) or "", ())
