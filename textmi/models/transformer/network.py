"""The encoder and the decoder. Without a source the decoder alone is q(X)."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import repeat

import torch
from torch import Tensor, nn

from textmi.models.seq2seq.family import Seq2SeqFamily
from textmi.models.seq2seq.network import Decoding, Seq2Seq
from textmi.models.transformer.layers import (
    Attention,
    FeedForward,
    Keyed,
    TransformerConfig,
    for_products,
    turns_for,
)
from textmi.training import softmax
from textmi.training.batch import Batch
from textmi.training.network import Noise, StepInputs, dropout_masks

EMBEDDING_SD = 0.05
INPUT_SCALE = 8.0
FIRST_OUTPUT_SCALE = 0.5
"""At 1, the tied embedding makes an untrained decoder sure that each token repeats."""
Masks = Iterator[Tensor | None]
"""Dropout masks (B, L, W): one for the embeddings, then one for each branch in turn."""


@dataclass
class Memory:
    """What the decoder attends to, by layer."""

    visible: Tensor | None = None  # (B, 1, 1, S)
    source: list[Keyed] = field(default_factory=list)
    earlier: dict[int, Keyed] = field(default_factory=dict)
    """The target's steps so far."""


def _layers(
    kind: type[Attention | FeedForward], config: TransformerConfig, count: int
) -> nn.ModuleList:
    return nn.ModuleList(kind(config) for _ in range(count))


def _dropped(values: Tensor, masks: Masks) -> Tensor:
    return values if (mask := next(masks)) is None else values * mask


def _added(states: Tensor, branch: Tensor, masks: Masks) -> Tensor:
    return states + branch if (mask := next(masks)) is None else states.addcmul(branch, mask)


