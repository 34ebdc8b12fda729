"""Variational lower bounds. Each reads a critic's (N, N) scores, true pairs on the diagonal."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

HIDDEN_UNITS = 128
MINE_AVERAGE_DECAY = 0.9
CPC_SHARE = 0.01
"""The interpolated bound's alpha: 1 gives CPC and 0 gives NWJ."""


class LowerBound(nn.Module):
    """A tanh critic with one hidden layer over [x; y], which scores all N² pairs of a batch."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.from_x = nn.Linear(dimensions, HIDDEN_UNITS)
        self.from_y = nn.Linear(dimensions, HIDDEN_UNITS, bias=False)
        self.score = nn.Linear(HIDDEN_UNITS, 1)

    def learning_rate(self, step: int) -> float:
        return 2e-3

    def critic(self, x: Tensor, y: Tensor) -> Tensor:
        # tanh(a) = 2 sigmoid(2a) - 1, with all but the sigmoid kept off the N² x H tensor.
        hidden = (2 * self.from_x(x)[:, None] + 2 * self.from_y(y)).sigmoid_()
        weight = self.score.weight[0]
        return 2 * (hidden @ weight) - weight.sum() + self.score.bias

    def forward(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The loss to minimise, and the batch's terms for `pooled`."""
        scores = self.critic(x, y)
        terms = self.terms(scores)
        return self.loss(scores, terms), terms.detach()

    def terms(self, scores: Tensor) -> Tensor:
        """The mean score of true pairs, and the log of the mean e^score of the others."""
        others = _without_diagonal(scores).flatten().logsumexp(0)
        return torch.stack([scores.diagonal().mean(), others - math.log(_others(scores))])

    def pooled(self, terms: Tensor) -> Tensor:
        """The bound in nats, from the terms of any number of batches (batches, 2)."""
        raise NotImplementedError

    def loss(self, scores: Tensor, terms: Tensor) -> Tensor:
        return -self.pooled(terms[None])


class DonskerVaradhan(LowerBound):
    def pooled(self, terms: Tensor) -> Tensor:
        return terms[:, 0].mean() - terms[:, 1].logsumexp(0) + math.log(len(terms))


class Mine(DonskerVaradhan):
    """The same bound, with a moving average as the denominator of its gradient."""

    _log_average: Tensor | None = None

    def loss(self, scores: Tensor, terms: Tensor) -> Tensor:
        latest = terms[1].detach()
        self._log_average = torch.logaddexp(
            (latest if self._log_average is None else self._log_average)
            + math.log(MINE_AVERAGE_DECAY),
            latest + math.log(1 - MINE_AVERAGE_DECAY),
        )
        return (terms[1] - self._log_average).exp() - terms[0]


class Nwj(LowerBound):
    def pooled(self, terms: Tensor) -> Tensor:
        return (terms[:, 0] - (terms[:, 1] - 1).exp()).mean()


class NwjJensenShannon(Nwj):
    """Trained as a classifier, whose logit plus one is NWJ's best critic."""

    def terms(self, scores: Tensor) -> Tensor:
        return super().terms(scores) + 1

    def loss(self, scores: Tensor, terms: Tensor) -> Tensor:
        others = softplus(_without_diagonal(scores)).sum() / _others(scores)
        return softplus(-scores.diagonal()).mean() + others


class Cpc(LowerBound):
    def terms(self, scores: Tensor) -> Tensor:
        normaliser = scores.logsumexp(0).mean() - math.log(len(scores))
        return torch.stack([scores.diagonal().mean(), normaliser])

    def pooled(self, terms: Tensor) -> Tensor:
        return (terms[:, 0] - terms[:, 1]).mean()


class CpcNwj(Nwj):
    """NWJ with each score divided by a blend of 1 and the batch's mean (Poole et al. 2019)."""

    def terms(self, scores: Tensor) -> Tensor:
        # Both means are over N - 1 values of x: with the true one, and without it.
        neighbour = torch.eye(len(scores), dtype=torch.bool).roll(1, 0)
        joint = scores.diagonal() - _log_blend(scores.masked_fill(neighbour, -math.inf))
        others = _without_diagonal(scores)
        independent = (others - _log_blend(others)).flatten().logsumexp(0)
        return torch.stack([joint.mean(), independent - math.log(_others(scores))]) + 1


def _log_blend(scores: Tensor) -> Tensor:
    weighted = scores.logsumexp(0) + math.log(CPC_SHARE / (len(scores) - 1))
    return torch.logaddexp(weighted, scores.new_tensor(math.log(1 - CPC_SHARE)))


def _without_diagonal(scores: Tensor) -> Tensor:
    return scores.masked_fill(torch.eye(len(scores), dtype=torch.bool), -math.inf)


def _others(scores: Tensor) -> int:
    return len(scores) * (len(scores) - 1)
