"""The LSTM of McAllester and Stratos's appendix D, written plainly. Faster paths must match it.

Shapes: B pairs, S source steps, T target steps, W the width, V the target vocabulary.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding, linear

from textmi.models.lstm.interaction import Interaction
from textmi.models.seq2seq.network import Seq2SeqConfig
from textmi.training.batch import Batch
from textmi.training.config import Config
from textmi.training.network import Noise, dropout_masks

PENALTY_A_COPY, PENALISED_COPIES = 0.25, (3, 8)
"""In a second try. The more often a pair is seen, the more it pays to recognise its source."""


class Variant(BaseModel):
    """Where a network departs from appendix D. At these defaults it does not."""

    model_config = Config.model_config

    bridge: bool = True
    """The decoder starts from the encoder's last state."""
    shortcuts: bool = False
    """Residual connections around the upper layers and the encoder."""
    input_scale: float = Field(1.0, gt=0)
    scaled_scores: bool = False
    source_gates: bool = False
    feed_scale: float = Field(1.0, ge=0)
    memory_bias: float = Field(0.0, ge=0)
    """Forget gates start with biases from 0 up to this, so that some cells remember far back."""


VARIANTS = {
    "paper": Variant(),
    "residual": Variant(
        bridge=False,
        shortcuts=True,
        input_scale=1.5,
        scaled_scores=True,
        source_gates=True,
        feed_scale=0.3,
        memory_bias=3.5,
    ),
}


class LSTMConfig(Seq2SeqConfig):
    family: str = "lstm"
    variant: Literal["paper", "residual"] | Variant = "paper"
    context_penalty: float = Field(0.0, ge=0)

    @property
    def wiring(self) -> Variant:
        return VARIANTS[self.variant] if isinstance(self.variant, str) else self.variant

    @property
    def score_scale(self) -> float:
        return 1 / math.sqrt(self.width) if self.wiring.scaled_scores else 1.0

    def against_overfitting(self, epochs: int, copies: float) -> Self:
        least, most = PENALISED_COPIES
        penalty = max(self.context_penalty, PENALTY_A_COPY * min(most, max(least, copies)))
        shorter = super().against_overfitting(epochs, copies)
        return shorter.model_copy(update={"context_penalty": penalty})


@dataclass(frozen=True)
class Masks:
    """One side's masks, each (length, B, width) and afresh at each step. None keeps everything."""

    embedding: Tensor | None = None
    between_layers: Tensor | None = None
    output: Tensor | None = None


@dataclass(frozen=True)
class Dropout:
    source: Masks = Masks()
    target: Masks = Masks()

    @classmethod
    def draw(
        cls,
        batch: Batch,
        width: int,
        rate: float,
        generator: torch.Generator | None,
        in_16_bits: bool = False,
    ) -> Self:
        if rate == 0:
            return cls()

        def side(ids: Tensor) -> Masks:
            shape = 3, *ids.shape, width
            return Masks(*dropout_masks(shape, rate, generator, ids.device, in_16_bits))

        return cls(target=side(batch.target), source=side(batch.source))

    @classmethod
    def of(cls, noise: Noise, source_steps: int) -> Self:
        """A role that reads only the start of the source takes the start of its masks."""
        source = (None if mask is None else mask[:source_steps] for mask in noise[:3])
        return cls(Masks(*source), Masks(*noise[3:]))

    @property
    def noise(self) -> Noise:
        return (*vars(self.source).values(), *vars(self.target).values())


NO_DROPOUT = Dropout()


def drop(values: Tensor, mask: Tensor | None, step: int | slice = slice(None)) -> Tensor:
    return values if mask is None else values * mask[step]


# Adam moves every weight at about one rate, so these make a gate's bias learn faster than its
# weights: a source that is useless as a whole is shut out before single words are memorised.
GATE_WEIGHT_SCALE, GATE_BIAS_SCALE = 0.3, 4.0
# The context penalty is charged on this many target tokens. Charged on every token of a long
# article, it would outweigh the little that a related source tells about each word.
PENALISED_TOKENS = 12


class LayerState(NamedTuple):
    hidden: Tensor  # (B, W)
    cell: Tensor  # (B, W)


class State(NamedTuple):
    lower: LayerState
    upper: LayerState


class Memory(NamedTuple):
    """What the decoder may know of the source."""

    states: Tensor  # (B, S, W)
    values: Tensor  # (B, S, W): each state's share of Luong's W_c [context; hidden]
    padding: Tensor  # (B, S), True past the end
    first: State  # the decoder's


def _uniform(*shape: int, limit: float) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-limit, limit))


