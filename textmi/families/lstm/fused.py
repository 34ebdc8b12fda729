"""One LSTM layer through torch's own kernel, with no lengths needed on the host."""

import warnings

import torch
from torch import Tensor

from textmi.families.lstm.reference import LayerState, LSTMLayer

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
