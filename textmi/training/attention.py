"""Attention by plain products, for bf16 on a CPU. Shapes: B rows of T queries, S keys of size D.

There torch's own kernel takes two or three times as long, and its gradient up to ten times.
"""

import math

import torch
from torch import Tensor

BLOCK_QUERIES = 128
"""Their scores stay in a processor's cache."""


def suits_products(device: torch.device, dtype: torch.dtype) -> bool:
    return device.type == "cpu" and dtype == torch.bfloat16


def bias_of(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """From (B or 1, 1, T or 1, S), to what is added to the scores."""
    return visible.new_zeros(visible.shape, dtype=dtype).masked_fill_(~visible, -math.inf)[:, None]


def by_products(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, is_causal: bool
) -> Tensor:
    """Each is (B, heads, T or S, D), and several heads of queries may share one of keys.

    `is_causal` says that `bias` hides all later keys, which a block can then leave out.
    Return (B, T, heads * D).
    """
    _, _, width, size = query.shape
    grouped = query.unflatten(1, (key.shape[1], -1)) * size**-0.5
    key, value = key.contiguous(), value.contiguous()
    blocks = []
    for start in range(0, width, BLOCK_QUERIES):
        queries = slice(start, start + BLOCK_QUERIES)
        keys = slice(key.shape[2] - width + queries.stop if is_causal else None)
        block = grouped[:, :, :, queries]
        scores = (block.flatten(2, 3) @ key[:, :, keys].mT).unflatten(2, block.shape[2:4])
        if bias is not None:
            scores.add_(bias.expand(-1, -1, -1, width, -1)[..., queries, keys])
        attended = (scores.softmax(-1).flatten(2, 3) @ value[:, :, keys]).view(block.shape)
        blocks.append(attended.permute(0, 3, 1, 2, 4))
    return torch.cat(blocks, 1).flatten(2)
