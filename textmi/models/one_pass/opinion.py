"""What the pretrained model forecasts at each step, kept so that any token's chance can be had."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from textmi.models.counts.arrays import Floats, Ints, numbered
from textmi.models.counts.candidates import Candidates, Clues, Entries
from textmi.models.pretrained.base import Base
from textmi.models.pretrained.packing import Item
from textmi.models.pretrained.reading import TargetCosts, cached_parts, chunk_steps
from textmi.training.devices import to_host
from textmi.training.products import FrozenMatrix, product

NOMINEES, BLOCK_TOKENS = 12, 64
CHUNK_STEPS = 256
LEARNED_TOKENS = 2048
"""The likeliest of a batch, through which its gradient is taken. The rest act as their mean."""


class Forecasts(NamedTuple):
    """For N steps."""

    states: Tensor
    """(N, width), in half precision: what the output layer reads."""
    log_totals: Tensor
    """(N,): ln of the softmax's divisor."""
    nominees: Tensor
    """(N, NOMINEES): the likeliest tokens."""
    cues: Tensor
    """(N, 3): how sure the model is, in two ways, and how much it had learned by then."""

    @classmethod
    def of(cls, by_step: Sequence[Tensor], learned_pairs: int) -> Self:
        """From what `OutputLayer` gave."""
        states, log_totals, nominees, sureness = by_step
        cues = pad(sureness, (0, 1), value=math.log(learned_pairs + 16))
        return cls(states, log_totals, nominees, cues)

    def on_host(self) -> "Forecasts":
        return Forecasts(*to_host(*self))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(torch.cat(tensors) for tensors in zip(*parts, strict=True)))

    def split(self, items: Sequence[Item]) -> list["Forecasts"]:
        """Return those of each item's target."""
        lengths = [len(target) for _, target in items]
        return [
            Forecasts(*parts) for parts in zip(*(each.split(lengths) for each in self), strict=True)
        ]

    def select(self, steps: Ints) -> "Forecasts":
        return Forecasts(*(values[steps] for values in self))


@torch.no_grad()
def has_plain_output(base: Base) -> bool:
    """Whether its logits are its last states times one matrix, with no bias, scale or cap."""
    if base.kind != "causal":
        return False
    if base.llama:
        return True
    model, items = TargetCosts(base), [((5, 6), (7, 8))]
    logits = torch.cat(list(model.logit_chunks(items))).float()
    plain = model.states(items) @ base.network.get_output_embeddings().weight.T
    return plain.shape == logits.shape and torch.allclose(plain, logits, rtol=1e-4, atol=1e-4)


