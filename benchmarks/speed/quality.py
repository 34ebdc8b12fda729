"""The training time that q(X|Y) needs to reach a fixed validation cross-entropy.

The corpus is a cut of IWSLT14. Both sides' settings for its size were tuned on Multi30k.
"""

import math
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.common import lstm_config, read_split, tokenised
from benchmarks.speed.peer import Peer, flags_like, in_fastest_precision
from textmi.models.lstm.family import LSTM
from textmi.scorer import CONDITIONAL
from textmi.training.feed import TrainingBatches
from textmi.training.learner import learning_rate

TRAIN_PAIRS, VALID_PAIRS, TARGET_BITS = 20_000, 1000, 150.0
"""The peer must reach the target within its limit, even on a slow processor."""
CHECKS_AN_EPOCH = 4
"""Validation is not timed. The moment of crossing is interpolated between two checks."""
PEER_ADAM_RATE, TRIAL_STEPS = 0.005, 8
PEER_LIMIT_SECONDS = 1800.0
Progress = Iterator[tuple[float, float]]
"""The seconds of each stretch of training, and the validation bits after it."""


def seconds_to_target(progress: Progress, limit_seconds: float = math.inf) -> float:
    """Infinite if the limit comes first."""
    spent, before = 0.0, math.inf
    for seconds, bits in progress:
        spent += seconds
        print(f"{bits:.1f} bits after {spent:.0f} s", file=sys.stderr)
        if bits <= TARGET_BITS:
            return spent - seconds * (TARGET_BITS - bits) / (before - bits)
        if spent > limit_seconds:
            break
        before = bits
    return math.inf


def _stretches(batches: Sequence[NDArray[np.intp]]) -> Iterator[Sequence[NDArray[np.intp]]]:
    size = math.ceil(len(batches) / CHECKS_AN_EPOCH)
    return (batches[start : start + size] for start in range(0, len(batches), size))


class Race:
    def __init__(self, data: Path, scratch: Path, peer: Peer) -> None:
        pairs = {
            name: read_split(data / "iwslt14", name)[:size]
            for name, size in (("train", TRAIN_PAIRS), ("valid", VALID_PAIRS))
        }
        characters = sum(len(target) for _, target in pairs["train"])
        self._config, self._peer = lstm_config("lstm", {}, characters), peer
        self._scratch = scratch
        self._tokeniser, self._splits = tokenised(scratch, pairs, self._config)
        # Its documented LSTM recipe is its defaults: width 500, SGD, 64 pairs a batch.
        documented = self._config.model_copy(update={"batch_pairs": 64, "batch_tokens": 10**6})
        self._recipes = {
            "adam": (flags_like(self._config, PEER_ADAM_RATE), self._config),
            "documented": ("", documented),
        }
        self.peer_recipe = ""

    def our_seconds(self) -> float:
        return seconds_to_target(self._ours())

    def peer_seconds(self) -> float:
        """The first call tries each recipe, for as long as it could still be the best."""
        best = math.inf
        for name in [self.peer_recipe] if self.peer_recipe else self._recipes:
            seconds = seconds_to_target(self._theirs(name), min(best, PEER_LIMIT_SECONDS))
            if seconds < best:
                best, self.peer_recipe = seconds, name
        return best

    def _ours(self) -> Progress:
        config, train = self._config, self._splits["train"]
        cpu = torch.device("cpu")
        trainer = LSTM.trainer(self._scratch, config, self._tokeniser.sizes, cpu, [CONDITIONAL])
        (learner,), feed = trainer.state.learners, TrainingBatches(train, config, cpu)
        step, steps = 0, config.epochs * len(feed.batches(0))
        for epoch in range(config.epochs):
            for batches in _stretches(feed.batches(epoch)):
                started = time.perf_counter()
                for inputs in feed.steps(batches, step, learner.network.draw_noise):
                    learner.step(inputs, learning_rate(config, step, steps, []))
                    step += 1
                seconds = time.perf_counter() - started
                yield seconds, trainer.valid_bits(CONDITIONAL)

    def _theirs(self, recipe: str) -> Progress:
        flags, batching = self._recipes[recipe]
        train, valid = self._splits["train"], self._splits["valid"]
        feed, peer = TrainingBatches(train, batching, torch.device("cpu")), self._peer
        build = partial(peer.ask, "build", flags, *reversed(self._tokeniser.sizes))
        build()
        trial = [train.ids(rows) for rows in feed.batches(0)[:TRIAL_STEPS]]
        precision = in_fastest_precision(peer, lambda: peer.ask("train", trial).seconds)
        build()  # afresh, since the trial has taught it
        peer.ask("use_bf16", precision == "bf16")
        held_out = valid.ids(np.arange(len(valid)))
        for epoch in count():
            for batches in _stretches(feed.batches(epoch)):
                seconds = self._peer.ask("train", [train.ids(rows) for rows in batches]).seconds
                yield seconds, self._peer.ask("score", *held_out).value
