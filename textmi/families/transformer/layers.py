"""Attention and the block around it. Shapes: B pairs, L steps, W the width, H heads of size D."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

from textmi.families.transformer.config import TransformerConfig
from textmi.training.products import FasterLinear as Linear

ROTARY_BASE = 10_000.0


class Keyed(NamedTuple):
    keys: Tensor  # (B, H, L, D)
    values: Tensor  # (B, H, L, D)


def rotated(heads: Tensor, first_step: int) -> Tensor:
    """Rotary positions (Su et al. 2021): a score then depends on the distance between two steps."""
    steps, half = heads.shape[2], heads.shape[3] // 2
    places = torch.arange(first_step, first_step + steps, device=heads.device)
    angles = places[:, None] * ROTARY_BASE ** (torch.arange(half, device=heads.device) / -half)
    cos, sin, (one, other) = angles.cos(), angles.sin(), heads.chunk(2, -1)
    return torch.cat([one * cos - other * sin, one * sin + other * cos], -1)


class Attention(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.norm = nn.LayerNorm(width)
        self.to_queries = Linear(width, width)
        self.to_keyed = Linear(width, 2 * width, bias=False)
        self.out = Linear(width, width, bias=False)
        nn.init.zeros_(self.out.weight)  # so that each block starts as the identity

    def keyed(self, states: Tensor, first_step: int = 0) -> Keyed:
        keys, values = map(self._by_head, self.to_keyed(states).chunk(2, -1))
        return Keyed(rotated(keys, first_step), values)

    def forward(
        self, normed: Tensor, keyed: Keyed, visible: Tensor | None, first_step: int
    ) -> Tensor:
        """Without `visible` (B, 1, 1, L), a step sees itself and those before it."""
        queries = rotated(self._by_head(self.to_queries(normed)), first_step)
        is_causal = visible is None and first_step == 0
        mixed = scaled_dot_product_attention(queries, *keyed, visible, is_causal=is_causal)
        return self.out(mixed.transpose(1, 2).flatten(2))

    def _by_head(self, states: Tensor) -> Tensor:
        return states.unflatten(2, (self.heads, -1)).transpose(1, 2)


class FeedForward(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.width)
        self.up = Linear(config.width, config.inner_ratio * config.width)
        self.down = Linear(config.inner_ratio * config.width, config.width, bias=False)
        nn.init.zeros_(self.down.weight)

    def forward(self, states: Tensor) -> Tensor:
        return self.down(gelu(self.up(self.norm(states))))
