"""A Markov text as the target, and a lossy summary of it as the source."""

from functools import cached_property

import numpy as np

from textmi.estimate.information import conditional_entropy, entropy
from textmi.scorer import Pair
from textmi.synthetic.generator import Generator, Lexicon, draw


class MarkovSummary(Generator):
    """The summary keeps the last word of every `stride`."""

    def __init__(self, words: int = 50, kept: int = 8, stride: int = 2) -> None:
        self._lexicon, self._kept, self._stride = Lexicon(words, "flmnpst"), kept, stride
        rng = np.random.default_rng(0)
        self._start = rng.dirichlet(np.full(words, 2.0))
        self._next = 0.95 * rng.dirichlet(np.full(words, 0.1), size=words) + 0.05 / words
        self._ahead = [np.linalg.matrix_power(self._next, steps) for steps in range(stride + 1)]

    @cached_property
    def mi_bits(self) -> float:
        """The summary is a function of the text, so this is its entropy. It too is Markov."""
        word = self._start @ self._ahead[-2]
        bits = entropy(word)
        for _ in range(self._kept - 1):
            bits += conditional_entropy(word[:, None] * self._ahead[-1])
            word = word @ self._ahead[-1]
        return bits

    def sample(self, pairs: int, rng: np.random.Generator) -> list[Pair]:
        columns = [rng.choice(len(self._start), pairs, p=self._start)]
        while len(columns) < self._kept * self._stride:
            columns.append(draw(self._next, columns[-1], rng))
        text = self._lexicon.text
        return [(text(x[self._stride - 1 :: self._stride]), text(x)) for x in np.stack(columns, 1)]

    def probabilities(
        self, source: list[str], target: list[str]
    ) -> tuple[list[float], list[float]]:
        ys, xs = self._lexicon.ids(source), self._lexicon.ids(target)
        marginal, conditional = [], []
        for at, x in enumerate(xs):
            prior = self._next[xs[at - 1]] if at else self._start
            block, offset = divmod(at, self._stride)
            reaches_kept_word = self._ahead[self._stride - 1 - offset][:, ys[block]]
            marginal.append(prior[x])
            conditional.append(prior[x] * reaches_kept_word[x] / (prior @ reaches_kept_word))
        return [*marginal, 1.0], [*conditional, 1.0]
