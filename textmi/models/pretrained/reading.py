"""What targets cost under a pretrained network, with its own weights or with others."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import cross_entropy, pad

from textmi.models.batching import once_each, run_in_batches
from textmi.models.pretrained.base import BATCH_TOKENS, Base
from textmi.models.pretrained.framing import SEGMENT, Framed
from textmi.models.pretrained.llama import Llama, Prefix, Products
from textmi.models.pretrained.packing import Item, Packed, answers_of, length_of, packed_batches
from textmi.scorer import ScorerInfo, TokenBits
from textmi.training.batch import batches_by_length
from textmi.training.devices import (
    Part,
    Result,
    has_bf16,
    is_accelerator,
    to_device,
)
from textmi.training.path_check import about_slower_paths
from textmi.training.products import FrozenMatrix

Costs = Callable[[Sequence[Item]], list[NDArray[np.float64]]]
BF16_FROM_WIDTH = 256
"""A narrower model gains nothing by it."""
CHUNK_STEPS, GPU_CHUNK_STEPS = 256, 2048
CACHED_STEPS = 32
PREFIXED_ROW_TOKENS = 128
"""Each row of attention holds a copy of the prefix, so short texts share rows."""
MEMORY_REMEDY = "Use shorter texts or a smaller model."
_IGNORED = -100


@dataclass(frozen=True)
class TargetCosts:
    base: Base
    weights: Mapping[str, Tensor] = field(default_factory=dict)
    """They stand in for the base's own during a call, so that both roles share one base."""
    may_round: bool = False
    """Whether it may score in bf16. If so, those weights must not change."""
    prefix: Prefix | None = None
    """What Llama's quick path has read before every item."""

    @property
    def device(self) -> torch.device:
        return self.base.network.device

    @property
    def llama(self) -> Llama | None:
        return self.base.llama if all(".lora_" in name for name in self.weights) else None

    @property
    def has_bf16_path(self) -> bool:
        width = self.base.network.get_input_embeddings().weight.shape[1]
        return width >= BF16_FROM_WIDTH and self.llama is not None

    @property
    def products(self) -> Products:
        """Those that it scores with."""
        return "bf16" if self.may_round and self.has_bf16_path and has_bf16(self.device) else "fp32"

    @property
    def info(self) -> ScorerInfo:
        may_round = self.may_round and self.has_bf16_path
        notices = about_slower_paths(list(self.base.path_faults.values()))
        return ScorerInfo(self.base.signature, notices=notices, may_round=may_round)

    def nats(self, items: Sequence[Item]) -> Tensor:
        """Return those of each target token, one item after another."""
        if not self.llama:
            return self.plain_nats(items)
        return self._nats_from(self.logit_chunks(items), items)

    def _nats_from(self, logit_chunks: Iterable[Tensor], items: Sequence[Item]) -> Tensor:
        answers, parts = to_device(answers_of(items), self.device), []
        for logits in logit_chunks:
            parts.append(_nats_of(logits, answers[: len(logits)]))
            answers = answers[len(logits) :]
        return torch.cat(parts)

    def plain_nats(self, items: Sequence[Item]) -> Tensor:
        """The same by the library's own path, with gradients."""
        answers = to_device(answers_of(items), self.device)
        return cross_entropy(self._target_logits(items).float(), answers, reduction="none")

    def logit_chunks(self, items: Sequence[Item]) -> Iterable[Tensor]:
        """Return the logits before each target token, some steps at a time."""
        if not (llama := self.llama):
            return [self._target_logits(items)]
        chunks = map(llama.output.times, self.states(items).split(chunk_steps(self.device)))
        return (part.float() for logits in chunks for part in cached_parts(logits))

    def states(self, items: Sequence[Item], products: Products | None = None) -> Tensor:
        """Return what a causal model's output layer reads before each target token.

        `products` are given for weights that are still being tuned.
        """
        if not (llama := self.llama):
            return self.plain_states(items)
        packed = self.packed(items, products or self.products)
        if self.weights and not products and self.products == "bf16":
            states = llama.merged_states(packed, self.weights)
        else:
            states = llama.states(packed, self.weights, products or self.products, self.prefix)
        return states[: sum(len(target) for _, target in items)]

    def packed(self, items: Sequence[Item], products: Products) -> Packed:
        packed = Packed.of(items, PREFIXED_ROW_TOKENS if self.prefix else 0)
        return (packed.rounded() if products == "bf16" else packed).to(self.device)

    def plain_states(self, items: Sequence[Item]) -> Tensor:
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

    def bits(self, items: Sequence[Item]) -> list[NDArray[np.float64]]:
        return self.by_batch(self._batch_bits, items, items)

    def by_batch(
        self,
        work: Callable[[Sequence[Part]], list[Result]],
        parts: Sequence[Part],
        items: Sequence[Item],
    ) -> list[Result]:
        """Return what `work` gives for each of `parts`, which are batched as their `items` are."""
        self.base.network.eval()
        return run_in_batches(
            work,
            parts,
            self.batches(items),
            self.device,
            remedy=MEMORY_REMEDY,
            # The plain path swaps the network's weights during a call.
            is_thread_safe=self.llama is not None,
        )

    def _batch_bits(self, items: Sequence[Item]) -> list[NDArray[np.float64]]:
        return _bits_by_item(self.nats(items), items)

    def bits_from(
        self, logit_chunks: Iterable[Tensor], items: Sequence[Item]
    ) -> list[NDArray[np.float64]]:
        """Takes the logits before each target token, one item after another, and spoils them."""
        return _bits_by_item(self._nats_from(logit_chunks, items), items)

    def batches(self, items: Sequence[Item]) -> list[NDArray[np.intp]]:
        tokens = int(BATCH_TOKENS * self.base.batch_scale())
        if self.llama:
            return packed_batches(items, tokens)
        # In this order, a text's labels fall in one batch.
        order = np.array(sorted(range(len(items)), key=items.__getitem__), np.intp)
        lengths = np.array([length_of(items[row]) for row in order], int)
        batches = batches_by_length(lengths, lengths, max_tokens=tokens, max_pairs=tokens)
        return [order[places] for places in batches]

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
        width = max(map(len, texts))
        ids = torch.tensor([[*text, *[text[-1]] * (width - len(text))] for text in texts])
        real = torch.arange(width) < torch.tensor([len(text) for text in texts])[:, None]
        return to_device(ids, self.device), to_device(real, self.device)


