"""Timing whole training steps of q(X|Y), and the most that the hardware allows."""

import time
from collections.abc import Sequence

import numpy as np
import torch

from textmi.config import Config
from textmi.model.batch import Batch
from textmi.model.dropout import Dropout
from textmi.model.products import product
from textmi.training.graphs import LENGTH_MULTIPLE
from textmi.training.learner import CONDITIONAL, Learner, new_network

Texts = tuple[list[list[int]], list[list[int]]]
"""The tokens of some sources, and of their targets. Each side counts from zero."""


def target_tokens(batches: Sequence[Texts]) -> int:
    return sum(len(ids) + 1 for _, targets in batches for ids in targets)


def random_texts(pairs: int, length: int, config: Config, rng: np.random.Generator) -> Texts:
    sources, targets = (
        rng.integers(1, size, (pairs, length)).tolist()
        for size in (config.source_vocabulary, config.target_vocabulary)
    )
    return sources, targets


class Stepper:
    """Both vocabularies have their full size and no token in common."""

    def __init__(self, config: Config, device: torch.device) -> None:
        self._config, self._device = config, device
        rows = config.target_vocabulary + config.source_vocabulary
        self.network = new_network(config, config.target_vocabulary, rows, CONDITIONAL).to(device)
        self.learner = Learner(self.network, (CONDITIONAL,), config)

    def table_rows(self, sources: list[list[int]]) -> list[list[int]]:
        return [[self._config.target_vocabulary + token for token in ids] for ids in sources]

    def seconds(self, batches: Sequence[Texts]) -> float:
        config, started = self._config, time.perf_counter()
        for sources, targets in batches:
            multiple = LENGTH_MULTIPLE if config.gpu_graphs else 1
            batch = Batch.of(self.table_rows(sources), targets, multiple).to(self._device)
            dropout = Dropout.draw(batch, config.width, config.dropout, None)
            shares = batch.scored / batch.scored.sum()
            losses = self.learner.step(batch, dropout, shares, config.learning_rate)
        losses.item()  # waits for the device
        return time.perf_counter() - started


def best_flops() -> float:
    """The best rate of either of torch's libraries on a large fp32 product."""
    size, timings = 2048, []
    matrix = torch.randn(size, size)
    for multiply in (torch.mm, product) * 5:
        started = time.perf_counter()
        multiply(matrix, matrix)
        timings.append(time.perf_counter() - started)
    return 2 * size**3 / min(timings)


def forward_flop(config: Config, batches: Sequence[Texts]) -> int:
    """Of the model's products, without padding. A training step costs three times this."""
    width, multiplications = config.width, 0
    for sources, targets in batches:
        for source, target in zip(sources, targets, strict=True):
            read, written = len(source) + 1, len(target) + 1
            multiplications += read * 18 * width**2  # two layers, keys and values
            multiplications += written * 21 * width**2  # two layers, feeding and output
            multiplications += written * width * (2 * read + config.target_vocabulary)
    return 2 * multiplications
