"""Two long texts that share a hidden topic and no word."""

from functools import cached_property, reduce

import numpy as np

from textmi.estimate.information import mutual_information
from textmi.scorer import Pair
from textmi.synthetic.generator import Generator, Lexicon, draw, noisy_copy


class HiddenTopic(Generator):
    """The topic is several independent facets. Each text goes through them a few times, noisily."""

    def __init__(
        self, facets: int = 8, values: int = 8, mentions: int = 3, noise: float = 0.2
    ) -> None:
        self._facets, self._values, self._mentions = facets, values, mentions
        self._source = Lexicon(facets * values, "bdgkrvz")
        self._target = Lexicon(facets * values, "flmnpst")
        self._channel = noisy_copy(values, noise)

    @cached_property
    def mi_bits(self) -> float:
        # [value, every sequence of mentions]
        said = np.array([reduce(np.kron, [row] * self._mentions) for row in self._channel])
        return self._facets * mutual_information(said.T @ said / self._values)

    def sample(self, pairs: int, rng: np.random.Generator) -> list[Pair]:
        topics = np.tile(rng.integers(self._values, size=(pairs, self._facets)), self._mentions)
        first_words = np.tile(np.arange(self._facets) * self._values, self._mentions)
        sources, targets = (draw(self._channel, topics, rng) + first_words for _ in range(2))
        return [
            (self._source.text(y), self._target.text(x))
            for y, x in zip(sources, targets, strict=True)
        ]

    def probabilities(
        self, source: list[str], target: list[str]
    ) -> tuple[list[float], list[float]]:
        ys, xs = self._source.ids(source), self._target.ids(target)
        return [*self._predict(xs), 1.0], [*self._predict(ys + xs)[len(ys) :], 1.0]

    def _predict(self, words: list[int]) -> list[float]:
        """Each word's chance, by Bayes' rule from the words before it."""
        beliefs = np.full((self._facets, self._values), 1 / self._values)
        chances = []
        for word in words:
            facet, value = divmod(word, self._values)
            beliefs[facet] *= self._channel[:, value]
            chances.append(float(beliefs[facet].sum()))
            beliefs[facet] /= chances[-1]
        return chances
