"""Causal attention for Llama's quick path. Shapes: B rows of T queries, and S keys of size D."""

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from textmi.models.pretrained.packing import Packed
from textmi.training.attention import bias_of, by_products, suits_products


class Attention:
    """For one batch, after a prefix that every token sees."""

    def __init__(self, packed: Packed, prefix_tokens: int, dtype: torch.dtype) -> None:
        self._visible, self._bias = packed.visible, None
        is_by_products = suits_products(packed.grid.device, dtype)
        if self._visible is None and (prefix_tokens or is_by_products):
            width = packed.grid.shape[1]
            self._visible = packed.grid.new_ones((1, 1, width, width), dtype=torch.bool).tril()
        if self._visible is not None:
            self._visible = pad(self._visible, (prefix_tokens, 0), value=True)
            if is_by_products:
                self._bias = bias_of(self._visible, dtype)

    def __call__(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Each is (B, heads, T or S, D), and several heads of queries share one of keys.

        Return what each place of the flattened grid finds.
        """
        if self._bias is not None:
            return by_products(query, key, value, self._bias, is_causal=True).flatten(0, 1)
        if not query.is_cpu:  # not all of CUDA's kernels take shared keys
            group = query.shape[1] // key.shape[1]
            key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
        is_causal = self._visible is None
        attended = scaled_dot_product_attention(
            query, key, value, self._visible, is_causal=is_causal, enable_gqa=query.is_cpu
        )
        return attended.transpose(1, 2).flatten(2).flatten(0, 1)
