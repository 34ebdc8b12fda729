"""Letter case. A pretrained model pays dearly for text in capitals, which tells no more."""

from collections.abc import Sequence
from string import capwords
from typing import NamedTuple, Self

from textmi.data.corpus import Corpus
from textmi.errors import TextmiError
from textmi.models.pretrained.base import Base
from textmi.models.pretrained.framing import CausalFraming, Framed
from textmi.models.pretrained.template import LABELLED
from textmi.scorer import Example

CASING_PAIRS, CASING_CHARACTERS = 1000, 1000
"""Only so much of each text is looked at, so that no one row decides."""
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
            text = "".join(
                (getattr(example, side) or "")[:CASING_CHARACTERS] for example in examples
            )
            if sum(map(str.isupper, text)) > CAPITALS_SHARE * sum(map(str.isalpha, text)):
                swapped.append(side)
        plain = cls((*swapped,))
        firsts = [
            word[0] for e in examples for word in plain.shown(e).target[:CASING_CHARACTERS].split()
        ]
        capitals, letters = sum(map(str.isupper, firsts)), sum(map(str.isalpha, firsts))
        return cls(plain.swapped, capitals > TITLE_SHARE * letters)

    def shown(self, example: Example) -> Example:
        texts = {side: getattr(example, side) for side in self.swapped}
        return example._replace(**{side: t and t.translate(_SWAPS) for side, t in texts.items()})

    def copyable(self, text: str) -> str:
        """As it is, and then as a target would spell it."""
        recased = capwords(text, " ") if self.titled else text.lower()
        return f" {text}" + f" {recased}" * (recased != text)


class CasedFraming(CausalFraming):
    def __init__(self, base: Base, casing: Casing, template: str = LABELLED.rstrip()) -> None:
        if base.kind != "causal" or not base.tokeniser.eos_token:
            raise TextmiError(
                f"hf:{base.name} is no causal language model with an end token, so cannot be a "
                f"base. Choose another, or fine-tune it alone as the config hf:{base.name}."
            )
        super().__init__(base, template)
        self.casing = casing

    @classmethod
    def of(cls, base: Base, train: Corpus) -> Self:
        return cls(base, Casing.of([*train.sample(CASING_PAIRS).examples()]))

    def frame(self, example: Example) -> Framed:
        return super().frame(self.casing.shown(example))

    def target_ids(self, example: Example) -> list[int]:
        return self.target(self.casing.shown(example))[0]
