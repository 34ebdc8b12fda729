"""A causal model that continues several texts, a token at a time."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import pad

from textmi.models.pretrained.reading import TargetCosts


class Continuing:
    def __init__(self, model: TargetCosts, texts: Sequence[Sequence[int]]) -> None:
        self._model, self._cache = model, None
        self.states: Tensor
        """(N, width): what the output layer read for the last logits."""
        # Padded on the left, so that all texts end together.
        ids, real = model.padded([text[::-1] for text in texts])
        self._real = real.flip(1).long()
        self._first = self._read(ids.flip(1))

    def logits(self, tokens: Tensor | None) -> Tensor:
        """(N, V) after one more token for each text; or, at first, after none."""
        if tokens is None:
            return self._first
        self._real = pad(self._real, (0, 1), value=1)
        return self._read(tokens[:, None])

    def keep(self, rows: Tensor) -> None:
        self._real, self._first = self._real[rows], self._first[rows]
        self.states = self.states[rows]
        self._cache.reorder_cache(rows)  # type: ignore[attr-defined]

    @torch.no_grad()
    def _read(self, ids: Tensor) -> Tensor:
        base = self._model.base
        inputs: dict[str, Any] = {
            "attention_mask": self._real,
            "position_ids": (self._real.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :],
            "use_cache": True,
            "logits_to_keep": 1,
            base.cache_keyword: self._cache,
        }

        def keep_states(_: object, read: tuple[Tensor, ...]) -> None:
            self.states = read[0][:, -1].float()

        with base.network.get_output_embeddings().register_forward_pre_hook(keep_states):
            found = functional_call(base.network.eval(), dict(self._model.weights), (ids,), inputs)
        self._cache = found[base.cache_keyword]
        return found.logits[:, -1].float()
