"""What the pretrained model forecasts at each step, kept so that any token's chance can be had."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from textmi.models.counts.arrays import Floats, Ints, numbered
from textmi.models.counts.candidates import Candidates, Clues, Entries
from textmi.models.pretrained.base import Base
from textmi.models.pretrained.llama import Item
from textmi.models.pretrained.reading import TargetCosts
from textmi.training.products import product

NOMINEES = 12
CHUNK_STEPS = 256
LEARNED_TOKENS = 2048
"""The likeliest of a batch, through which its gradient is taken. The rest act as their mean."""


class Forecasts(NamedTuple):
    """For N steps, on the host."""

    states: Tensor
    """(N, width), in half precision: what the output layer reads."""
    log_totals: Tensor
    """(N,): ln of the softmax's divisor."""
    nominees: Tensor
    """(N, NOMINEES): the likeliest tokens."""
    cues: Tensor
    """(N, 3): how sure the model is, in two ways, and how much it had learned by then."""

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


def forecast(
    states: Tensor, outputs: Tensor, learned_pairs: int, answers: Tensor | None = None
) -> tuple[Forecasts, Tensor | None]:
    """Run the output layer. With `answers`, also return the gradient of their nats by the states.

    The states are rounded first, so that the stored ones give exactly these chances.
    """
    rounded = states.detach().clamp(-6e4, 6e4).half()
    parts, slopes = [], []
    for start in range(0, len(states), CHUNK_STEPS):
        steps = slice(start, start + CHUNK_STEPS)
        logits = product(rounded[steps].float(), outputs)
        best, nominees = logits.topk(min(NOMINEES, len(outputs)))
        chances = logits.sub_(best[:, :1]).exp_()
        totals = chances.sum(1)
        log_totals = totals.log() + best[:, 0]
        log_best = best - log_totals[:, None]
        learned = torch.full_like(totals, np.log(learned_pairs + 16))
        cues = torch.stack([log_best[:, 0], log_best.exp().sum(1), learned], 1)
        parts.append(
            Forecasts(*(part.cpu() for part in (rounded[steps], log_totals, nominees, cues)))
        )
        if answers is not None:
            expected = _expected_outputs(chances.div_(totals[:, None]), outputs)
            slopes.append(expected - outputs[answers[steps]])
    return Forecasts.joined(parts), torch.cat(slopes) if slopes else None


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
