"""The head: a small network that weighs all the evidence for a step's choices.

A choice is a candidate token, or a lump of all the other tokens that are alike. Within a lump,
tokens keep their proportions. Shapes: N steps, and M choices of all of them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

LUMP, EMPTY_LUMP = -1, -2
NEVER_NATS = -1e4
HIDDEN_UNITS = 32
FIRST_ADDED_NATS = -9.0
PASSES, MIN_UPDATES, MAX_UPDATES, BATCH_STEPS = 5, 100, 400, 256
LEARNING_RATE, WARM_UP_UPDATES = 0.02, 5
HIDDEN_PRECISION, DIRECT_PRECISION = 16.0, 1.0
"""Of the priors of the weights that go through hidden units, and of the few that do not."""
FEW_PAIRS = 50
"""The steps of a pair are not independent, so the prior is the stronger for fewer pairs."""
MIN_STEPS_A_PAIR = 4
"""A label counts for so many, or a few hundred could not outweigh the prior."""
MIN_SPREAD, SCALED_ROWS = 0.25, 50_000
SCORED_STEPS = 512


class Evidence(NamedTuple):
    by_choice: Tensor
    """(M, features). The first is ln of the choice's prior chance."""
    tokens: Tensor
    """(M,). For a lump it is LUMP or EMPTY_LUMP."""
    by_step: Tensor
    """(N, features)"""
    sizes: Tensor
    """(N,): how many choices each step has."""
    answers: Tensor
    """(N, 2): which of its step's choices may hold the token that came."""
    log_within: Tensor
    """(N, 2): ln of that token's share of each."""
    log_prior: Tensor
    """(N,): ln of that token's prior chance."""
    opens: Tensor
    """(N,): whether the step is its target's first."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(torch.cat(tensors) for tensors in zip(*parts, strict=True)))

    @property
    def starts(self) -> Tensor:
        return self.sizes.cumsum(0) - self.sizes

    def select(self, steps: Tensor) -> "Evidence":
        sizes = self.sizes[steps]
        shifts = self.starts[steps] - (sizes.cumsum(0) - sizes)
        chosen = shifts.repeat_interleave(sizes) + torch.arange(int(sizes.sum()))
        by_choice = (values.index_select(0, chosen) for values in self[:2])
        return Evidence(*by_choice, *(values[steps] for values in self[2:]))

    def split(self, steps: int) -> list["Evidence"]:
        counts = [int(sizes.sum()) for sizes in self.sizes.split(steps)]
        by_choice = [values.split(counts) for values in self[:2]]
        by_step = [values.split(steps) for values in self[2:]]
        return [Evidence(*parts) for parts in zip(*by_choice, *by_step, strict=True)]

    def nats(self, log_q: Tensor) -> Tensor:
        """Return the cost of each step's token, given ln of the chance of each choice."""
        chosen = self.starts[:, None] + self.answers
        return -(
            log_q.index_select(0, chosen.flatten()).view_as(chosen) + self.log_within
        ).logsumexp(1)


