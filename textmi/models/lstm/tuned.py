"""The reference's function, computed quickly from the reference's own weights.

Whatever does not wait on the step before is taken out of the time loops and done in one product.
"""

import math
import warnings
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding

from textmi.models.lstm.recurrence import FeedingLoop, LayerLoop
from textmi.models.lstm.reference import (
    NO_DROPOUT,
    Dropout,
    LayerState,
    LSTMLayer,
    Masks,
    Network,
    TwoLayerLSTM,
    drop,
)
from textmi.training.batch import Batch
from textmi.training.devices import is_cuda
from textmi.training.products import Linear
from textmi.training.softmax import TiedRows, WeightedLoss, log_q


class Encoded(NamedTuple):
    keys: Tensor  # (B, S, W)
    values: Tensor  # (B, S, W)
    padding: Tensor  # (B, S)
    first_state: Tensor  # (4, B, W)


@dataclass(frozen=True)
class TunedPath:
    network: Network
    fused_lstm: bool = False
    """Use torch's own LSTM (cuDNN on a GPU) for the encoder and q(X), and its cell on CUDA."""
    bf16: bool = False
    """Do the large products in bf16. States and sums of log-probabilities stay in fp32."""

    def loss(self, batch: Batch, conditional: bool, dropout: Dropout, shares: Tensor) -> Tensor:
        """`Network.loss`."""
        network = self.network
        table, outputs, source = self._outputs(batch, conditional, dropout)
        loss = WeightedLoss.apply(
            outputs, table, network.output_bias, batch.target.flatten(), shares.flatten()
        )
        return network.penalised(loss, source.values, source.padding, shares) if source else loss

    @torch.no_grad()
    def log_q(self, batch: Batch, conditional: bool, wanted: Tensor) -> Tensor:
        """`Network.log_q`, without gradients."""
        table, outputs, _ = self._outputs(batch, conditional, NO_DROPOUT)
        found = log_q(outputs, table, self.network.output_bias, wanted.flatten(0, 1))
        return found.view(wanted.shape)

    def _outputs(
        self, batch: Batch, conditional: bool, dropout: Dropout
    ) -> tuple[Tensor, Tensor, Encoded | None]:
        """The embedding table, the softmax's inputs (T B, W), and the source if it is read."""
        ids = (batch.previous, batch.source) if conditional else (batch.previous,)
        table, *rows = TiedRows.apply(self.network.embedding, *ids)
        scale = self.network.config.wiring.input_scale
        inputs = [
            drop(_scaled(side, scale), masks.embedding)
            for side, masks in zip(rows, (dropout.target, dropout.source), strict=False)
        ]
        source = self._encode(batch, inputs[1], dropout.source) if conditional else None
        outputs = self._decode(batch.previous, inputs[0], source, dropout.target)
        return table, self._narrow(outputs.flatten(0, 1)), source

    def _decode(self, ids: Tensor, inputs: Tensor, source: Encoded | None, masks: Masks) -> Tensor:
        network, decoder = self.network, self.network.decoder
        if source is None:
            hidden, _ = self._stack(decoder, inputs, ids, masks, None)
            return drop(self._linear(hidden, network.output_weight).tanh(), masks.output)
        return FeedingLoop.apply(
            self._input_gates(decoder.lower, inputs, ids),
            source.keys,
            source.values,
            source.first_state,
            self._in_loop(_scaled(network.attention.feed_weight, network.config.wiring.feed_scale)),
            self._in_loop(decoder.lower.hidden_weight),
            self._in_loop(decoder.upper.input_weight),
            self._in_loop(decoder.upper.hidden_weight),
            decoder.upper.bias,
            self._in_loop(network.output_weight),
            inputs.new_zeros(source.padding.shape).masked_fill_(source.padding, -math.inf)[:, None],
            masks.between_layers,
            masks.output,
            decoder.shortcuts,
            self.fused_lstm and is_cuda(inputs.device),
        )

    def _encode(self, batch: Batch, inputs: Tensor, masks: Masks) -> Encoded:
        network, config, attention = self.network, self.network.config, self.network.attention
        lengths = batch.source_lengths if config.wiring.bridge else None
        outputs, last = self._stack(network.encoder, inputs, batch.source, masks, lengths)
        outputs = drop(outputs + inputs if config.wiring.shortcuts else outputs, masks.output)
        states = outputs.transpose(0, 1).contiguous()
        first = torch.stack(last) if last else inputs.new_zeros(4, *inputs.shape[1:])
        if network.interaction:
            first = torch.cat([first[:3], first[3:] + network.interaction(states, batch)])
        return Encoded(
            _scaled(self._linear(states, attention.score_weight), config.score_scale),
            attention.gated(self._linear(states, attention.context_weight), states),
            torch.arange(len(inputs), device=inputs.device) >= batch.source_lengths[:, None],
            first,
        )

    def _stack(
        self, lstm: TwoLayerLSTM, inputs: Tensor, ids: Tensor, masks: Masks, lengths: Tensor | None
    ) -> tuple[Tensor, list[Tensor]]:
        """Every output; and, given `lengths`, both layers' states at each text's end."""
        lower, lower_last = self._layer(lstm.lower, inputs, ids, lengths)
        between = drop(lower, masks.between_layers)
        upper, upper_last = self._layer(lstm.upper, between, None, lengths)
        last = [*lower_last, *upper_last] if lower_last and upper_last else []
        return upper + between if lstm.shortcuts else upper, last

    def _layer(
        self, layer: LSTMLayer, inputs: Tensor, ids: Tensor | None, lengths: Tensor | None
    ) -> tuple[Tensor, LayerState | None]:
        if self.fused_lstm:
            # Such a kernel rounds the states too, which is for training alone.
            is_narrow = self.bf16 and torch.is_grad_enabled()
            return fused_layer(
                layer, inputs, lengths, torch.bfloat16 if is_narrow else inputs.dtype
            )
        input_gates = self._input_gates(layer, inputs, ids)
        hidden, cell = LayerLoop.apply(input_gates, self._in_loop(layer.hidden_weight))
        if lengths is None:
            return hidden, None
        ends = (lengths - 1)[None, :, None].expand_as(hidden[:1])
        return hidden, LayerState(hidden.gather(0, ends)[0], cell.gather(0, ends)[0])

    def _input_gates(self, layer: LSTMLayer, inputs: Tensor, ids: Tensor | None) -> Tensor:
        """In the dtype of the loops' weights."""
        if not inputs.is_cpu:
            return self._linear(inputs, layer.input_weight, layer.bias)
        if ids is None or torch.is_grad_enabled():
            return self._narrow_linear(inputs, layer.input_weight, layer.bias)
        # Scoring has no dropout, so a token's share is the same wherever it stands.
        distinct, places = ids.unique(return_inverse=True)
        table = self.network.embed(distinct, NO_DROPOUT.target)
        return embedding(places, self._narrow_linear(table, layer.input_weight, layer.bias))

    def _linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return self._narrow_linear(inputs, weight, bias).to(inputs.dtype)

    def _narrow_linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        bias = None if bias is None else self._narrow(bias)
        outputs = Linear.apply(self._narrow(inputs).flatten(0, -2), self._narrow(weight), bias)
        return outputs.unflatten(0, inputs.shape[:-1])

    def _narrow(self, values: Tensor) -> Tensor:
        return values.bfloat16() if self.bf16 else values

    def _in_loop(self, weight: Tensor) -> Tensor:
        """On a GPU, a step's two casts would cost more than its small product saves."""
        return self._narrow(weight) if weight.is_cpu else weight


