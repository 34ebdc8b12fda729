"""A quick path on a GPU is taken only once it has agreed with the plain one."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from textmi.errors import Notice

LOSS_TOLERANCE, GRADIENT_TOLERANCE, SMALL_GRADIENT_SHARE = 0.02, 0.15, 0.05
"""Several times the error of bf16."""
Outcome = Sequence[Tensor]
"""Some losses, and then any gradients, on the host."""


def fault_of(attempt: Callable[[], Outcome], expected: Outcome) -> str | None:
    """Say what is wrong with the attempt, if anything is. A NaN is wrong too."""
    try:
        (losses, *gradients), (plain_losses, *plain_gradients) = attempt(), expected
    except Exception as error:  # drivers and kernels fail in many ways
        cause = str(error).strip().partition("\n")[0]
        return f"it failed: {cause[:200]}"
    if not torch.allclose(losses, plain_losses, rtol=LOSS_TOLERANCE, atol=1e-3):
        return f"its loss was {losses.sum():.4g} and not {plain_losses.sum():.4g}"
    # A weight with hardly any gradient is judged against the size of them all.
    floor = SMALL_GRADIENT_SHARE * torch.tensor([part.norm() for part in plain_gradients]).norm()
    for own, plain in zip(gradients, plain_gradients, strict=True):
        distance = (own - plain).norm()
        if not distance <= GRADIENT_TOLERANCE * (plain.norm() + floor):
            return f"a gradient was off by {distance / (plain.norm() + floor):.0%}"
    return None


def not_taken(path: str, fault: str) -> str:
    return f"The {path} path was not taken, since {fault}."


def about_slower_paths(faults: Sequence[str]) -> tuple[Notice, ...]:
    message = " ".join([*faults, "The work was slower, and is no less right."])
    return (Notice("slower_path", message),) if faults else ()
