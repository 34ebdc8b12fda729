"""All that a training has to remember, and the one file that holds it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from textmi.errors import TextmiError
from textmi.scorer import History
from textmi.training.devices import is_out_of_memory
from textmi.training.learner import Learner
from textmi.training.tensors import Weights, prefixed, save_tensors, under


@dataclass
class TrainingState:
    learners: Sequence[Learner]
    epoch_nats: Tensor
    """Each role's training loss so far in this epoch. It stays on the device."""
    step: int = 0
    history: History = field(default_factory=list)
    best: dict[str, Weights] = field(default_factory=dict)
    """Each role's weights at its own best validation loss."""

    def save(self, path: Path) -> None:
        tensors = {"epoch_nats": self.epoch_nats}
        for role, weights in self.best.items():
            tensors |= prefixed(f"best/{role}/", weights)
        for number, learner in enumerate(self.learners):
            tensors |= prefixed(f"weights/{number}/", learner.network.state_dict())
            for place, moments in learner.optimiser.state_dict()["state"].items():
                tensors |= prefixed(f"optimiser/{number}/{place}/", moments)
        save_tensors(path, tensors, {"step": str(self.step), "history": json.dumps(self.history)})

    def restore(self, path: Path) -> None:
        try:
            with safe_open(path, "pt") as stored:
                tensors = {name: stored.get_tensor(name).clone() for name in stored.keys()}  # noqa: SIM118
                self.step = int(stored.metadata()["step"])
                self.history = json.loads(stored.metadata()["history"])
            self.epoch_nats.copy_(tensors["epoch_nats"])
            for number, learner in enumerate(self.learners):
                self._restore_learner(learner, number, tensors)
        except (SafetensorError, KeyError, RuntimeError, TypeError, ValueError) as error:
            if is_out_of_memory(error):
                raise
            raise TextmiError(
                f"The checkpoint {path} is damaged ({error}). Delete it to train from the start."
            ) from None

    def _restore_learner(self, learner: Learner, number: int, tensors: Weights) -> None:
        learner.network.load_state_dict(under(f"weights/{number}/", tensors))
        saved = learner.optimiser.state_dict()
        for place, _ in enumerate(learner.network.parameters()):
            if moments := under(f"optimiser/{number}/{place}/", tensors):
                saved["state"][place] = moments
        learner.optimiser.load_state_dict(saved)
        for role in learner.roles:
            if weights := under(f"best/{role}/", tensors):
                self.best[role] = weights


def snapshot(learner: Learner) -> Weights:
    weights = learner.network.state_dict()
    return {name: weights[name].to(torch.device("cpu"), copy=True) for name in weights}
