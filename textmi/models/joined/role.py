"""One role at work: the tuned base and the scratch models, their join, and a head that copies."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from textmi.models.joined.join import Join
from textmi.models.joined.tokens import JoinedItem, JoinedTokens
from textmi.models.pretrained.decoding import Continuing
from textmi.models.pretrained.reading import MEMORY_REMEDY, TargetCosts
from textmi.models.seq2seq.copy_evidence import Texts
from textmi.models.seq2seq.copy_head import CopyHead
from textmi.models.seq2seq.network import Decoding
from textmi.models.seq2seq.role import CopyingDecoding, Item, Role
from textmi.progress import progress_bar
from textmi.training.devices import out_of_memory_means, to_device

LEAST_NATS = -1e4
"""Stands for minus infinity, which a power of zero would turn into NaN."""
Bits = tuple[NDArray[np.float64], list[float]]
"""A target's bits by token, and its total by each member alone."""


class Opinions(NamedTuple):
    """Of a batch with N real steps, at each of which K candidates could be copied."""

    texts: Texts
    experts: Tensor  # (N, models, classes): ln q
    classes: Tensor  # (N, K)
    within: Tensor  # (N, K): ln of the candidate's share of its class, by the base

    def answers(self, of_candidates: Tensor) -> Tensor:
        """(N, 1)"""
        return of_candidates.gather(1, self.texts.target.slots[self.texts.real_steps][:, None])

    @property
    def places(self) -> Tensor:
        """(N,): how many of its target's tokens come before each step."""
        return self.texts.real_steps[1]

    def log_q(self, join: Join) -> Tensor:
        """(B, T, K)"""
        real, experts = self.texts.target.real, self.experts.float()
        log_q = join(experts, self.classes, join.cues(experts, self.places)) + self.within
        table = self.within.new_full((*real.shape, self.within.shape[1]), LEAST_NATS)
        return table.index_put_(self.texts.real_steps, log_q)


@dataclass(frozen=True)
class JoinedRole:
    tokens: JoinedTokens
    pretrained: TargetCosts
    scratch: Sequence[Role]
    contrasts: Sequence[Role]
    """In q(X|Y), the scratch models' q(X)."""
    join: Join
    head: CopyHead

    @property
    def device(self) -> torch.device:
        return self.scratch[0].device

    def bits(self, items: Sequence[JoinedItem]) -> list[Bits]:
        return self.pretrained.by_batch(self._batch_bits, items, [i.pretrained for i in items])

    def _batch_bits(self, items: Sequence[JoinedItem]) -> list[Bits]:
        found = self._opinions(items)
        real, members = found.texts.real_steps, 1 + len(self.scratch)
        joined = self.head.nats(found.texts, found.log_q(self.join))[real]
        came = found.answers(found.classes)[:, None].expand(-1, members, -1)
        alone = found.experts[:, :members].gather(2, came)[..., 0] + found.answers(found.within)
        bits = torch.cat([joined[:, None], -alone], 1).cpu().double() / math.log(2)
        by_item = bits.split([len(item.scratch.target) + 1 for item in items])
        return [(own[:, 0].numpy(), own[:, 1:].sum(0).tolist()) for own in by_item]

    @torch.no_grad()
    def opinions(self, items: Sequence[JoinedItem]) -> Iterator[Opinions]:
        """A batch at a time, in no set order."""
        self.pretrained.base.network.eval()
        batches = self.pretrained.batches([item.pretrained for item in items])
        for batch in progress_bar("reading", "batches", batches):
            with out_of_memory_means(MEMORY_REMEDY):
                yield self._opinions([items[row] for row in batch])

    def _opinions(self, items: Sequence[JoinedItem]) -> Opinions:
        own, rare = [item.scratch for item in items], self.tokens.sizes[0] - 1
        sources = [item.copyable for item in own] if self.scratch[0].reads_source else None
        texts = Texts.of(sources, [item.target for item in own], self.device)
        real = texts.real_steps
        ranks = texts.candidates[real[0]]
        parts, done = [], 0
        for logits in self.pretrained.logit_chunks([item.pretrained for item in items]):
            parts.append(self._by_class(logits, ranks[done : done + len(logits)]))
            done += len(logits)
        log_q, within = map(torch.cat, zip(*parts, strict=True))
        own = [item._replace(target=[min(rank, rare) for rank in item.target]) for item in own]
        others = [role.all_log_q(its, rare + 1)[real] for role, its in self._each_scratch(own)]
        return Opinions(texts, torch.stack([log_q, *others], 1), ranks.clamp(max=rare), within)

    def _each_scratch(self, items: Sequence[Item]) -> list[tuple[Role, Sequence[Item]]]:
        blind = [Item(item.target, item.source[: item.given_length or 0]) for item in items]
        return [*((r, items) for r in self.scratch), *((r, blind) for r in self.contrasts)]

    def _by_class(self, logits: Tensor, ranks: Tensor) -> tuple[Tensor, Tensor]:
        """The base's ln q of each class, and of those ranks within their classes."""
        by_rank, rare = to_device(self.tokens.by_rank, logits.device), self.tokens.sizes[0] - 1
        wanted, frequent = logits.gather(1, by_rank[ranks]), logits[:, by_rank[:rare]]
        # Their logsumexp. torch's own copies the logits, and takes over twice as long.
        top = logits.index_fill_(1, by_rank[:rare], LEAST_NATS).amax(1, keepdim=True)
        rest = top - torch.log_softmax(logits, 1, out=logits).amax(1, keepdim=True)
        log_q = torch.cat([frequent, rest], 1).log_softmax(1).clamp_(min=LEAST_NATS)
        return log_q, (wanted - rest).where(ranks >= rare, 0)

    def start_decoding(self, items: Sequence[JoinedItem]) -> Decoding:
        return CopyingDecoding(
            _Decoding(self, items), self.head, [item.scratch.copyable for item in items]
        )


class _Decoding:
    """Over ranks."""

    def __init__(self, role: JoinedRole, items: Sequence[JoinedItem]) -> None:
        self._role, self._by_rank = role, role.tokens.by_rank.to(role.device)
        self._base = Continuing(role.pretrained, [item.pretrained[0] for item in items])
        each = role._each_scratch([item.scratch for item in items])
        self._scratch = [one.start_decoding(its) for one, its in each[: len(role.scratch)]]
        self._contrasts = each[len(role.scratch) :]

    def log_q(self, tokens: Tensor) -> Tensor:
        role, rare = self._role, self._role.tokens.sizes[0] - 1
        logits = self._base.logits(self._by_rank[tokens[:, -1]] if tokens.shape[1] > 1 else None)
        ranks = torch.arange(logits.shape[1], device=logits.device).expand_as(logits)
        log_q, within = role._by_class(logits, ranks)
        classes = tokens.clamp(max=rare)
        others = [decoding.log_q(classes) for decoding in self._scratch]
        for one, blind in self._contrasts:  # q(X) cannot decode, so it reads each text again
            so_far = zip(blind, classes[:, 1:].tolist(), strict=True)
            texts = [item._replace(target=target) for item, target in so_far]
            others.append(one.all_log_q(texts, rare + 1)[:, -1])
        experts = torch.stack([log_q, *others], 1)
        cues = role.join.cues(experts, tokens.new_full((len(tokens),), tokens.shape[1] - 1))
        return role.join(experts, ranks.clamp(max=rare), cues) + within

    def keep(self, rows: Tensor) -> None:
        self._base.keep(rows)
        for decoding in self._scratch:
            decoding.keep(rows)
        self._contrasts = [(one, [its[n] for n in rows.tolist()]) for one, its in self._contrasts]
