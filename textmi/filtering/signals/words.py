"""Cutting text of any script into units that a small corpus repeats."""

import unicodedata

import regex

STEM_CHARACTERS = 4
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = regex.compile(rf"(?V1)[{_UNSPACED}]\p{{M}}*|\d+|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]+|\S")


def words(text: str) -> list[str]:
    """A script that has no spaces is cut into its characters. A sign is a word of its own."""
    return _WORD.findall(unicodedata.normalize("NFKC", text)) or [text]


def stems(text: str) -> list[str]:
    return [word[:STEM_CHARACTERS] for word in words(text.casefold())]
