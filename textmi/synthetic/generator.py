"""What the generators have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from textmi.estimate.information import surprise
from textmi.scorer import Example, Pair, ScorerInfo, TokenBits

Table = NDArray[np.float64]


class Generator(ABC):
    """Its tokens are whitespace-separated words."""

    @property
    @abstractmethod
    def mi_bits(self) -> float: ...

    @abstractmethod
    def sample(self, pairs: int, rng: np.random.Generator) -> list[Pair]: ...

    @abstractmethod
    def probabilities(
        self, source: list[str], target: list[str]
    ) -> tuple[list[float], list[float]]:
        """Of each target word and then of the end: without the source, and with it."""

    @property
    def info(self) -> ScorerInfo:
        return ScorerInfo(f"exact:{type(self).__name__}")

    def token_bits(self, examples: Sequence[Example | Pair]) -> list[TokenBits | None]:
        results: list[TokenBits | None] = []
        for source, target, *_ in examples:
            marginal, conditional = self.probabilities(source.split(), target.split())
            ends = [*(word.end() for word in re.finditer(r"\S+", target)), len(target)]
            results.append(TokenBits(surprise(marginal), surprise(conditional), np.array(ends)))
        return results


class Lexicon:
    """Pronounceable made-up words. Different consonants give different languages."""

    def __init__(self, size: int, consonants: str) -> None:
        syllables = ["".join(letters) for letters in product(consonants, "aeiou")]
        words = ["".join(parts) for parts in product(syllables, repeat=2)]
        self.words = [words[i] for i in np.random.default_rng(0).choice(len(words), size, False)]
        self._ids = {word: i for i, word in enumerate(self.words)}

    def text(self, ids: NDArray[np.integer]) -> str:
        return " ".join(self.words[i] for i in ids.tolist())

    def ids(self, words: Sequence[str]) -> list[int]:
        return [self._ids[word] for word in words]


def draw(table: Table, rows: NDArray[np.integer], rng: np.random.Generator) -> NDArray[np.intp]:
    """For each entry of `rows`, a column with the chances in that row of `table`."""
    # With its number added to each row's running total, one sorted search serves all rows.
    totals = table.cumsum(axis=1).clip(max=1) + np.arange(len(table))[:, None]
    places = np.searchsorted(totals.ravel(), rows + rng.random(rows.shape), side="right")
    return (places - rows * table.shape[1]).clip(0, table.shape[1] - 1)


def noisy_copy(size: int, noise: float) -> Table:
    """[i, j]: the chance that i comes out as j, when a share `noise` comes out at random."""
    return (1 - noise) * np.eye(size) + noise / size
