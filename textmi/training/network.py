"""All that training knows of a network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from textmi.tokens.batch import Batch

Noise = tuple[Tensor | None, ...]
"""A step's random numbers, such as dropout masks. Each has the pairs as its second dimension."""


class StepInputs(NamedTuple):
    batch: Batch
    noise: Noise
    shares: Tensor
    """(T, B): each token's weight in the loss."""

    def tensors(self) -> list[Tensor | None]:
        return [*vars(self.batch).values(), *self.noise, self.shares]

    @classmethod
    def of(cls, tensors: Sequence[Any]) -> Self:
        return cls(Batch(*tensors[:5]), tuple(tensors[5:-1]), tensors[-1])


class Trainable(nn.Module, ABC):
    embedding: nn.Parameter
    """It has a learning rate of its own, since a batch holds few of its rows."""

    @abstractmethod
    def draw_noise(self, batch: Batch, generator: torch.Generator) -> Noise:
        """Drawn ahead for the whole batch, so that both roles and every rank get the same."""

    @abstractmethod
    def training_loss(self, inputs: StepInputs, reads_source: bool) -> Tensor:
        """The sum over target tokens of their shares times their nats."""
