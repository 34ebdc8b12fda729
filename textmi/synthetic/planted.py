"""A known number of bits, planted in sentences that are otherwise unrelated."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np

from textmi.scorer import Example, Pair
from textmi.synthetic.generator import Generator, Lexicon

BITS_PER_WORD = 4


def opening_with(
    openings: Iterable[str], carriers: Sequence[str], rng: np.random.Generator
) -> list[str]:
    """Each before a random carrier of its own."""
    listed = list(openings)
    picks = rng.choice(len(carriers), len(listed), False)
    return [
        f"{opening} {carriers[pick]}".strip() for opening, pick in zip(listed, picks, strict=True)
    ]


class PlantedBits(Generator):
    """Both sides open with the same random code, each in its own words.

    The carriers' own probabilities are unknown and cancel, so they are given as 1: the PMI is
    exact, the two cross-entropies are not. No carrier is used twice in one sample.
    """

    def __init__(self, sources: Sequence[str], targets: Sequence[str], code_words: int = 5) -> None:
        self._carriers, self._code_words = (sources, targets), code_words
        self._lexicons = (Lexicon(2**BITS_PER_WORD, "qxz"), Lexicon(2**BITS_PER_WORD, "jkv"))

    @property
    def mi_bits(self) -> float:
        return float(BITS_PER_WORD * self._code_words)

    def sample(self, pairs: int, rng: np.random.Generator) -> list[Pair]:
        codes = rng.integers(2**BITS_PER_WORD, size=(pairs, self._code_words))
        sources, targets = (
            opening_with(map(lexicon.text, codes), carriers, rng)
            for lexicon, carriers in zip(self._lexicons, self._carriers, strict=True)
        )
        return list(zip(sources, targets, strict=True))

    def probabilities(
        self, source: list[str], target: list[str]
    ) -> tuple[list[float], list[float]]:
        count = self._code_words
        ys, xs = self._lexicons[0].ids(source[:count]), self._lexicons[1].ids(target[:count])
        rest = [1.0] * (len(target) - count + 1)
        agree = [float(y == x) for y, x in zip(ys, xs, strict=True)]
        return [2.0**-BITS_PER_WORD] * count + rest, agree + rest


@dataclass(frozen=True)
class SharedName:
    """Both sides open with a name of random letters. No two are alike, so it must be copied."""

    sources: Sequence[str]
    targets: Sequence[str]
    letters: int = 6

    @property
    def mi_bits(self) -> float:
        return self.letters * float(np.log2(len(ascii_lowercase)))

    def sample(self, pairs: int, rng: np.random.Generator) -> list[Pair]:
        spellings = rng.choice(list(ascii_lowercase), (pairs, self.letters))
        names = ["".join(letters).title() for letters in spellings]
        sides = (opening_with(names, carriers, rng) for carriers in (self.sources, self.targets))
        return list(zip(*sides, strict=True))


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