def _scaled(values: Tensor, scale: float) -> Tensor:
    return values if scale == 1 else values * scale


# The weights are the reference's own, so cuDNN copies them into its layout at each call.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")
_BIAS_CHANNELS = 8  # one is used; eight keep the width aligned for tensor cores


def fused_layer(
    layer: LSTMLayer, inputs: Tensor, lengths: Tensor | None, dtype: torch.dtype
) -> tuple[Tensor, LayerState | None]:
    """Every hidden state (T, B, W); and, given `lengths`, the state at each text's end."""
    if lengths is None:
        weights = [
            layer.input_weight,
            layer.hidden_weight,
            layer.bias,
            torch.zeros_like(layer.bias),
        ]
        return _lstm(inputs, weights, dtype)[0], None
    # The kernel returns only its final cell, so every text is moved to end at the last step.
    # With the bias as one more input, zeros in front of a text leave the state blank.
    steps = torch.arange(len(inputs), device=inputs.device)[:, None]
    delay = len(inputs) - lengths

    def rolled(values: Tensor, by: Tensor) -> Tensor:
        return values.gather(0, ((steps - by) % len(values))[..., None].expand_as(values))

    with_ones = torch.nn.functional.pad(rolled(inputs, delay), (0, _BIAS_CHANNELS), value=1.0)
    bias = torch.nn.functional.pad(layer.bias[:, None], (0, _BIAS_CHANNELS - 1))
    no_bias = torch.zeros_like(layer.bias)
    weights = [torch.cat([layer.input_weight, bias], 1), layer.hidden_weight, no_bias, no_bias]
    hidden, last = _lstm(with_ones * (steps >= delay)[..., None], weights, dtype)
    return rolled(hidden, -delay), last


def _lstm(inputs: Tensor, weights: list[Tensor], dtype: torch.dtype) -> tuple[Tensor, LayerState]:
    blank = inputs.new_zeros(1, inputs.shape[1], weights[1].shape[1], dtype=dtype)
    results = torch.lstm(
        inputs.to(dtype),
        (blank, blank),
        [weight.to(dtype) for weight in weights],
        has_biases=True,
        num_layers=1,
        dropout=0.0,
        train=torch.is_grad_enabled(),
        bidirectional=False,
        batch_first=False,
    )
    hidden, last_hidden, last_cell = (result.to(inputs.dtype) for result in results)
    return hidden, LayerState(last_hidden[0], last_cell[0])
