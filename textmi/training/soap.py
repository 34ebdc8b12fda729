"""One-sided SOAP (Vyas et al. 2024): AdamW in the eigenbasis of each matrix's gradients.

A matrix's inputs are strongly correlated, which Adam's per-weight scaling cannot see. Turning
the input side first costs two small products a step and saves whole epochs.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from textmi.training.devices import is_accelerator, is_mps
from textmi.training.products import product

State = dict[str, Tensor]
COVARIANCE_EVERY_STEPS = 2
BASIS_EVERY_STEPS = 20
COVARIANCE_DECAY = 0.95
SMALLEST_VARIANCE_SHARE = 1e-6
"""Of the trace. Its square must stay well within double precision."""


class Soap(torch.optim.Optimizer):
    """Matrices in a group with `rotate` are turned. All else gets plain AdamW."""

    def __init__(self, params: Iterable[Any], lr: float, betas: tuple[float, float]) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": 0.0, "rotate": False})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            # A GPU wants few launches, and a CPU one weight at a time, in its cache.
            alike: defaultdict[object, list[Tensor]] = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    step = int(self._state_of(weight, group["rotate"])["step"].add_(1))
                    shape = weight.shape if group["rotate"] else None
                    alike[(step, shape) if is_accelerator(weight.device) else weight].append(weight)
            for weights in alike.values():
                self._update(weights, group)

    def _state_of(self, weight: Tensor, rotate: bool) -> State:
        state = self.state[weight]
        if not state:
            state.update(
                step=torch.zeros((), dtype=torch.float64, device="cpu"),
                mean=torch.zeros_like(weight),
                square=torch.zeros_like(weight),
            )
            if rotate:
                width = weight.shape[1]
                state["basis"] = torch.eye(width, dtype=weight.dtype, device=weight.device)
                state["covariance"] = torch.zeros_like(state["basis"])
        return state

    def _update(self, weights: list[Tensor], group: dict[str, Any]) -> None:
        states = [self.state[weight] for weight in weights]
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        step, rotate = int(states[0]["step"]), group["rotate"]
        if rotate:
            _follow_bases(states, gradients, step)
            gradients = _products(gradients, [state["basis"].t() for state in states])
        means, squares = ([state[key] for state in states] for key in ("mean", "square"))
        mean_decay, square_decay = group["betas"]
        torch._foreach_lerp_(means, gradients, 1 - mean_decay)
        torch._foreach_mul_(squares, square_decay)
        torch._foreach_addcmul_(squares, gradients, gradients, 1 - square_decay)
        directions = [*torch._foreach_add(squares, 1e-20)]
        torch._foreach_rsqrt_(directions)
        torch._foreach_mul_(directions, means)
        size = group["lr"] * (1 - square_decay**step) ** 0.5 / (1 - mean_decay**step)
        if rotate:
            directions = _products(directions, [state["basis"] for state in states])
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_add_(weights, directions, alpha=-size)


def _products(lefts: list[Tensor], rights: list[Tensor]) -> list[Tensor]:
    """Each left @ right.T."""
    if len(lefts) == 1:
        return [product(lefts[0], rights[0])]
    return [*torch.stack(lefts) @ torch.stack(rights).mT]


def _follow_bases(states: list[State], gradients: list[Tensor], step: int) -> None:
    covariances = [state["covariance"] for state in states]
    if (step - 1) % COVARIANCE_EVERY_STEPS == 0:
        turned = [gradient.t() for gradient in gradients]
        torch._foreach_mul_(covariances, COVARIANCE_DECAY)
        torch._foreach_add_(covariances, _products(turned, turned))
    if (step - 1) % BASIS_EVERY_STEPS == 0:
        # A diverged run must reach the check of its loss, not fail in here.
        stacked = torch.stack(covariances).nan_to_num(0, 0, 0)
        if step == 1 or stacked.is_cpu or is_mps(stacked.device):
            # On the host: mps has no double precision, and a GPU is no faster at this.
            on_host = stacked if stacked.is_meta else stacked.cpu()
            bases = torch.linalg.eigh(on_host.double()).eigenvectors
        else:
            bases = nearer_eigenvectors(stacked, torch.stack([state["basis"] for state in states]))
        for state, found in zip(states, bases.to(gradients[0].dtype), strict=True):
            basis = found.to(gradients[0].device).clone(memory_format=torch.contiguous_format)
            turn = state["basis"].t() @ basis
            state["mean"] = state["mean"] @ turn
            state["square"] = state["square"] @ turn.square()
            state["basis"] = basis


def nearer_eigenvectors(covariances: Tensor, bases: Tensor) -> Tensor:
    """One round of orthogonal iteration. On a GPU, `eigh` and `qr` take a matrix at a time."""
    covariances, bases = covariances.double(), bases.double()
    variances = covariances.diagonal(dim1=1, dim2=2).sum(1)[:, None, None]
    pushed = (covariances / (variances + 1e-30)) @ bases + SMALLEST_VARIANCE_SHARE * bases
    order = (bases * pushed).sum(1, keepdim=True).argsort(descending=True)
    bases = pushed.gather(2, order.expand_as(pushed))
    for _ in range(2):  # Cholesky QR; the second pass removes the first one's rounding
        triangles = torch.linalg.cholesky_ex(bases.mT @ bases).L.mT
        bases = torch.linalg.solve_triangular(triangles, bases, upper=True, left=False)
    return bases