class LSTMLayer(nn.Module):
    """Gates in torch's order: input, forget, candidate, output."""

    def __init__(self, width: int, memory_bias: float) -> None:
        super().__init__()
        self.input_weight = _uniform(4 * width, width, limit=width**-0.5)
        self.hidden_weight = _uniform(4 * width, width, limit=width**-0.5)
        self.bias = _uniform(4 * width, limit=width**-0.5)
        retention = memory_bias * torch.linspace(0, 1, width).square()
        self.bias.data[: 2 * width] += torch.cat([-retention / 2, retention])

    def forward(self, inputs: Tensor, state: LayerState, fed: Tensor | float = 0.0) -> LayerState:
        gates = linear(inputs, self.input_weight, self.bias) + fed
        gates = gates + linear(state.hidden, self.hidden_weight)
        admit, keep, candidate, emit = gates.chunk(4, dim=-1)
        cell = keep.sigmoid() * state.cell + admit.sigmoid() * candidate.tanh()
        return LayerState(emit.sigmoid() * cell.tanh(), cell)


class TwoLayerLSTM(nn.Module):
    def __init__(self, config: LSTMConfig) -> None:
        super().__init__()
        self.lower = LSTMLayer(config.width, config.wiring.memory_bias)
        self.upper = LSTMLayer(config.width, config.wiring.memory_bias)
        self.shortcuts = config.wiring.shortcuts

    def forward(
        self, inputs: Tensor, state: State, masks: Masks, step: int, fed: Tensor | float = 0.0
    ) -> tuple[Tensor, State]:
        """One step: (B, W) in, (B, W) out."""
        lower = self.lower(inputs, state.lower, fed)
        between = drop(lower.hidden, masks.between_layers, step)
        upper = self.upper(between, state.upper)
        return upper.hidden + between if self.shortcuts else upper.hidden, State(lower, upper)


class Attention(nn.Module):
    """Luong's "general" attention, and the weights that feed its result to the next step."""

    def __init__(self, config: LSTMConfig) -> None:
        super().__init__()
        width, self.score_scale = config.width, config.score_scale
        self.gate = nn.Parameter(torch.zeros(width + 1)) if config.wiring.source_gates else None
        self.score_weight = _uniform(width, width, limit=width**-0.5)
        self.context_weight = _uniform(width, width, limit=width**-0.5)
        # The lower layer's input is [embedding; last output], 2W wide: this is its second half.
        self.feed_weight = _uniform(4 * width, width, limit=width**-0.5)

    def gated(self, values: Tensor, states: Tensor) -> Tensor:
        """Each position's values times a gate that starts at 1 and can close."""
        if self.gate is None:
            return values
        opening = GATE_WEIGHT_SCALE * (states @ self.gate[1:]) + GATE_BIAS_SCALE * self.gate[0]
        return values * (2 * opening.sigmoid())[..., None]

    def forward(self, query: Tensor, memory: Memory) -> Tensor:
        """The context's share of Luong's W_c [context; hidden], (B, W)."""
        scores = torch.einsum("bw,bsw->bs", query @ self.score_weight, memory.states)
        scores = scores * self.score_scale
        weights = scores.masked_fill(memory.padding, -math.inf).softmax(dim=-1)
        return torch.einsum("bs,bsw->bw", weights, memory.values)


