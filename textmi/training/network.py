"""All that training knows of a network."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from textmi.training.batch import Batch, bucket_size

Noise = tuple[Tensor | None, ...]
"""A step's random numbers, such as dropout masks. Each has the pairs as its second dimension."""


def dropout_masks(
    shape: Sequence[int],
    rate: float,
    generator: torch.Generator | None,
    device: torch.device,
    in_16_bits: bool = False,
) -> Tensor:
    """Each value is 0 with that chance, and their mean is 1.

    A CPU draws on one thread, which holds up a step in bf16. `in_16_bits` takes half the draws.
    """
    if not (in_16_bits and device.type == "cpu"):
        return torch.rand(shape, generator=generator, device=device).ge_(rate).div_(1 - rate)
    count = math.prod(shape)
    draws = torch.empty(-(-count // 4), dtype=torch.int64)
    levels = draws.random_(-(2**63), None, generator=generator).view(torch.int16)[:count]
    return levels.float().ge_((rate - 0.5) * 2**16).div_(1 - rate).view(shape)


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


def shard_of(inputs: StepInputs, place: int, count: int, weight: int = 1) -> StepInputs:
    """Every `count`-th pair from `place`. If there is none, the first pair with no weight."""
    has_pairs = place < inputs.shares.shape[1]
    pairs = slice(place, None, count) if has_pairs else slice(1)
    weighted = inputs._replace(shares=inputs.shares * (weight * has_pairs))
    return StepInputs.of(
        [
            None if part is None else part[pairs] if part.dim() == 1 else part[:, pairs]
            for part in weighted.tensors()
        ]
    )


def with_pairs(inputs: StepInputs, multiple: int) -> StepInputs:
    """Padded to its `bucket_size` of pairs, by copies of the last that have no weight."""
    count = inputs.shares.shape[1]
    if (size := bucket_size(count, multiple)) == count:
        return inputs
    places = torch.arange(size, device=inputs.shares.device)
    rows = places.clamp(max=count - 1)
    padded = StepInputs.of(
        [None if t is None else t.index_select(min(1, t.dim() - 1), rows) for t in inputs.tensors()]
    )
    return padded._replace(shares=padded.shares * (places < count))


class Speedups(NamedTuple):
    """With neither, a network computes its plain reference on a GPU."""

    fused: bool = False
    """The device's own kernels, such as cuDNN's."""
    bf16: bool = False
    """For the large products."""


class Trainable(nn.Module, ABC):
    speedups = Speedups()
    may_skip_weights = False
    """Whether a step may leave some of them unused, which the other ranks must then be told."""

    def for_path_check(self, inputs: StepInputs) -> StepInputs:
        """Less any noise that would differ between the paths."""
        return inputs

    def in_its_precision(self) -> torch.autocast:
        # Cached casts would go stale inside a CUDA graph.
        kind = "cpu" if self.device.type == "meta" else self.device.type
        return torch.autocast(kind, torch.bfloat16, self.speedups.bf16, cache_enabled=False)

    @property
    def gains_by_bf16(self) -> bool:
        """Even on a CPU."""
        return False

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def token_tables(self) -> list[nn.Parameter]:
        """They have a learning rate of their own, since a batch holds few of their rows."""
        return []

    @abstractmethod
    def draw_noise(self, batch: Batch, generator: torch.Generator) -> Noise:
        """Drawn ahead for the whole batch, so that both roles and every rank get the same."""

    @abstractmethod
    def training_loss(self, inputs: StepInputs, reads_source: bool) -> Tensor:
        """The sum over target tokens of their shares times their nats."""
