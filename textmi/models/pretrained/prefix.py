"""A causal model that scores many continuations of one prefix, which it reads once."""

import copy
import inspect
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from textmi.errors import option
from textmi.models.pretrained.base import Base
from textmi.models.pretrained.reading import BATCH_TOKENS, Item, TargetCosts
from textmi.training.devices import full_precision, out_of_memory_means

BATCH_PREFIX_TOKENS = 16_384  # each row of a batch holds a copy of the prefix's keys and values
_TRIAL: list[Item] = [((5,), (6, 7)), ((8,), (9, 10))]


class AfterPrefix:
    def __init__(self, base: Base, prefix: Sequence[int]) -> None:
        self._base, self._prefix = base, tuple(prefix)
        # transformers renamed it during version 5.
        renamed = "cache" in inspect.signature(base.network.forward).parameters
        self._keyword = "cache" if renamed else "past_key_values"
        self._cache = self._read() if len(prefix) > 1 else None

    @torch.no_grad()
    @full_precision()
    def _read(self) -> Any:
        """All but its last token. None where the keys and values cannot be reused."""
        network = self._base.network
        try:
            ids = torch.tensor([self._prefix[:-1]], device=network.device)
            cache = getattr(network(ids, use_cache=True), self._keyword)
            found = self._batch_bits(cache, _TRIAL)
        except Exception:  # recurrent and hybrid models fail at this in many ways
            return None
        # Some do not fail, and are wrong.
        return cache if np.allclose(found[0], self._afresh(_TRIAL[:1])[0], atol=0.01) else None

    def bits(self, items: Sequence[Item]) -> list[NDArray[np.float64]]:
        if self._cache is None:
            return self._afresh(items)
        results: dict[int, NDArray[np.float64]] = {}
        with out_of_memory_means(f"Use fewer {option('examples')} or a smaller model."):
            for rows in _batches([len(a) + len(b) for a, b in items], len(self._prefix)):
                found = self._batch_bits(self._cache, [items[row] for row in rows])
                results |= zip(rows, found, strict=True)
        return [results[row] for row in range(len(items))]

    def _afresh(self, items: Sequence[Item]) -> list[NDArray[np.float64]]:
        return TargetCosts(self._base).bits(
            [(self._prefix + read, target) for read, target in items]
        )

    @torch.no_grad()
    @full_precision()
    def _batch_bits(self, cache: Any, items: Sequence[Item]) -> list[NDArray[np.float64]]:
        texts = [self._prefix[-1:] + read + target for read, target in items]
        width, network = max(map(len, texts)), self._base.network
        padded = [text + text[-1:] * (width - len(text)) for text in texts]
        ids = torch.tensor(padded, device=network.device)
        cache = copy.deepcopy(cache)
        cache.batch_repeat_interleave(len(ids))
        mask = ids.new_ones(len(ids), len(self._prefix) - 1 + width)
        logits = network(ids, attention_mask=mask, **{self._keyword: cache}).logits[:, :-1]
        chosen = logits.gather(2, ids[:, 1:, None])[..., 0]
        bits = (logits.logsumexp(2) - chosen).cpu().double().numpy() / math.log(2)
        return [row[len(a) : len(a) + len(b)] for row, (a, b) in zip(bits, items, strict=True)]


def _batches(lengths: list[int], prefix_tokens: int) -> Iterator[list[int]]:
    order = sorted(range(len(lengths)), key=lambda row: -lengths[row])
    start = 0
    while start < len(order):
        fitting = BATCH_TOKENS // lengths[order[start]], BATCH_PREFIX_TOKENS // prefix_tokens
        size = max(1, min(fitting))
        yield order[start : start + size]
        start += size