class Network(nn.Module):
    """A decoder that is q(X) without a source, and q(X|Y) with one.

    The first `target_size` rows of the one embedding matrix are the target's tokens, and
    serve the softmax too. The rest are tokens that only sources have.
    """

    def __init__(
        self,
        config: LSTMConfig,
        target_size: int,
        total_size: int,
        reads_source: bool = True,
        has_given: bool = False,
    ) -> None:
        super().__init__()
        self.config = config
        self.target_size = target_size
        # The decoder is drawn first, so one seed starts both roles from the same weights.
        self.decoder = TwoLayerLSTM(config)
        self.output_weight = _uniform(config.width, config.width, limit=config.width**-0.5)
        self.output_bias = nn.Parameter(torch.zeros(target_size))
        rows = total_size if reads_source else target_size
        self.embedding = _uniform(rows, config.width, limit=0.1)
        if reads_source:
            self.encoder = TwoLayerLSTM(config)
            self.attention = Attention(config)
        self.interaction = Interaction(config.width) if has_given else None

    def embed(self, ids: Tensor, masks: Masks) -> Tensor:
        return drop(
            embedding(ids, self.embedding) * self.config.wiring.input_scale, masks.embedding
        )

    def blank_state(self, pairs: int) -> State:
        zeros = self.embedding.new_zeros(pairs, self.config.width)
        return State(LayerState(zeros, zeros), LayerState(zeros, zeros))

    def encode(self, batch: Batch, masks: Masks = NO_DROPOUT.source) -> Memory:
        steps = torch.arange(len(batch.source), device=batch.source.device)
        padding = steps >= batch.source_lengths[:, None]
        state = self.blank_state(len(padding))
        outputs = []
        for step, inputs in enumerate(self.embed(batch.source, masks)):
            output, stepped = self.encoder(inputs, state, masks, step)
            state = _hold(padding[:, step, None], state, stepped)
            output = output + inputs if self.config.wiring.shortcuts else output
            outputs.append(drop(output, masks.output, step))
        states = torch.stack(outputs, dim=1)
        values = self.attention.gated(linear(states, self.attention.context_weight), states)
        first = state if self.config.wiring.bridge else self.blank_state(len(padding))
        if self.interaction:
            cell = first.upper.cell + self.interaction(states, batch)
            first = State(first.lower, LayerState(first.upper.hidden, cell))
        return Memory(states, values, padding, first)

    def first_state(self, pairs: int, memory: Memory | None) -> State:
        return memory.first if memory else self.blank_state(pairs)

    def decode_step(
        self,
        inputs: Tensor,
        last_output: Tensor,
        state: State,
        memory: Memory | None,
        masks: Masks = NO_DROPOUT.target,
        step: int = 0,
    ) -> tuple[Tensor, State]:
        """Luong's attentional vector (B, W). Without a source, nothing is attended to or fed."""
        last_output = last_output * self.config.wiring.feed_scale
        fed = linear(last_output, self.attention.feed_weight) if memory else 0.0
        hidden, state = self.decoder(inputs, state, masks, step, fed)
        context = self.attention(hidden, memory) if memory else 0.0
        output = torch.tanh(linear(hidden, self.output_weight) + context)
        return drop(output, masks.output, step), state

    def logits(self, outputs: Tensor) -> Tensor:
        return linear(outputs, self.embedding[: self.target_size], self.output_bias)

    def forward(self, batch: Batch, conditional: bool, dropout: Dropout = NO_DROPOUT) -> Tensor:
        """(T, B): -ln q of each target token, and 0 for padding."""
        memory = self.encode(batch, dropout.source) if conditional else None
        return self._decode(batch, memory, dropout)

    def log_q(self, batch: Batch, conditional: bool, wanted: Tensor) -> Tensor:
        """ln q of the `wanted` tokens (T, B, K) at each step."""
        memory = self.encode(batch) if conditional else None
        return self._all_logits(batch, memory, NO_DROPOUT).log_softmax(-1).gather(2, wanted)

    def loss(self, batch: Batch, conditional: bool, dropout: Dropout, shares: Tensor) -> Tensor:
        """The sum over target tokens of `shares` (T, B) times their nats, to train on."""
        memory = self.encode(batch, dropout.source) if conditional else None
        loss = (self._decode(batch, memory, dropout) * shares).sum()
        return self.penalised(loss, memory.values, memory.padding, shares) if memory else loss

    def penalised(self, loss: Tensor, values: Tensor, padding: Tensor, shares: Tensor) -> Tensor:
        """Adds the context penalty's gradient and not its value, so logged losses stay nats."""
        if not self.config.context_penalty:
            return loss
        sizes = (values.square().mean(2) + 1e-8).sqrt().masked_fill(padding, 0)
        mean_sizes = sizes.sum(1) / (~padding).sum(1)
        penalty = self.config.context_penalty * (mean_sizes * shares[:PENALISED_TOKENS]).sum()
        return loss + (penalty - penalty.detach())

    def _decode(self, batch: Batch, memory: Memory | None, dropout: Dropout) -> Tensor:
        logits = self._all_logits(batch, memory, dropout).flatten(0, 1)
        nats = cross_entropy(logits, batch.target.flatten(), reduction="none")
        return nats.view_as(batch.scored) * batch.scored

    def _all_logits(self, batch: Batch, memory: Memory | None, dropout: Dropout) -> Tensor:
        state = self.first_state(batch.target.shape[1], memory)
        output = torch.zeros_like(state.upper.hidden)
        outputs = []
        for step, inputs in enumerate(self.embed(batch.previous, dropout.target)):
            output, state = self.decode_step(inputs, output, state, memory, dropout.target, step)
            outputs.append(output)
        return self.logits(torch.stack(outputs))


def _hold(finished: Tensor, old: State, new: State) -> State:
    """Keep the old state in the rows whose text has ended."""

    def layer(old: LayerState, new: LayerState) -> LayerState:
        return LayerState(
            old.hidden.where(finished, new.hidden), old.cell.where(finished, new.cell)
        )

    return State(layer(old.lower, new.lower), layer(old.upper, new.upper))
