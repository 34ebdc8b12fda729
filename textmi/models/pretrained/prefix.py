"""A causal model that scores many continuations of one prefix, which it reads once."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from textmi.errors import option
from textmi.models.batching import run_in_batches
from textmi.models.pretrained.base import BATCH_TOKENS
from textmi.models.pretrained.packing import Item, length_of
from textmi.models.pretrained.reading import TargetCosts, is_long
from textmi.training.devices import full_precision, out_of_memory_means

BATCH_PREFIX_TOKENS = 16_384  # each row of a batch holds a copy of the prefix's keys and values
_TRIAL: list[Item] = [((5,), (6, 7)), ((8,), (9, 10))]


class AfterExamples:
    """The examples' last tokens may depend on what follows them, so the prefix is found anew for
    each call: it is what the texts share with a `usual` one."""

    def __init__(self, model: TargetCosts, usual: Sequence[int]) -> None:
        self._model, self._usual = model, tuple(usual)
        self._kind = _AfterQuickPrefix if model.llama else _AfterPrefix
        self._reader = self._kind(model, ())

    def bits(self, items: Sequence[Item]) -> list[NDArray[np.float64]]:
        places = zip(self._usual, *(read for read, _ in items), strict=False)
        prefix = tuple(ids[0] for ids in takewhile(lambda ids: len({*ids}) == 1, places))
        if items and prefix != self._reader.prefix:
            self._reader = self._kind(self._model, prefix)
        return self._reader.bits(items)


class _AfterQuickPrefix:
    """Each item keeps the prefix's last token, since its first target token may follow that."""

    @torch.no_grad()
    @full_precision()
    def __init__(self, model: TargetCosts, prefix: tuple[int, ...]) -> None:
        self._model, self.prefix = model, prefix
        if model.llama and len(prefix) > 1:
            with out_of_memory_means(_remedy()):
                read = model.llama.read_prefix(prefix[:-1], model.products)
            self._model = replace(model, prefix=read)

    def bits(self, items: Sequence[Item]) -> list[NDArray[np.float64]]:
        known = max(0, len(self.prefix) - 1)
        return self._model.bits([(read[known:], target) for read, target in items])


class _AfterPrefix:
    """By the library's own cache of keys and values."""

    def __init__(self, model: TargetCosts, prefix: tuple[int, ...]) -> None:
        self._model, self._base, self.prefix = model, model.base, prefix
        self._keyword = model.base.cache_keyword
        self._cache = self._read() if len(prefix) > 1 else None

    @torch.no_grad()
    @full_precision()
    def _read(self) -> Any:
        """All but its last token. None where the keys and values cannot be reused."""
        network = self._base.network
        try:
            ids = torch.tensor([self.prefix[:-1]], device=network.device)
            cache = getattr(network(ids, use_cache=True), self._keyword)
            found = self._batch_bits(cache, _TRIAL)
        except Exception:  # recurrent and hybrid models fail at this in many ways
            return None
        # Some do not fail, and are wrong.
        read, target = _TRIAL[0]
        (afresh,) = self._model.bits([(self.prefix + read, target)])
        return cache if np.allclose(found[0], afresh, atol=0.01) else None

    def bits(self, items: Sequence[Item]) -> list[NDArray[np.float64]]:
        long_prefix = is_long(self._base, (self.prefix[:-1], ()))
        rests = {
            item: (item[0][len(self.prefix) :], item[1])
            for item in items
            if self._cache is not None and is_long(self._base, item) == long_prefix
        }
        others = [item for item in items if item not in rests]
        results = dict(zip(others, self._model.bits(others), strict=True))
        lengths = [length_of(rest) for rest in rests.values()]
        bits = run_in_batches(
            partial(self._batch_bits, self._cache),
            list(rests.values()),
            list(_batches(lengths, len(self.prefix), self._base.batch_scale())),
            self._base.network.device,
            remedy=_remedy(),
            is_thread_safe=False,
        )
        results |= zip(rests, bits, strict=True)
        return [results[item] for item in items]

    @torch.no_grad()
    @full_precision()
    def _batch_bits(self, cache: Any, items: Sequence[Item]) -> list[NDArray[np.float64]]:
        texts = [self.prefix[-1:] + read + target for read, target in items]
        width, network = max(map(len, texts)), self._base.network
        padded = [text + text[-1:] * (width - len(text)) for text in texts]
        ids = torch.tensor(padded, device=network.device)
        cache = copy.deepcopy(cache)
        cache.batch_repeat_interleave(len(ids))
        mask = ids.new_ones(len(ids), len(self.prefix) - 1 + width)
        logits = network(ids, attention_mask=mask, **{self._keyword: cache}).logits[:, :-1]
        steps = [row[len(a) : len(a) + len(b)] for row, (a, b) in zip(logits, items, strict=True)]
        return self._model.bits_from([torch.cat(steps).float()], items)


def _remedy() -> str:
    return f"Use fewer {option('examples')} or a smaller model."


def _batches(lengths: list[int], prefix_tokens: int, scale: float) -> Iterator[NDArray[np.intp]]:
    order = sorted(range(len(lengths)), key=lambda row: -lengths[row])
    start = 0
    while start < len(order):
        fitting = BATCH_TOKENS / lengths[order[start]], BATCH_PREFIX_TOKENS / prefix_tokens
        size = max(1, int(min(scale * fitting[0], fitting[1])))
        yield np.array(order[start : start + size])
        start += size
