"""The LSTM as a family: which path computes it on which device, and its step-wise decoding."""

import torch
from torch import Tensor

from textmi.models.lstm.reference import (
    NO_DROPOUT,
    Dropout,
    LayerState,
    LSTMConfig,
    Memory,
    Network,
    State,
)
from textmi.models.lstm.tuned import TunedPath
from textmi.models.seq2seq.family import Seq2SeqFamily
from textmi.models.seq2seq.network import Decoding, Seq2Seq
from textmi.training.batch import Batch
from textmi.training.devices import full_precision
from textmi.training.network import Noise, StepInputs

MAX_FUSED_CPU_WIDTH = 256
"""Up to here torch's own LSTM scores faster than our loop, since gates cost more than products."""


class LSTMNetwork(Network, Seq2Seq):
    def draw_noise(self, batch: Batch, generator: torch.Generator | None) -> Noise:
        config = self.config
        return Dropout.draw(
            batch, config.width, config.dropout, generator, self.speedups.bf16
        ).noise

    def training_loss(self, inputs: StepInputs, reads_source: bool) -> Tensor:
        batch, noise, shares = inputs
        path = TunedPath(self, *self.speedups) if shares.is_cpu or any(self.speedups) else self
        return path.loss(batch, reads_source, Dropout.of(noise, len(batch.source)), shares)

    def log_q(self, batch: Batch, conditional: bool, wanted: Tensor) -> Tensor:
        fused, bf16 = self.speedups
        if wanted.is_cpu:
            fused = fused and not bf16 and self.config.width <= MAX_FUSED_CPU_WIDTH
            return TunedPath(self, fused, bf16).log_q(batch, conditional, wanted)
        if fused or bf16:
            with full_precision():
                return TunedPath(self, fused, bf16).log_q(batch, conditional, wanted)
        return super().log_q(batch, conditional, wanted)

    def start_decoding(self, sources: Batch) -> Decoding:
        return _Decoding(self, self.encode(sources))


class _Decoding:
    def __init__(self, network: Network, memory: Memory) -> None:
        self._network, self._memory = network, memory
        self._state = network.first_state(len(memory.padding), memory)
        self._output = torch.zeros_like(self._state.upper.hidden)

    def log_q(self, tokens: Tensor) -> Tensor:
        network = self._network
        inputs = network.embed(tokens[:, -1], NO_DROPOUT.target)
        self._output, self._state = network.decode_step(
            inputs, self._output, self._state, self._memory
        )
        return network.logits(self._output).log_softmax(-1)

    def keep(self, rows: Tensor) -> None:
        self._output, self._state = self._output[rows], _pick(self._state, rows)
        states, values, padding, first = self._memory
        if len(rows) != len(padding):  # after that, a beam's hypotheses all have one source
            self._memory = Memory(states[rows], values[rows], padding[rows], _pick(first, rows))


def _pick(state: State, rows: Tensor) -> State:
    return State(*(LayerState(layer.hidden[rows], layer.cell[rows]) for layer in state))


LSTM = Seq2SeqFamily(
    LSTMConfig, LSTMNetwork, "a 2-layer LSTM with Luong attention and input feeding"
)
