"""The training loop. Both roles see the same batches and dropout, for the same number of steps.

`Trainer.fit` takes batches from `feed.py` to `Learner.step`, which does the backward pass.
"""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import torch

from textmi.errors import Interrupted, TextmiError, option
from textmi.progress import progress_bar
from textmi.scorer import CONDITIONAL, MARGINAL, History
from textmi.training.checkpoint import TrainingState, snapshot
from textmi.training.config import TrainingConfig
from textmi.training.devices import full_precision, out_of_memory_means
from textmi.training.feed import TrainingBatches
from textmi.training.graphs import Overlapped
from textmi.training.learner import Learner, learning_rate
from textmi.training.network import StepInputs
from textmi.training.ranks import joined_by, process_count, process_rank, sum_over_processes
from textmi.training.tensors import Weights

CHECK_EVERY_STEPS = 20
"""Reading the loss makes the host wait for the device, so it is not done at each step."""


class TrainedWeights(NamedTuple):
    weights: dict[str, Weights]
    history: History
    resumed_from_step: int
    path: str = "plain"
    faults: tuple[str, ...] = ()
    """Why faster paths were not taken."""

    def best(self, role: str) -> tuple[float, int]:
        """The role's lowest validation loss, and its epoch."""
        return min((entry[f"valid_{role}_bits"], int(entry["epoch"])) for entry in self.history)

    def followed_by(self, other: "TrainedWeights") -> "TrainedWeights":
        """Each role from the one in which its own loss was lower, with both histories in turn."""
        weights = {
            role: other.weights[role] if other.best(role)[0] < self.best(role)[0] else own
            for role, own in self.weights.items()
        }
        later = [entry | {"epoch": entry["epoch"] + len(self.history)} for entry in other.history]
        resumed_from_step = self.resumed_from_step + other.resumed_from_step
        return TrainedWeights(
            weights, self.history + later, resumed_from_step, self.path, self.faults
        )


def train_to_best(
    build: Callable[[torch.device], "Trainer"],
    device: torch.device,
    checkpoint: Path,
    label: str,
) -> TrainedWeights:
    """Trains what `build` makes. Under torchrun it is sent to each other rank, and called there."""
    task = partial(_descend_here, build, checkpoint, label)
    with joined_by(task, device):
        return task(device)


def _descend_here(
    build: Callable[[torch.device], "Trainer"], checkpoint: Path, label: str, device: torch.device
) -> TrainedWeights:
    with torch.inference_mode(False), torch.enable_grad(), full_precision():
        return build(device).fit(checkpoint, label)


