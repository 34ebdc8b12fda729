"""A noisy word-for-word translation in which neighbouring words may change places."""

from functools import cached_property

import numpy as np

from textmi.estimate.information import entropy, joint_entropy
from textmi.scorer import Pair
from textmi.synthetic.generator import Generator, Lexicon, draw, noisy_copy


class NoisyTranslation(Generator):
    """A sentence is a random number of two-word phrases, with Zipf's word frequencies."""

    def __init__(
        self, words: int = 40, phrases: range = range(4, 7), noise: float = 0.05, swap: float = 0.1
    ) -> None:
        self._source, self._target = Lexicon(words, "bdgkrvz"), Lexicon(words, "flmnpst")
        self._phrases, self._swap = phrases, swap
        weights = 1 / np.arange(5, words + 5)
        self._frequencies = weights / weights.sum()
        self._channel = noisy_copy(words, noise)
        self._target_frequencies = self._frequencies @ self._channel

    @cached_property
    def mi_bits(self) -> float:
        """The length, which both sides share, and then each phrase on its own."""
        # The noise treats all words alike, so it only matters whether a phrase's two are equal.
        twins = float(self._frequencies @ self._frequencies)
        noise_bits = twins * self._noise_bits(0, 0) + (1 - twins) * self._noise_bits(0, 1)
        phrase_bits = 2 * entropy(self._target_frequencies) - noise_bits
        lengths = np.full(len(self._phrases), 1 / len(self._phrases))
        return entropy(lengths) + float(lengths @ self._phrases) * phrase_bits

    def sample(self, pairs: int, rng: np.random.Generator) -> list[Pair]:
        shape = (pairs, self._phrases[-1], 2)
        sources = rng.choice(len(self._frequencies), shape, p=self._frequencies)
        targets = draw(self._channel, sources, rng)
        targets = np.where(rng.random((*shape[:2], 1)) < self._swap, targets[..., ::-1], targets)
        return [
            (self._source.text(source[:length].ravel()), self._target.text(target[:length].ravel()))
            for source, target, length in zip(
                sources, targets, rng.choice(self._phrases, pairs), strict=True
            )
        ]

    def probabilities(
        self, source: list[str], target: list[str]
    ) -> tuple[list[float], list[float]]:
        ys, xs = self._source.ids(source), self._target.ids(target)
        marginal = [self._target_frequencies[x] for x in xs]
        for done in range(len(xs) // 2):
            marginal[2 * done] *= 1 - self._chance_of_ending(done)
        marginal.append(self._chance_of_ending(len(xs) // 2))
        if len(ys) != len(xs):
            return marginal, [0.0] * len(marginal)
        conditional, orders = [], np.array([1 - self._swap, self._swap])
        for at in range(0, len(xs), 2):
            first = orders * self._channel[[ys[at], ys[at + 1]], xs[at]]
            second = self._channel[[ys[at + 1], ys[at]], xs[at + 1]]
            conditional += [first.sum(), first @ second / first.sum()]
        return marginal, [*conditional, 1.0]

    def _noise_bits(self, first: int, second: int) -> float:
        """The entropy of a target phrase, given those two source words."""
        straight = np.outer(self._channel[first], self._channel[second])
        return joint_entropy((1 - self._swap) * straight + self._swap * straight.T)

    def _chance_of_ending(self, phrases_done: int) -> float:
        if phrases_done not in self._phrases:
            return 0.0
        return 1 / (len(self._phrases) - self._phrases.index(phrases_done))
