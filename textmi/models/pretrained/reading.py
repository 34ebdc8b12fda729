"""What targets cost under a pretrained network, with its own weights or with others."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import cross_entropy, pad

from textmi.models.pretrained.base import BATCH_TOKENS, Base
from textmi.models.pretrained.framing import SEGMENT, Framed
from textmi.models.pretrained.llama import Item, Llama, Products
from textmi.scorer import TokenBits
from textmi.training.batch import batches_by_length
from textmi.training.devices import (
    Part,
    Result,
    full_precision,
    in_halves,
    out_of_memory_means,
    side_by_side,
)

Costs = Callable[[Sequence[Item]], list[NDArray[np.float64]]]
_IGNORED = -100


@dataclass(frozen=True)
class TargetCosts:
    base: Base
    weights: Mapping[str, Tensor] = field(default_factory=dict)
    """They stand in for the base's own during a call, so that both roles share one base."""

    @property
    def llama(self) -> Llama | None:
        return self.base.llama if all(".lora_" in name for name in self.weights) else None

    def nats(self, items: Sequence[Item], bf16: bool = False) -> Tensor:
        """Of each target token, one item after another."""
        wanted = torch.tensor([n for _, ids in items for n in ids], device=self.base.network.device)
        if llama := self.llama:
            return llama.nats(items, self.weights, wanted, bf16)
        return cross_entropy(self._target_logits(items).float(), wanted, reduction="none")

    def logit_chunks(self, items: Sequence[Item]) -> Iterable[Tensor]:
        """Before each target token, some steps at a time."""
        llama = self.llama
        return llama.logit_chunks(items, self.weights) if llama else [self._target_logits(items)]

    def states(self, items: Sequence[Item], products: Products = "fp32") -> Tensor:
        """Return what a causal model's output layer reads before each target token."""
        if llama := self.llama:
            return llama.states(items, self.weights, products)
        runs = groupby(items, partial(is_long, self.base))
        return torch.cat([self._plain_states(list(run), long) for long, run in runs])

    def _plain_states(self, items: Sequence[Item], long: bool) -> Tensor:
        texts, scored = self._scored_places(items, long)
        states = []

        def keep(_: object, inputs: tuple[Tensor, ...]) -> Tensor:
            states.append(inputs[0][scored])
            return inputs[0][:, :1]  # the layer's own output is not needed

        with self.base.network.get_output_embeddings().register_forward_pre_hook(keep):
            self._logits(texts)
        return states[0].float()

    def _target_logits(self, items: Sequence[Item]) -> Tensor:
        reads, targets = zip(*items, strict=True)
        if self.base.kind != "causal":
            is_label = self.base.kind == "classifier"
            return self.label_logits(reads) if is_label else self._decoded(reads, targets)
        runs = groupby(items, partial(is_long, self.base))
        parts = [self._continuations([*run], long) for long, run in runs]
        return torch.cat(parts) if parts[1:] else parts[0]

    def label_logits(self, reads: Sequence[tuple[int, ...]]) -> Tensor:
        places = {read: place for place, read in enumerate(dict.fromkeys(reads))}
        return self._logits([*places])[[places[read] for read in reads]]

    @torch.no_grad()
    @full_precision()
    def bits(self, items: Sequence[Item]) -> list[NDArray[np.float64]]:
        with out_of_memory_means("Use shorter texts or a smaller model."):
            return self.by_batch(partial(in_halves, self._batch_bits), items, items)

    def by_batch(
        self,
        work: Callable[[Sequence[Part]], list[Result]],
        parts: Sequence[Part],
        items: Sequence[Item],
    ) -> list[Result]:
        """What `work` gives for each of `parts`, which are batched as their `items` are."""
        self.base.network.eval()
        batches, device = self.batches(items), self.base.network.device
        chosen = [[parts[row] for row in rows] for rows in batches]
        # The plain path swaps the network's weights during a call, so it takes one at a time.
        found = side_by_side(work, chosen, device) if self.llama else map(work, chosen)
        results = dict(zip(chain(*batches), chain(*found), strict=True))
        return [results[row] for row in range(len(items))]

    def _batch_bits(self, items: Sequence[Item]) -> list[NDArray[np.float64]]:
        bits = self.nats(items).cpu().double().numpy() / math.log(2)
        return np.split(bits, np.cumsum([len(target) for _, target in items])[:-1])

    def batches(self, items: Sequence[Item]) -> list[NDArray[np.intp]]:
        if self.llama:
            return _packed_batches(items)
        lengths = np.array([len(read) + len(target) for read, target in items], int)
        tokens = int(BATCH_TOKENS * self.base.batch_scale())
        return batches_by_length(lengths, lengths, max_tokens=tokens, max_pairs=tokens)

    def _decoded(self, reads: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> Tensor:
        before, after = self.base.forced
        labels, real = self.padded([[*before, *target, *after] for target in targets])
        logits = self._logits(reads, labels=labels.masked_fill(~real, _IGNORED))
        scored = self.padded(targets)[1]
        return logits[:, len(before) : len(before) + scored.shape[1]][scored]

    def _continuations(self, items: Sequence[Item], long: bool) -> Tensor:
        """The output layer is a large part of a small model, so it gets only the targets' steps."""
        texts, scored = self._scored_places(items, long)
        layer = self.base.network.get_output_embeddings()
        with layer.register_forward_pre_hook(lambda _, inputs: inputs[0][scored][None]):
            logits = self._logits(texts)
        return logits[scored] if logits.shape[:2] == scored.shape else logits[0]

    def _scored_places(
        self, items: Sequence[Item], long: bool
    ) -> tuple[list[tuple[int, ...]], Tensor]:
        """Return the texts to read, and which of their padded places predict a target token."""
        texts = [read + target[:-1] for read, target in items]
        real = self.padded(texts)[1]
        firsts = torch.tensor([len(read) - 1 for read, _ in items], device=real.device)
        scored = real & (torch.arange(real.shape[1], device=real.device) >= firsts[:, None])
        if long:  # the last token predicts nothing, but may be what makes its text long
            texts, scored = [read + target for read, target in items], pad(scored, (0, 1))
        return texts, scored

    def _logits(self, texts: Sequence[Sequence[int]], **more: Any) -> Tensor:
        ids, real = self.padded(texts)
        more |= {"input_ids": ids, "attention_mask": real.long()}
        if self.base.kind != "classifier":
            more["use_cache"] = False
        elif max(map(max, texts)) >= SEGMENT:
            more |= {"input_ids": ids % SEGMENT, "token_type_ids": ids // SEGMENT}
        return functional_call(self.base.network, dict(self.weights), (), more).logits

    def padded(self, texts: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """On the right, where a causal model's earlier positions cannot see it."""
        width, device = max(map(len, texts)), self.base.network.device
        ids = torch.tensor([[*text, *[text[-1]] * (width - len(text))] for text in texts])
        real = torch.arange(width) < torch.tensor([len(text) for text in texts])[:, None]
        return ids.to(device), real.to(device)


def _packed_batches(items: Sequence[Item]) -> list[NDArray[np.intp]]:
    """The targets of one text stay together, and it counts once."""
    order = sorted(
        range(len(items)), key=lambda n: (len(items[n][0]), items[n][0], len(items[n][1]))
    )
    batches: list[list[int]] = []
    tokens, last_read = 0, None
    for row in order:
        read, target = items[row]
        tokens += len(target) + len(read) * (read != last_read)
        if not batches or tokens > BATCH_TOKENS + len(read):
            batches.append([])
            tokens = len(read) + len(target)
        batches[-1].append(row)
        last_read = read
    return [*map(np.array, batches)]


def is_long(base: Base, item: Item) -> bool:
    """Long and short texts must not share a pass."""
    return sum(map(len, item)) > base.short_tokens


def both_roles(
    base: Base, frames: Sequence[Framed], max_tokens: int, marginal: Costs, conditional: Costs
) -> list[TokenBits | None]:
    """None for a pair that needs more positions than `max_tokens`."""
    fitting = [frame for frame in frames if frame.length <= max_tokens]
    alone = _once_each(marginal, ((frame.alone, frame.target) for frame in fitting))
    informed = _once_each(conditional, ((frame.informed, frame.target) for frame in fitting))
    tokeniser = base.tokeniser
    # GPT-2 names its end token as its unknown one too, and has no unknown words.
    has_unknown = base.kind != "classifier" and tokeniser.unk_token_id != tokeniser.eos_token_id
    unknown = tokeniser.unk_token_id if has_unknown else -1
    found = (
        TokenBits(first, second, frame.ends, frame.target.count(unknown))
        for first, second, frame in zip(alone, informed, fitting, strict=True)
    )
    return [next(found) if frame.length <= max_tokens else None for frame in frames]


def _once_each(
    costs: Costs, lists: Iterable[tuple[list[int], list[int]]]
) -> list[NDArray[np.float64]]:
    items = [(tuple(read), tuple(target)) for read, target in lists]
    distinct = sorted(set(items))  # so that a text's labels fall in one batch
    found = dict(zip(distinct, costs(distinct), strict=True))
    return [found[item] for item in items]
