"""Step-wise dropout. Masks are drawn ahead, so that every path can be given the same ones."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from textmi.tokens.batch import Batch
from textmi.training.network import Noise


@dataclass(frozen=True)
class Masks:
    """One side's masks, each (length, B, width) and afresh at each step. None keeps everything."""

    embedding: Tensor | None = None
    between_layers: Tensor | None = None
    output: Tensor | None = None


@dataclass(frozen=True)
class Dropout:
    source: Masks = Masks()
    target: Masks = Masks()

    @classmethod
    def draw(cls, batch: Batch, width: int, rate: float, generator: torch.Generator | None) -> Self:
        if rate == 0:
            return cls()

        def side(ids: Tensor) -> Masks:
            uniform = torch.rand((3, *ids.shape, width), generator=generator, device=ids.device)
            return Masks(*uniform.ge_(rate).div_(1 - rate))

        return cls(target=side(batch.target), source=side(batch.source))

    @classmethod
    def of(cls, noise: Noise, source_steps: int) -> Self:
        """A role that reads only the start of the source takes the start of its masks."""
        source = (None if mask is None else mask[:source_steps] for mask in noise[:3])
        return cls(Masks(*source), Masks(*noise[3:]))

    @property
    def noise(self) -> Noise:
        return (*vars(self.source).values(), *vars(self.target).values())


NO_DROPOUT = Dropout()


def drop(values: Tensor, mask: Tensor | None, step: int | slice = slice(None)) -> Tensor:
    return values if mask is None else values * mask[step]
