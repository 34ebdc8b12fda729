"""Letter case. A pretrained model pays dearly for text in capitals, which tells no more."""

from collections.abc import Sequence
from string import capwords
from typing import NamedTuple, Self

from textmi.scorer import Example

CAPITALS_SHARE, TITLE_SHARE = 0.8, 0.6
_SWAPS = {
    ord(one): other
    for letter in map(chr, range(0x2000))
    if letter.swapcase().swapcase() == letter and len(letter.swapcase()) == 1
    for one, other in ((letter, letter.swapcase()), (letter.swapcase(), letter))
}
"""Only letters that swap back, so that no two texts become one and no length changes."""


class Casing(NamedTuple):
    swapped: tuple[str, ...] = ()
    """The sides that are mostly in capitals. Their cases are exchanged."""
    titled: bool = False
    """Most words of a target open with a capital."""

    @classmethod
    def of(cls, examples: Sequence[Example]) -> Self:
        swapped = []
        for side in ("source", "target", "given"):
            text = "".join(getattr(example, side) or "" for example in examples)
            if sum(map(str.isupper, text)) > CAPITALS_SHARE * sum(map(str.isalpha, text)):
                swapped.append(side)
        plain = cls((*swapped,))
        firsts = [word[0] for e in examples for word in plain.shown(e).target.split()]
        capitals, letters = sum(map(str.isupper, firsts)), sum(map(str.isalpha, firsts))
        return cls(plain.swapped, capitals > TITLE_SHARE * letters)

    def shown(self, example: Example) -> Example:
        texts = {side: getattr(example, side) for side in self.swapped}
        return example._replace(**{side: t and t.translate(_SWAPS) for side, t in texts.items()})

    def copyable(self, text: str) -> str:
        """As it is, and then as a target would spell it."""
        recased = capwords(text, " ") if self.titled else text.lower()
        return f" {text}" + f" {recased}" * (recased != text)
