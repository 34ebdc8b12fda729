"""The difference of entropies, with a location and a scale for each dimension."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

HIDDEN_UNITS = 128
NETWORK_SCALE = 0.1
"""Slows the tanh network, so that it takes up only what the linear map cannot fit."""


class GaussianDoe(nn.Module):
    """q(X|Y)'s location is a linear map of y plus a tanh network with one hidden layer."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.location = nn.Parameter(torch.zeros(dimensions))
        self.log_scales = nn.Parameter(torch.zeros(2, 1, dimensions))
        self.linear = nn.Linear(dimensions, dimensions)
        self.hidden = nn.Linear(dimensions, HIDDEN_UNITS)
        self.output = nn.Linear(HIDDEN_UNITS, dimensions, bias=False)
        for weight in (*self.linear.parameters(), self.output.weight):
            nn.init.zeros_(weight)

    def learning_rate(self, step: int) -> float:
        """Falls as 1 / step, which weighs all samples about alike."""
        return 0.13 / (1 + step / 50)

    def standard_nats(self, z: Tensor) -> Tensor:
        return (z.square() + math.log(2 * math.pi)) / 2

    def forward(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The loss to minimise, and the batch's two cross-entropies."""
        bent = self.output(torch.tanh(self.hidden(y) * NETWORK_SCALE)) * NETWORK_SCALE
        given_y = (self.linear(y) + bent) * NETWORK_SCALE
        errors = torch.stack([x - self.location * NETWORK_SCALE, x - given_y])
        nats = self.standard_nats(errors * (-self.log_scales).exp()) + self.log_scales
        cross_entropies = nats.sum(2).mean(1)
        return cross_entropies.sum(), cross_entropies.detach()

    def pooled(self, terms: Tensor) -> Tensor:
        return (terms[:, 0] - terms[:, 1]).mean()


class LogisticDoe(GaussianDoe):
    """The wrong family on purpose: both cross-entropies are too high, and the errors cancel."""

    def standard_nats(self, z: Tensor) -> Tensor:
        return z + 2 * softplus(-z)