@dataclass(frozen=True)
class OutputLayer:
    matrix: FrozenMatrix

    def forecast(self, states: Tensor, learned_pairs: int) -> Forecasts:
        chunks = [
            self._forecast(*part)[0]
            for chunk in states.split(chunk_steps(states.device))
            for part in zip(cached_parts(chunk), cached_parts(self._logits(chunk)), strict=True)
        ]
        return Forecasts.of(
            [torch.cat(parts) for parts in zip(*chunks, strict=True)], learned_pairs
        )

    def for_tuning(self, states: Tensor, answers: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the gradient of the answers' nats by the states; and the nats and forecasts."""
        chunks, steps, outputs = [], chunk_steps(states.device), self.matrix.weight
        for part, wanted in zip(states.split(steps), answers.split(steps), strict=True):
            by_step, odds, totals = self._forecast(part, self._logits(part))
            of_answers = outputs.index_select(0, wanted)
            slopes = _expected_outputs(odds.div_(totals[:, None]), outputs) - of_answers
            nats = by_step[1] - (part * of_answers).sum(1)
            chunks.append([slopes, nats, *by_step])
        slopes, *by_step = (torch.cat(parts) for parts in zip(*chunks, strict=True))
        return slopes, by_step

    def _logits(self, states: Tensor) -> Tensor:
        is_rough = states.dtype == torch.bfloat16 and len(self.matrix.weight) > LEARNED_TOKENS
        return self.matrix.times(states if is_rough else _as_stored(states).float())

    def _forecast(self, states: Tensor, logits: Tensor) -> tuple[list[Tensor], Tensor, Tensor]:
        """Return the forecasts, each token's odds against the likeliest, and their totals.

        Chances are later worked out in fp32 from the states as they are stored. So the states are
        rounded first, and the logits that hold most of the total are exact even in bf16.
        """
        rounded, outputs = _as_stored(states), self.matrix.weight
        is_rough, logits = logits.dtype == torch.bfloat16, logits.float()
        best, nominees = _largest(logits, min(NOMINEES, len(outputs)))
        if is_rough:
            best = (embedding(nominees, outputs) * rounded.float()[:, None]).sum(2)
            logits.scatter_(1, nominees, best)
        top = best.amax(1)
        odds = logits.sub_(top[:, None]).exp_()
        totals = odds.sum(1)
        log_totals = totals.log() + top
        sureness = torch.stack([top - log_totals, (best - log_totals[:, None]).exp().sum(1)], 1)
        return [rounded, log_totals, nominees, sureness], odds, totals


def _as_stored(states: Tensor) -> Tensor:
    return states.clamp(-6e4, 6e4).half()


def _largest(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """As `topk`, which is slow on a CPU. Only the blocks with the largest maxima are searched."""
    if not logits.is_cpu or logits.shape[1] % BLOCK_TOKENS or logits.shape[1] <= LEARNED_TOKENS:
        return logits.topk(count)
    blocks = logits.unflatten(1, (-1, BLOCK_TOKENS)).amax(2).topk(count).indices
    tokens = (BLOCK_TOKENS * blocks[..., None] + torch.arange(BLOCK_TOKENS)).flatten(1)
    best, places = logits.gather(1, tokens).topk(count)
    return best, tokens.gather(1, places)


def _expected_outputs(chances: Tensor, outputs: Tensor) -> Tensor:
    """Return nearly chances @ outputs, for a twentieth of the work."""
    if len(outputs) <= LEARNED_TOKENS or not chances.is_cpu:
        return chances @ outputs
    mass = chances.sum(0)
    likeliest = mass.topk(LEARNED_TOKENS, sorted=False).indices
    kept, others = chances[:, likeliest], mass.index_fill_(0, likeliest, 0)
    mean_other = others @ outputs / others.sum().clamp(min=1e-20)
    return torch.addr(kept @ outputs[likeliest], 1 - kept.sum(1), mean_other)


@dataclass(frozen=True)
class PretrainedOpinion:
    forecasts: Forecasts
    outputs: Tensor
    """(tokens, width): the output layer, on the host."""

    def select(self, steps: Ints) -> "PretrainedOpinion":
        return PretrainedOpinion(self.forecasts.select(steps), self.outputs)

    def clues(self) -> Clues:
        nominees = self.forecasts.nominees.numpy()
        steps = np.arange(len(nominees)).repeat(nominees.shape[1])
        by_step = list(self.forecasts.cues.numpy().T)
        return Clues([Entries(steps, nominees.ravel())], by_step, lambda _: [])

    def mass_of(self, known_tokens: Ints) -> Floats:
        outputs, masses = self.outputs[known_tokens], []
        for start in range(0, len(self.forecasts.states), CHUNK_STEPS):
            steps = slice(start, start + CHUNK_STEPS)
            logits = product(self.forecasts.states[steps].float(), outputs)
            masses.append(logits.sub_(self.forecasts.log_totals[steps, None]).exp_().sum(1))
        return torch.cat(masses).double().numpy()

    def log_chances(self, entries: Entries | Candidates) -> Floats:
        """The entries must be in the order of their steps."""
        states, logits = self.forecasts.states, np.empty(len(entries.steps), np.float32)
        for start in range(0, len(states), CHUNK_STEPS):
            part = slice(*np.searchsorted(entries.steps, [start, start + CHUNK_STEPS]))
            columns, places = numbered(entries.tokens[part])
            outputs = self.outputs[entries.tokens[part][places]]
            table = product(states[start : start + CHUNK_STEPS].float(), outputs).numpy()
            logits[part] = table[entries.steps[part] - start, columns]
        return logits - self.forecasts.log_totals.numpy()[entries.steps]
