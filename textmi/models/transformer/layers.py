"""Settings and blocks. Shapes: B pairs, L steps, W the width, H heads of size D."""

from typing import NamedTuple, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

from textmi.models.seq2seq.network import Seq2SeqConfig
from textmi.training.attention import bias_of, by_products, suits_products
from textmi.training.products import FasterLinear as Linear
from textmi.training.products import widened


class TransformerConfig(Seq2SeqConfig):
    encoder_layers: int = Field(2, ge=1, le=48)
    decoder_layers: int = Field(3, ge=1, le=48)
    heads: int = Field(4, ge=1, le=128)
    inner_ratio: int = Field(2, ge=1, le=8)

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError("width must be a multiple of twice the number of heads")
        return self


ROTARY_BASE = 10_000.0
MAX_HELD_SCORES = 1 << 19
"""Of one head on one pair. Longer texts are left to a kernel that holds few of them at once."""


class Keyed(NamedTuple):
    keys: Tensor  # (B, H, L, D)
    values: Tensor  # (B, H, L, D)


def turns_for(config: TransformerConfig, states: Tensor, first_step: int = 0) -> Tensor:
    """Rotary positions (Su et al. 2021), as (L, W / 2) complex numbers of length 1."""
    half, device = config.width // config.heads // 2, states.device
    places = torch.arange(first_step, first_step + states.shape[1], device=device)
    angles = places[:, None] * ROTARY_BASE ** (torch.arange(half, device=device) / -half)
    return torch.complex(angles.cos(), angles.sin()).repeat(1, config.heads)


def rotated(states: Tensor, turns: Tensor) -> Tensor:
    """(B, L, W), each pair of channels turned: a score then depends on two steps' distance."""
    wide = widened(states)  # bf16 has no complex form
    turned = torch.view_as_complex(wide.unflatten(2, (-1, 2))) * turns
    return torch.view_as_real(turned).flatten(2).to(states.dtype)


def for_products(states: Tensor) -> Tensor:
    """Cast once, where autocast would do it again for each product that reads them."""
    is_rounded = states.is_cpu and torch.is_autocast_enabled("cpu")
    return states.bfloat16() if is_rounded else states


class Attention(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.norm = nn.LayerNorm(width)
        self.to_queries = Linear(width, width)
        self.to_keyed = Linear(width, 2 * width, bias=False)
        self.out = Linear(width, width, bias=False)
        nn.init.zeros_(self.out.weight)  # so that each block starts as the identity

    def normed(self, states: Tensor) -> Tensor:
        return for_products(self.norm(states))

    def keyed(self, states: Tensor, turns: Tensor) -> Keyed:
        keys, values = self.to_keyed(states).chunk(2, -1)
        return Keyed(self._by_head(rotated(keys, turns)), self._by_head(values))

    def forward(
        self, normed: Tensor, keyed: Keyed, visible: Tensor | None, turns: Tensor
    ) -> Tensor:
        """Without `visible` (B, 1, 1, L), a step sees itself and those before it."""
        queries = self._by_head(rotated(self.to_queries(normed), turns))
        is_causal = visible is None and normed.shape[1] == keyed.keys.shape[2]
        scores_a_head = normed.shape[1] * keyed.keys.shape[2]
        if suits_products(queries.device, queries.dtype) and scores_a_head <= MAX_HELD_SCORES:
            if is_causal:
                visible = torch.ones(1, 1, *[normed.shape[1]] * 2, dtype=torch.bool).tril_()
            bias = None if visible is None else bias_of(visible, queries.dtype)
            return self.out(by_products(queries, *keyed, bias, is_causal))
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