class Trainer:
    def __init__(
        self,
        learners: Sequence[Learner],
        feed: TrainingBatches,
        valid_bits: Callable[[str], float],
        config: TrainingConfig,
    ) -> None:
        """`valid_bits` gives a role's cross-entropy as it stands, in bits a pair."""
        self._feed, self.valid_bits, self._config = feed, valid_bits, config
        self._roles = [role for learner in learners for role in learner.roles]
        self._epoch_steps = len(feed.batches(0))
        device = learners[0].network.device
        self.state = TrainingState(learners, torch.zeros(len(self._roles), device=device))

    def fit(self, checkpoint: Path, label: str = "training") -> TrainedWeights:
        """Continues from `checkpoint` if it exists, and saves there as it goes."""
        state, config, feed = self.state, self._config, self._feed
        remedy = (
            f"Raise batch_parts with {option('settings')}, and resume: the model stays the same."
        )
        if checkpoint.exists():
            with out_of_memory_means("The checkpoint is whole. Free some memory, and resume."):
                state.restore(checkpoint)
            state.epoch_nats.mul_(process_rank() == 0)
        resumed_from_step = state.step
        self._checkpoint, self._saved_at = checkpoint, time.monotonic()
        epoch, place = divmod(state.step, self._epoch_steps)
        done_tokens = epoch * feed.tokens + sum(map(feed.tokens_in, feed.batches(epoch)[:place]))
        with (
            stop_requests() as stop,
            out_of_memory_means(remedy),
            progress_bar(
                label,
                "tokens",
                total=config.epochs * feed.tokens,
                initial=done_tokens,
                disable=process_rank() > 0,
            ) as bar,
        ):
            faults = self._check_paths()
            all_replay = all(learner.path == "graphs" for learner in state.learners)
            self._map: Callable[..., Any] = Overlapped(len(state.learners)) if all_replay else map
            while len(state.history) < config.epochs:
                batches = feed.batches(len(state.history))[state.step % self._epoch_steps :]
                steps = feed.steps(batches, state.step, state.learners[0].network.draw_noise)
                for rows, inputs in zip(batches, steps, strict=True):
                    self._step(inputs, feed.divisor(rows))
                    bar.update(feed.tokens_in(rows))
                    if state.step % self._epoch_steps == 0:
                        bar.set_postfix_str(self._end_epoch(), refresh=False)
                    self._save_if_due(stop)
            self._save()  # so that a kill while scoring the test split loses nothing
            self._stop_if_asked(stop)
        path = " and ".join(dict.fromkeys(learner.path for learner in state.learners))
        return TrainedWeights(state.best, state.history, resumed_from_step, path, faults)

    def _check_paths(self) -> tuple[str, ...]:
        learners, first = self.state.learners, self._feed.batches(0)[:1]
        (inputs,) = self._feed.steps(first, 0, learners[0].network.draw_noise)
        return (*dict.fromkeys(fault for each in learners for fault in each.check_path(inputs)),)

    def _step(self, inputs: StepInputs, divisor: int) -> None:
        state, total_steps = self.state, self._config.epochs * self._epoch_steps

        def step(learner: Learner) -> torch.Tensor:
            so_far = [sum(e[f"valid_{role}_bits"] for role in learner.roles) for e in state.history]
            rate = learning_rate(self._config, state.step, total_steps, so_far)
            return learner.step(inputs, rate)

        losses = list(self._map(step, state.learners))
        state.epoch_nats.add_(torch.cat(losses), alpha=divisor / process_count())
        state.step += 1
        if state.step % CHECK_EVERY_STEPS == 0:
            self._pool_losses()

    def _pool_losses(self) -> list[float]:
        """The epoch's nats so far over all ranks, checked."""
        totals = sum_over_processes(*self.state.epoch_nats.tolist())
        self._check_finite(totals)
        return totals

    def _check_finite(self, losses: list[float]) -> None:
        if not all(map(math.isfinite, losses)):
            raise TextmiError(
                f"The loss is not finite at step {self.state.step}: training has diverged. Lower "
                f"learning_rate (now {self._config.learning_rate:g}) with {option('settings')}."
            )

    def _end_epoch(self) -> str:
        state = self.state
        entry: dict[str, float] = {"epoch": len(state.history) + 1}
        for role, nats in zip(self._roles, self._pool_losses(), strict=True):
            entry[f"train_{role}_bits"] = nats / math.log(2) / self._feed.pairs
        state.epoch_nats.zero_()
        for learner in state.learners:
            for role in learner.roles:
                key = f"valid_{role}_bits"
                entry[key] = self.valid_bits(role)
                self._check_finite([entry[key]])
                if all(entry[key] < earlier[key] for earlier in state.history):
                    state.best[role] = snapshot(learner)
        state.history.append(entry)
        names = {MARGINAL: "H(X)", CONDITIONAL: "H(X|Y)"}
        figures = (f"{names[role]} {entry[f'valid_{role}_bits']:.2f}" for role in self._roles)
        return f"epoch {entry['epoch']}: valid {', '.join(figures)}"

    def _save_if_due(self, stop: Event) -> None:
        overdue = time.monotonic() - self._saved_at >= self._config.checkpoint_seconds
        stopping, due = sum_over_processes(stop.is_set(), overdue)
        if stopping or due:
            self._save()
            self._stop_if_asked(stop)

    def _stop_if_asked(self, stop: Event) -> None:
        if sum_over_processes(stop.is_set())[0]:
            raise Interrupted(f"Saved at step {self.state.step}.")

    def _save(self) -> None:
        state, lead = self.state, process_rank() == 0
        totals = self._pool_losses()
        state.epoch_nats.copy_(torch.tensor(totals) * lead)  # the lead carries the ranks' total
        if lead:
            state.save(self._checkpoint)
        self._saved_at = time.monotonic()


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """The event is set by either signal. A second SIGINT stops at once."""
    requested = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield requested
        return

    def request(number: int, _: object) -> None:
        if requested.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        requested.set()

    before = {number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield requested
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
