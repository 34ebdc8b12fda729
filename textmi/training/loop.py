"""The training loop. Both roles see the same batches and dropout, for the same number of steps."""

import math
import time
from pathlib import Path
from threading import Event
from typing import NamedTuple

import numpy as np
import torch

from textmi.config import Config
from textmi.devices import out_of_memory_means, process_count, process_rank, sum_over_processes
from textmi.errors import Interrupted, TextmiError
from textmi.model.batch import Batch
from textmi.model.reference import Network
from textmi.model.scorer import batch_bits, scoring_batches
from textmi.progress import progress_bar
from textmi.tokens.store import StoredSplit
from textmi.tokens.tokeniser import Tokeniser
from textmi.tokens.vocabulary import END_ID
from textmi.training.feed import Feed, StepInputs
from textmi.training.learner import CONDITIONAL, MARGINAL, ROLES, Learner, new_network
from textmi.training.schedule import learning_rate
from textmi.training.signals import stop_requests
from textmi.training.state import History, TrainingState, Weights, snapshot

CHECK_EVERY_STEPS = 20
"""Reading the loss makes the host wait for the device, so it is not done at each step."""


class Fitted(NamedTuple):
    weights: dict[str, Weights]
    history: History
    resumed_from_step: int


class Trainer:
    def __init__(
        self,
        train: StoredSplit,
        valid: StoredSplit,
        tokeniser: Tokeniser,
        config: Config,
        device: torch.device,
        roles: tuple[str, ...] = ROLES,
    ) -> None:
        self._valid, self._config, self._roles = valid, config, roles
        self._feed = Feed(train, config, device)
        self._epoch_steps = len(self._feed.batches(0))
        learners = []
        for its_roles in [roles] if config.shared else [(role,) for role in roles]:
            network = first_network(train, tokeniser, config, its_roles[-1])
            learners.append(Learner(network.to(device), its_roles, config))
        self.state = TrainingState(learners, torch.zeros(len(roles), device=device))

    def fit(self, checkpoint: Path, label: str = "training") -> Fitted:
        """Continues from `checkpoint` if it exists, and saves there as it goes."""
        state, config, feed = self.state, self._config, self._feed
        if checkpoint.exists():
            state.restore(checkpoint)
            state.epoch_nats.mul_(process_rank() == 0)
        resumed_from_step = state.step
        self._checkpoint, self._saved_at = checkpoint, time.monotonic()
        epoch, place = divmod(state.step, self._epoch_steps)
        done_tokens = epoch * feed.tokens + sum(map(feed.tokens_in, feed.batches(epoch)[:place]))
        with (
            stop_requests() as stop,
            out_of_memory_means("Lower batch_tokens with --set, or else max_tokens or width."),
            progress_bar(
                label, "tokens", total=config.epochs * feed.tokens, initial=done_tokens
            ) as bar,
        ):
            while len(state.history) < config.epochs:
                batches = feed.batches(len(state.history))[state.step % self._epoch_steps :]
                for rows, inputs in zip(batches, feed.steps(batches, state.step), strict=True):
                    self._step(inputs)
                    bar.update(feed.tokens_in(rows))
                    if state.step % self._epoch_steps == 0:
                        bar.set_postfix_str(self._end_epoch(), refresh=False)
                    self._save_if_due(stop)
            self._save()  # so that a kill while scoring the test split loses nothing
        return Fitted(state.best, state.history, resumed_from_step)

    def _step(self, inputs: StepInputs) -> None:
        state, total_steps = self.state, self._config.epochs * self._epoch_steps
        losses = []
        for learner in state.learners:
            so_far = [sum(e[f"valid_{role}_bits"] for role in learner.roles) for e in state.history]
            rate = learning_rate(self._config, state.step, total_steps, so_far)
            losses.append(learner.step(inputs.batch, inputs.dropout, inputs.shares, rate))
        state.epoch_nats.add_(torch.cat(losses), alpha=inputs.divisor / process_count())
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
                f"learning_rate (now {self._config.learning_rate:g}) with --set."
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
                entry[key] = mean_bits(learner.network, self._valid, role)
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
        if stopping:
            raise Interrupted(f"Saved at step {self.state.step}.")

    def _save(self) -> None:
        state, lead = self.state, process_rank() == 0
        totals = self._pool_losses()
        state.epoch_nats.copy_(torch.tensor(totals) * lead)  # the lead carries the ranks' total
        if lead:
            state.save(self._checkpoint)
        self._saved_at = time.monotonic()


def first_network(train: StoredSplit, tokeniser: Tokeniser, config: Config, role: str) -> Network:
    network = new_network(config, tokeniser.target_size, tokeniser.total_size, role)
    if config.unigram_start:
        counts = train.target_counts(tokeniser.target_size) + 0.1
        counts[END_ID] += np.count_nonzero(train.skip_codes == 0)
        network.output_bias.data.copy_(torch.from_numpy(np.log(counts / counts.sum())))
    return network


def mean_bits(network: Network, split: StoredSplit, role: str) -> float:
    """SQXENT: the split's negative log-likelihood over its number of sequences."""
    rows = np.flatnonzero(split.skip_codes == 0)
    batches = scoring_batches(split.source_lengths[rows], split.target_lengths[rows])
    bits = sum(
        batch_bits(network, Batch.of(*split.ids(rows[batch])), role == CONDITIONAL).sum()
        for batch in batches[process_rank() :: process_count()]
    )
    return sum_over_processes(float(bits))[0] / len(rows)
