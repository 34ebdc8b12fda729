"""Causal attention for Llama's quick path. Shapes: B rows of T queries, and S keys of size D."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from textmi.models.pretrained.packing import Packed

BLOCK_QUERIES = 128
"""Their scores stay in a processor's cache, and keys after the last of them are left out."""


class Attention:
    """For one batch, after a prefix that every token sees."""

    def __init__(self, packed: Packed, prefix_tokens: int, dtype: torch.dtype) -> None:
        self._visible, self._bias = packed.visible, None
        # torch's own kernel for a CPU takes two or three times as long as products in bf16.
        by_products = packed.grid.is_cpu and dtype == torch.bfloat16
        if self._visible is None and (prefix_tokens or by_products):
            width = packed.grid.shape[1]
            self._visible = packed.grid.new_ones((1, 1, width, width), dtype=torch.bool).tril()
        if self._visible is not None:
            self._visible = pad(self._visible, (prefix_tokens, 0), value=True)
            if by_products:
                zeros = torch.zeros(self._visible.shape, dtype=dtype)
                self._bias = zeros.masked_fill_(~self._visible, -math.inf)[:, None]

    def __call__(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Each is (B, heads, T or S, D), and several heads of queries share one of keys.

        Return what each place of the flattened grid finds.
        """
        if self._bias is not None:
            return _by_products(query, key, value, self._bias)
        if not query.is_cpu:  # not all of CUDA's kernels take shared keys
            group = query.shape[1] // key.shape[1]
            key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
        is_causal = self._visible is None
        attended = scaled_dot_product_attention(
            query, key, value, self._visible, is_causal=is_causal, enable_gqa=query.is_cpu
        )
        return attended.transpose(1, 2).flatten(2).flatten(0, 1)


def _by_products(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    """`bias` is (B or 1, 1, 1, T, S)."""
    _, _, width, size = query.shape
    grouped = query.unflatten(1, (key.shape[1], -1)) / math.sqrt(size)
    key, value = key.contiguous(), value.contiguous()
    blocks = []
    for start in range(0, width, BLOCK_QUERIES):
        queries = slice(start, start + BLOCK_QUERIES)
        keys = slice(key.shape[2] - width + queries.stop)
        block = grouped[:, :, :, queries]
        scores = (block.flatten(2, 3) @ key[:, :, keys].mT).unflatten(2, block.shape[2:4])
        weights = scores.add_(bias[..., queries, keys]).softmax(-1)
        attended = (weights.flatten(2, 3) @ value[:, :, keys]).view(block.shape)
        blocks.append(attended.permute(0, 3, 1, 2, 4))
    return torch.cat(blocks, 1).flatten(2).flatten(0, 1)
