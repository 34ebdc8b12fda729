"""One role at work: a network, and the head that lets it copy."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from textmi.errors import option
from textmi.models.batching import run_in_batches
from textmi.models.seq2seq.copy_evidence import Texts
from textmi.models.seq2seq.copy_head import CopyHead, Lessons
from textmi.models.seq2seq.network import Decoding, Seq2Seq
from textmi.training.batch import Batch, batches_by_length

SCORING_BATCH_TOKENS, CPU_SCORING_BATCH_TOKENS = 3000, 1500
SCORING_BATCH_PAIRS, SCORING_MIN_PAIRS = 256, 8
NARROW_WIDTH = 96
"""A narrower network takes larger batches, or Python would spend longer than the products."""


class Item(NamedTuple):
    """A target's tokens, and what a role reads beside it."""

    target: Sequence[int]
    source: Sequence[int] = ()
    copyable: Sequence[int] = ()
    """The source again, in the target's tokens."""
    given_length: int | None = None
    """Where `source` opens with a given text."""


def scoring_batches(
    source_lengths: NDArray[np.integer], target_lengths: NDArray[np.integer], network: Seq2Seq
) -> list[NDArray[np.intp]]:
    scale = max(1, NARROW_WIDTH // max(32, network.embedding.shape[1]))
    is_slow = network.embedding.is_cpu and not network.speedups.bf16
    tokens = CPU_SCORING_BATCH_TOKENS if is_slow else SCORING_BATCH_TOKENS
    return batches_by_length(
        source_lengths,
        target_lengths,
        max_tokens=scale * tokens,
        max_pairs=scale * SCORING_BATCH_PAIRS,
        min_pairs=SCORING_MIN_PAIRS,
        in_bands=bool(source_lengths.any()),
    )


@dataclass(frozen=True)
class Role:
    network: Seq2Seq
    reads_source: bool
    head: CopyHead | None = None

    @property
    def device(self) -> torch.device:
        return self.network.embedding.device

    @property
    def may_round(self) -> bool:
        return self.network.config.may_round

    def bits(self, items: Sequence[Item]) -> list[NDArray[np.float64]]:
        """Each target's bits by token, its end included."""
        remedy = f"Score with {option('device', 'cpu')}, or train with a lower max_tokens or width."
        batches = self._batches(items)
        return run_in_batches(
            self._batch_bits, items, batches, self.device, remedy=remedy, shows_progress=False
        )

    def _batch_bits(self, items: Sequence[Item]) -> list[NDArray[np.float64]]:
        padded = self._nats(items).cpu().double().numpy() / math.log(2)
        return [bits[: len(item.target) + 1] for bits, item in zip(padded, items, strict=True)]

    @torch.no_grad()
    def lessons(self, items: Sequence[Item]) -> Iterator[Lessons]:
        """What the head has to learn from these targets, on the CPU."""
        assert self.head
        for rows in self._batches(items):
            yield from self.head.lessons(*self._of_candidates([items[row] for row in rows]))

    def all_log_q(self, items: Sequence[Item], tokens: int) -> Tensor:
        """The network's own (B, T, tokens), for one batch."""
        batch = self._batch(items)
        wanted = torch.arange(tokens, device=self.device).expand(*batch.target.shape, -1)
        return self.network.log_q(batch, self.reads_source, wanted).transpose(0, 1).float()

    def start_decoding(self, items: Sequence[Item]) -> Decoding:
        decoding = self.network.start_decoding(self._batch(items))
        copyable = [item.copyable for item in items]
        return CopyingDecoding(decoding, self.head, copyable) if self.head else decoding

    def _batches(self, items: Sequence[Item]) -> list[NDArray[np.intp]]:
        lengths = np.array([(len(item.source), len(item.target)) for item in items], int)
        lengths = lengths.reshape(-1, 2)
        return scoring_batches(lengths[:, 0], lengths[:, 1], self.network)

    def _batch(self, items: Sequence[Item]) -> Batch:
        sources, targets = [item.source for item in items], [item.target for item in items]
        given_lengths = [item.given_length for item in items if item.given_length is not None]
        return Batch.of(sources, targets, 1, given_lengths or None).to(self.device)

    def _nats(self, items: Sequence[Item]) -> Tensor:
        """(B, T)"""
        if self.head:
            return self.head.nats(*self._of_candidates(items))
        batch = self._batch(items)
        return -self.network.log_q(batch, self.reads_source, batch.target[..., None])[..., 0].t()

    def _of_candidates(self, items: Sequence[Item]) -> tuple[Texts, Tensor]:
        batch, targets = self._batch(items), [item.target for item in items]
        sources = [item.copyable for item in items] if self.reads_source else None
        texts = Texts.of(sources, targets, self.device)
        wanted = texts.candidates.expand(len(batch.target), -1, -1)
        return texts, self.network.log_q(batch, self.reads_source, wanted).transpose(0, 1).float()


class CopyingDecoding:
    def __init__(self, plain: Decoding, head: CopyHead, sources: list[Sequence[int]]) -> None:
        self._plain, self._head, self._sources = plain, head, sources

    def log_q(self, tokens: Tensor) -> Tensor:
        plain = self._plain.log_q(tokens)
        texts = Texts.of(self._sources, tokens[:, 1:].tolist(), tokens.device)
        evidence = texts.evidence(slice(tokens.shape[1] - 1, None))
        log_q = plain.gather(1, texts.candidates)[:, None]
        features = self._head.features(evidence, log_q, texts.candidates)
        weights, total = self._head(features, evidence.by_step, evidence.present, log_q)
        return plain.scatter_add(1, texts.candidates, (weights - log_q)[:, 0]) - total[:, 0]

    def keep(self, rows: Tensor) -> None:
        self._plain.keep(rows)
        self._sources = [self._sources[row] for row in rows.tolist()]
