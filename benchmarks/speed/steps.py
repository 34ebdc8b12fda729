"""Timing whole training steps of q(X|Y), and the most that the hardware allows."""

import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from textmi.models.lstm.family import LSTM
from textmi.models.seq2seq.network import Seq2SeqConfig
from textmi.models.transformer.layers import TransformerConfig
from textmi.models.transformer.network import TRANSFORMER
from textmi.scorer import CONDITIONAL
from textmi.training.batch import Batch
from textmi.training.graphs import LENGTH_MULTIPLE
from textmi.training.learner import Learner
from textmi.training.network import StepInputs
from textmi.training.products import product

Texts = tuple[list[list[int]], list[list[int]]]
"""The tokens of some sources, and of their targets. Each side counts from zero."""
Setting = TypeVar("Setting")


class Repeat(NamedTuple):
    our_seconds: float
    peer_seconds: float
    tokens: int = 0
    flop: int = 0
    peer_setting: str = ""
    in_bf16: bool = False


def fastest(seconds_at: Callable[[Setting], float], settings: Sequence[Setting]) -> Setting:
    """The peer gets its best. textmi runs as it does for users."""
    seconds_at(settings[0])  # warms it up
    return min(settings, key=seconds_at)


def target_tokens(batches: Sequence[Texts]) -> int:
    return sum(len(ids) + 1 for _, targets in batches for ids in targets)


def random_texts(pairs: int, length: int, config: Seq2SeqConfig, rng: np.random.Generator) -> Texts:
    sources, targets = (
        rng.integers(1, size, (pairs, length)).tolist()
        for size in (config.source_vocabulary, config.target_vocabulary)
    )
    return sources, targets


class Stepper:
    """Both vocabularies have their full size and no token in common."""

    def __init__(self, config: Seq2SeqConfig, device: torch.device) -> None:
        self._config, self._device = config, device
        self._generator = torch.Generator(device)
        rows = config.target_vocabulary + config.source_vocabulary
        family: Any = TRANSFORMER if isinstance(config, TransformerConfig) else LSTM
        self.network = family.network(config, config.target_vocabulary, rows, True).to(device)
        self.learner = Learner(self.network, (CONDITIONAL,), config)

    def table_rows(self, sources: list[list[int]]) -> list[list[int]]:
        return [[self._config.target_vocabulary + token for token in ids] for ids in sources]

    def seconds(self, batches: Sequence[Texts]) -> float:
        config, started = self._config, time.perf_counter()
        for sources, targets in batches:
            multiple = LENGTH_MULTIPLE if config.gpu_path == "graphs" else 1
            batch = Batch.of(self.table_rows(sources), targets, multiple).to(self._device)
            noise = self.network.draw_noise(batch, self._generator)
            shares = batch.scored / batch.scored.sum()
            losses = self.learner.step(StepInputs(batch, noise, shares), config.learning_rate)
        losses.item()  # waits for the device
        return time.perf_counter() - started


@cache
def best_flops(dtype: torch.dtype) -> float:
    """The best rate of either of torch's libraries on a large product."""
    size, timings = 2048, []
    matrix = torch.randn(size, size, dtype=dtype)
    for multiply in (torch.mm, product) * 5:
        started = time.perf_counter()
        multiply(matrix, matrix)
        timings.append(time.perf_counter() - started)
    return 2 * size**3 / min(timings)


def forward_flop(config: Seq2SeqConfig, batches: Sequence[Texts]) -> int:
    """Of the model's products, without padding. A training step costs three times this."""
    # For each token of the source, and of the target, in squares of the width.
    reading, writing = 18, 21  # two layers; keys and values, or feeding and output
    attentions = 0, 1, 0  # within the source, across, and within the target
    if isinstance(config, TransformerConfig):
        block, layers = 4 + 2 * config.inner_ratio, config.decoder_layers
        reading, writing = config.encoder_layers * block + 2 * layers, layers * (block + 2)
        attentions = config.encoder_layers, layers, layers
    width, multiplications = config.width, 0
    for sources, targets in batches:
        for source, target in zip(sources, targets, strict=True):
            read, written = len(source) + 1, len(target) + 1
            scores = np.dot(attentions, (read * read, read * written, written * written // 2))
            multiplications += (read * reading + written * writing) * width**2
            multiplications += (2 * int(scores) + written * config.target_vocabulary) * width
    return 2 * multiplications
