"""One-sided SOAP (Vyas et al. 2024): AdamW in the eigenbasis of each matrix's gradients.

A matrix's inputs are strongly correlated, which Adam's per-weight scaling cannot see. Turning
the input side first costs two small products a step and saves whole epochs.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from textmi.training.products import product, weight_gradient

COVARIANCE_EVERY_STEPS = 2
BASIS_EVERY_STEPS = 20
COVARIANCE_DECAY = 0.95


class Soap(torch.optim.Optimizer):
    """Matrices in a group with `rotate` are turned. All else gets plain AdamW."""

    def __init__(self, params: Iterable[Any], lr: float, betas: tuple[float, float]) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": 0.0, "rotate": False})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    self._update(weight, weight.grad, group)

    def _update(self, weight: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[weight]
        rotate = group["rotate"]
        if not state:
            state.update(
                step=torch.zeros((), dtype=torch.float64, device="cpu"),
                mean=torch.zeros_like(weight),
                square=torch.zeros_like(weight),
            )
            if rotate:
                state["basis"] = torch.eye(
                    weight.shape[1], dtype=weight.dtype, device=weight.device
                )
                state["covariance"] = torch.zeros_like(state["basis"])
        step = int(state["step"].add_(1))
        if rotate:
            _follow_basis(state, gradient, step)
            gradient = product(gradient, state["basis"].t())
        mean_decay, square_decay = group["betas"]
        state["mean"].lerp_(gradient, 1 - mean_decay)
        state["square"].mul_(square_decay).addcmul_(gradient, gradient, value=1 - square_decay)
        direction = state["square"].add(1e-20).rsqrt_().mul_(state["mean"])
        size = group["lr"] * (1 - square_decay**step) ** 0.5 / (1 - mean_decay**step)
        if rotate:
            direction = product(direction, state["basis"])
        weight.mul_(1 - group["lr"] * group["weight_decay"]).add_(direction, alpha=-size)


def _follow_basis(state: dict[str, Tensor], gradient: Tensor, step: int) -> None:
    if (step - 1) % COVARIANCE_EVERY_STEPS == 0:
        state["covariance"].mul_(COVARIANCE_DECAY).add_(weight_gradient(gradient, gradient))
    if (step - 1) % BASIS_EVERY_STEPS == 0:
        # A diverged run must reach the check of its loss, not fail in here.
        covariance = state["covariance"].nan_to_num(0, 0, 0)
        if covariance.device.type == "mps":  # which has no double precision
            covariance = covariance.cpu()
        basis = torch.linalg.eigh(covariance.double()).eigenvectors
        basis = basis.to(gradient.dtype).to(gradient.device).contiguous()
        turn = state["basis"].t() @ basis
        state["mean"] = state["mean"] @ turn
        state["square"] = state["square"] @ turn.square()
        state["basis"] = basis