class Transformer(Seq2Seq):
    def __init__(
        self,
        config: TransformerConfig,
        target_size: int,
        total_size: int,
        reads_source: bool,
        has_given: bool,
    ) -> None:
        super().__init__()
        self.config, width = config, config.width
        # The decoder is drawn first, so one seed starts both roles from the same weights.
        self.looking_back = _layers(Attention, config, config.decoder_layers)
        self.decoder_forward = _layers(FeedForward, config, config.decoder_layers)
        self.decoder_norm = nn.LayerNorm(width)
        nn.init.constant_(self.decoder_norm.weight, FIRST_OUTPUT_SCALE)
        self.output_bias = nn.Parameter(torch.zeros(target_size))
        rows = total_size if reads_source else target_size
        self.embedding = nn.Parameter(torch.empty(rows, width).normal_(std=EMBEDDING_SD))
        if reads_source:
            self.looking_around = _layers(Attention, config, config.encoder_layers)
            self.encoder_forward = _layers(FeedForward, config, config.encoder_layers)
            self.encoder_norm = nn.LayerNorm(width)
            self.looking_across = _layers(Attention, config, config.decoder_layers)
        self.given_mark = nn.Parameter(torch.randn(width) * EMBEDDING_SD) if has_given else None

    def draw_noise(self, batch: Batch, generator: torch.Generator) -> Noise:
        config = self.config
        if not config.dropout:
            return None, None

        def side(ids: Tensor, branches: int) -> Tensor:
            shape = (*ids.shape, 1 + branches, config.width)
            return dropout_masks(shape, config.dropout, generator, ids.device, self.speedups.bf16)

        return side(batch.source, 2 * config.encoder_layers), side(
            batch.target, 2 * config.decoder_layers
        )

    def training_loss(self, inputs: StepInputs, reads_source: bool) -> Tensor:
        batch, noise, shares = inputs
        table, outputs = self._outputs(batch, reads_source, noise)
        targets = batch.target.flatten()
        return softmax.WeightedLoss.apply(
            outputs, table, self.output_bias, targets, shares.flatten()
        )

    def log_q(self, batch: Batch, conditional: bool, wanted: Tensor) -> Tensor:
        table, outputs = self._outputs(batch, conditional, (None, None))
        return softmax.log_q(outputs, table, self.output_bias, wanted.flatten(0, 1)).view(
            wanted.shape
        )

    def start_decoding(self, sources: Batch) -> Decoding:
        return _Decoding(
            self, self.encode(sources, self.embedding[sources.source.t()], repeat(None))
        )

    def _outputs(self, batch: Batch, reads_source: bool, noise: Noise) -> tuple[Tensor, Tensor]:
        """The embedding table, and the softmax's inputs (T B, W)."""
        ids = (batch.previous.t(), batch.source.t())[: 1 + reads_source]
        table, *rows = softmax.TiedRows.apply(self.embedding, *ids)
        source_masks, target_masks = (
            repeat(None) if masks is None else iter(masks[: len(side)].permute(2, 1, 0, 3))
            for masks, side in zip(noise, (batch.source, batch.target), strict=True)
        )
        with self.in_its_precision():
            memory = self.encode(batch, rows[1], source_masks) if reads_source else Memory()
            outputs = self.decode(rows[0], memory, target_masks)
        outputs = outputs.bfloat16() if self.speedups.bf16 else outputs
        return table, outputs.transpose(0, 1).flatten(0, 1)

    def encode(self, batch: Batch, embedded: Tensor, masks: Masks) -> Memory:
        places = torch.arange(len(batch.source), device=embedded.device)
        visible = (places < batch.source_lengths[:, None])[:, None, None]
        if self.given_mark is not None:
            ends = batch.source_lengths if batch.given_lengths is None else batch.given_lengths
            embedded = embedded + (places < ends[:, None])[..., None] * self.given_mark
        states, turns = _dropped(embedded * INPUT_SCALE, masks), turns_for(self.config, embedded)
        for around, forward in zip(_typed(self.looking_around), self.encoder_forward, strict=True):
            normed = around.normed(states)
            found = around(normed, around.keyed(normed, turns), visible, turns)
            states = _added(states, found, masks)
            states = _added(states, forward(states), masks)
        states = for_products(self.encoder_norm(states))
        return Memory(
            visible, [across.keyed(states, turns) for across in _typed(self.looking_across)]
        )

    def decode(self, embedded: Tensor, memory: Memory, masks: Masks) -> Tensor:
        """(B, L, W) in and out: a whole target, or one more step after `memory.earlier`."""
        first = memory.earlier[0].keys.shape[2] if memory.earlier else 0
        states = _dropped(embedded * INPUT_SCALE, masks)
        turns = turns_for(self.config, embedded, first)
        for layer, back in enumerate(_typed(self.looking_back)):
            normed = back.normed(states)
            keyed = back.keyed(normed, turns)
            if first:
                keyed = Keyed(
                    *(torch.cat(both, 2) for both in zip(memory.earlier[layer], keyed, strict=True))
                )
            memory.earlier[layer] = keyed
            found = back(normed, keyed, None, turns)
            # Both attentions share one mask, so that the two roles get the same dropout.
            if memory.source:
                across = _typed(self.looking_across)[layer]
                found = found + across(
                    across.normed(states + found), memory.source[layer], memory.visible, turns
                )
            states = _added(states, found, masks)
            states = _added(states, self.decoder_forward[layer](states), masks)
        return self.decoder_norm(states)


def _typed(layers: nn.ModuleList) -> list[Attention]:
    return [layer for layer in layers if isinstance(layer, Attention)]


class _Decoding:
    def __init__(self, network: Transformer, memory: Memory) -> None:
        self._network, self._memory = network, memory

    def log_q(self, tokens: Tensor) -> Tensor:
        network, bias = self._network, self._network.output_bias
        output = network.decode(network.embedding[tokens[:, -1:]], self._memory, repeat(None))
        return torch.addmm(bias, output[:, 0], network.embedding[: len(bias)].t()).log_softmax(-1)

    def keep(self, rows: Tensor) -> None:
        memory = self._memory
        memory.earlier = {
            layer: Keyed(keys[rows], values[rows])
            for layer, (keys, values) in memory.earlier.items()
        }
        # After the first call, a beam's hypotheses all have one source.
        if memory.visible is not None and len(rows) != len(memory.visible):
            memory.visible = memory.visible[rows]
            memory.source = [Keyed(keys[rows], values[rows]) for keys, values in memory.source]


TRANSFORMER = Seq2SeqFamily(
    TransformerConfig, Transformer, "a pre-norm Transformer with rotary positions"
)