class Judged(NamedTuple):
    """Each has an entry for each step."""

    bits: NDArray[np.float64]
    prior_bits: NDArray[np.float64]
    likeliest: NDArray[np.int64]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class _Standardising(nn.Linear):
    """A layer that reads each feature less its mean, and over its spread."""

    def __init__(self, features: int, outputs: int) -> None:
        super().__init__(features, outputs, device="meta")  # so that nothing random is drawn
        self.weight = nn.Parameter(torch.zeros(outputs, features))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.means: Tensor
        self.spreads: Tensor
        self.register_buffer("means", torch.zeros(features))
        self.register_buffer("spreads", torch.ones(features))

    @torch.no_grad()
    def start(self, features: Tensor, generator: torch.Generator) -> None:
        """Only hidden units start at random, so that the head starts as the prior alone."""
        sample = features[:: 1 + len(features) // SCALED_ROWS]
        self.means.copy_(sample.mean(0))
        self.spreads.copy_(sample.std(0, correction=0).clamp(min=MIN_SPREAD))
        self.weight[:HIDDEN_UNITS].normal_(
            0, 0.7 / math.sqrt(self.in_features), generator=generator
        )

    def forward(self, features: Tensor) -> Tensor:
        """Return a row for each unit. With so few units, products are twice as fast that way."""
        weight = self.weight / self.spreads
        return (weight @ features.T).add_((self.bias - weight @ self.means)[:, None])


class Head(nn.Module):
    """A choice of prior chance p gets the weight p e^a + e^b, where a and b follow the evidence.

    Dividing by the sum of a step's weights makes them chances again.
    """

    def __init__(self, choice_features: int, step_features: int) -> None:
        super().__init__()
        self.from_choice = _Standardising(choice_features, HIDDEN_UNITS + 2)
        self.from_step = _Standardising(step_features, 2 * HIDDEN_UNITS + 2)
        self.step_output = nn.Parameter(torch.zeros(HIDDEN_UNITS, HIDDEN_UNITS + 2))
        self.choice_output = nn.Parameter(torch.zeros(HIDDEN_UNITS, 2))

    def forward(self, evidence: Evidence) -> Tensor:
        """Return ln of the chance of each choice."""
        steps = torch.repeat_interleave(evidence.sizes)
        by_step = _with_hidden_units(self.from_step(evidence.by_step), self.step_output)
        units = self.from_choice(evidence.by_choice).add_(by_step.index_select(1, steps))
        scaled, added = _with_hidden_units(units, self.choice_output)
        log_weights = torch.logaddexp(evidence.by_choice[:, 0] + scaled, added + FIRST_ADDED_NATS)
        log_weights = log_weights.masked_fill(evidence.tokens == EMPTY_LUMP, NEVER_NATS)
        log_weights = log_weights - _largest(log_weights.detach(), evidence)[steps]
        totals = log_weights.new_zeros(len(evidence.sizes)).index_add(0, steps, log_weights.exp())
        return log_weights - totals.log().index_select(0, steps)

    def prior_precisions(self) -> list[tuple[Tensor, Tensor]]:
        """Return each matrix, with the precision of its rows' weights."""
        hidden = torch.tensor(HIDDEN_PRECISION)
        by_unit = torch.full((HIDDEN_UNITS + 2, 1), HIDDEN_PRECISION)
        by_unit[HIDDEN_UNITS:] = DIRECT_PRECISION
        others = self.from_step.weight, self.step_output, self.choice_output
        return [(self.from_choice.weight, by_unit), *((weight, hidden) for weight in others)]

    @torch.no_grad()
    def judge(self, evidence: Evidence) -> Judged:
        log_q = torch.cat([self(part) for part in evidence.split(SCORED_STEPS)])
        steps = torch.repeat_interleave(evidence.sizes)
        of_tokens = log_q.masked_fill(evidence.tokens < 0, -math.inf)
        is_best = of_tokens == _largest(of_tokens, evidence)[steps]
        likeliest = torch.zeros_like(evidence.sizes)
        likeliest.scatter_reduce_(0, steps[is_best], evidence.tokens[is_best], "amax")
        nats, prior_nats = evidence.nats(log_q).double(), -evidence.log_prior.double()
        return Judged(
            nats.numpy() / math.log(2), prior_nats.numpy() / math.log(2), likeliest.numpy()
        )


def _with_hidden_units(units: Tensor, output: Tensor) -> Tensor:
    """The first units are a hidden layer, whose output is added to the rest."""
    hidden, direct = units.split([len(output), output.shape[1]])
    return torch.addmm(direct, output.T, hidden.relu())


def _largest(values: Tensor, evidence: Evidence) -> Tensor:
    return torch.segment_reduce(values, "max", lengths=evidence.sizes)


@torch.enable_grad()
def fit_head(evidence: Evidence, seed: int) -> Head:
    generator, step_count = torch.Generator().manual_seed(seed), len(evidence.sizes)
    head = Head(evidence.by_choice.shape[1], evidence.by_step.shape[1])
    head.from_choice.start(evidence.by_choice, generator)
    head.from_step.start(evidence.by_step, generator)
    shuffled = evidence.select(torch.randperm(step_count, generator=generator))
    batches = shuffled.split(math.ceil(step_count / math.ceil(step_count / BATCH_STEPS)))
    updates = min(MAX_UPDATES, max(MIN_UPDATES, PASSES * len(batches)))
    precisions, pair_count = head.prior_precisions(), int(evidence.opens.sum())
    pull = (1 + (FEW_PAIRS / pair_count) ** 2) / max(step_count, MIN_STEPS_A_PAIR * pair_count)
    optimiser = torch.optim.Adam(head.parameters(), LEARNING_RATE, (0.9, 0.98), fused=True)
    for update in range(updates):
        share = min(1, (update + 1) / WARM_UP_UPDATES, 1.5 * (1 - update / updates))
        optimiser.param_groups[0]["lr"] = share * LEARNING_RATE
        optimiser.zero_grad()
        batch = batches[update % len(batches)]
        batch.nats(head(batch)).mean().backward()
        for weight, precision in precisions:
            assert weight.grad is not None
            weight.grad.addcmul_(weight.detach(), precision, value=pull)
        optimiser.step()
    return head.requires_grad_(False)
