"""Made-up pairs among which some pairs, or some sources, come again and again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from textmi.estimate.information import entropy
from textmi.scorer import Pair
from textmi.synthetic.generator import Lexicon

CODES, FILLERS, FILLER_WORDS = 64, 200, 4
_SOURCE, _TARGET = Lexicon(CODES + FILLERS, "bdgkrvz"), Lexicon(CODES + FILLERS, "flmnpst")


def _texts(lexicon: Lexicon, codes: np.ndarray, rng: np.random.Generator) -> list[str]:
    """Each is its code's word, and then random words."""
    fillers = CODES + rng.integers(FILLERS, size=(len(codes), FILLER_WORDS))
    return [*map(lexicon.text, np.column_stack([codes, fillers]))]


def _coded_pairs(count: int, rng: np.random.Generator) -> list[Pair]:
    codes = rng.integers(CODES, size=count)
    return [*zip(_texts(_SOURCE, codes, rng), _texts(_TARGET, codes, rng), strict=True)]


@dataclass(frozen=True)
class StockPairs:
    """Stock pairs with these shares of the rows. Each other row is new, and shares 6 bits."""

    shares: Sequence[float]

    @property
    def mi_bits(self) -> float:
        new = 1 - sum(self.shares)
        return entropy([*self.shares, new]) + new * float(np.log2(CODES))

    def sample(self, pairs: int, rng: np.random.Generator) -> list[Pair]:
        count = len(self.shares)
        stock = [("Vielen Dank.", "Thank you."), *_coded_pairs(count - 1, rng)]
        kinds = rng.choice(count + 1, pairs, p=[*self.shares, 1 - sum(self.shares)])
        new = _coded_pairs(pairs, rng)
        return [stock[kind] if kind < count else new[row] for row, kind in enumerate(kinds)]


@dataclass(frozen=True)
class FewQuestions:
    """Each question fixes how its answers start."""

    questions: int = 32

    @property
    def mi_bits(self) -> float:
        return float(np.log2(self.questions))

    def sample(self, pairs: int, rng: np.random.Generator) -> list[Pair]:
        questions = _texts(_SOURCE, np.arange(self.questions), rng)
        asked = rng.integers(self.questions, size=pairs)
        return [*zip((questions[n] for n in asked), _texts(_TARGET, asked, rng), strict=True)]
