"""Codes planted in three otherwise unrelated sentences, so that I(X;Y|Z) is known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from textmi.families.synthetic.generator import Lexicon
from textmi.families.synthetic.planted import BITS_PER_WORD, opening_with
from textmi.seam import Example

MODULUS = 4
_CONSONANTS = ("qxz", "jkv", "bdg")


@dataclass(frozen=True)
class _Triples:
    carriers: Sequence[Sequence[str]]
    """For the sources, the targets and the given texts."""

    def _planted(self, codes: Sequence[np.ndarray], rng: np.random.Generator) -> list[Example]:
        sides = (
            opening_with(map(Lexicon(2**BITS_PER_WORD, letters).text, code), carriers, rng)
            for letters, code, carriers in zip(_CONSONANTS, codes, self.carriers, strict=True)
        )
        return [Example(*texts) for texts in zip(*sides, strict=True)]


@dataclass(frozen=True)
class PartlyGiven(_Triples):
    """The source and the target share a code, and Z has its first words."""

    given_words: int
    code_words: int = 4

    @property
    def mi_bits(self) -> float:
        return float(BITS_PER_WORD * (self.code_words - self.given_words))

    def sample(self, pairs: int, rng: np.random.Generator) -> list[Example]:
        code = rng.integers(2**BITS_PER_WORD, size=(pairs, self.code_words))
        return self._planted([code, code, code[:, : self.given_words]], rng)


@dataclass(frozen=True)
class SumOfBoth(_Triples):
    """The target opens with the sum of two digits, so neither text alone says anything of it."""

    @property
    def mi_bits(self) -> float:
        return float(np.log2(MODULUS))

    def sample(self, pairs: int, rng: np.random.Generator) -> list[Example]:
        one, other = rng.integers(MODULUS, size=(2, pairs, 1))
        return self._planted([one, (one + other) % MODULUS, other], rng)