def chunk_steps(device: torch.device) -> int:
    """Return how many steps' logits are held at once."""
    return GPU_CHUNK_STEPS if is_accelerator(device) else CHUNK_STEPS


def cached_parts(chunk: Tensor) -> Sequence[Tensor]:
    """A part's logits stay in a processor's cache in fp32. A whole chunk's need fresh memory."""
    return [chunk] if is_accelerator(chunk.device) else chunk.split(CACHED_STEPS)


def _bits_by_item(nats: Tensor, items: Sequence[Item]) -> list[NDArray[np.float64]]:
    bits = nats.cpu().double().numpy() / math.log(2)
    return np.split(bits, np.cumsum([len(target) for _, target in items])[:-1])


def _nats_of(logits: Tensor, answers: Tensor) -> Tensor:
    """The logits become ln q."""
    return -torch.log_softmax(logits, 1, out=logits).gather(1, answers[:, None])[:, 0]


def nats_and_slopes(
    output: FrozenMatrix, states: Tensor, answers: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """An output layer for tuning. A chunk's gradient is taken while its logits are at hand."""
    nats, slopes, steps = [], [], chunk_steps(states.device)
    for part, wanted in zip(states.split(steps), answers.split(steps), strict=True):
        logits = output.times(part).float()
        nats.append(_nats_of(logits, wanted))
        errors = logits.exp_().scatter_add_(1, wanted[:, None], logits.new_full((len(part), 1), -1))
        slopes.append(output.turned_times(errors.to(states.dtype)))
    return torch.cat(slopes), [torch.cat(nats)]


def is_long(base: Base, item: Item) -> bool:
    """Long and short texts must not share a pass."""
    return sum(map(len, item)) > base.short_tokens


def both_roles(
    base: Base, frames: Sequence[Framed], max_tokens: int, marginal: Costs, conditional: Costs
) -> list[TokenBits | None]:
    """None for a pair that needs more positions than `max_tokens`."""
    fitting = [frame for frame in frames if frame.length <= max_tokens]
    alone_items = [(tuple(frame.alone), tuple(frame.target)) for frame in fitting]
    informed_items = [(tuple(frame.informed), tuple(frame.target)) for frame in fitting]
    alone = once_each(marginal, alone_items, keys=alone_items)
    informed = once_each(conditional, informed_items, keys=informed_items)
    tokeniser = base.tokeniser
    # GPT-2 names its end token as its unknown one too, and has no unknown words.
    has_unknown = base.kind != "classifier" and tokeniser.unk_token_id != tokeniser.eos_token_id
    unknown = tokeniser.unk_token_id if has_unknown else -1
    found = (
        TokenBits(first, second, frame.ends, frame.target.count(unknown))
        for first, second, frame in zip(alone, informed, fitting, strict=True)
    )
    return [next(found) if frame.length <= max_tokens else None for frame in frames]
