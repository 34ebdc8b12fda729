"""One network with its optimiser, and the role or roles that it is learning."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from textmi.devices import process_count
from textmi.seam import CONDITIONAL
from textmi.training.config import TrainingConfig
from textmi.training.graphs import GraphedGradients
from textmi.training.network import StepInputs, Trainable
from textmi.training.schedule import make_optimiser


class Objective(nn.Module):
    """Each role's loss on one batch. A shared network learns both roles from every batch."""

    def __init__(self, network: Trainable, roles: tuple[str, ...]) -> None:
        super().__init__()
        self.network, self.roles = network, roles

    def forward(self, inputs: StepInputs) -> Tensor:
        return torch.stack([self._loss(inputs, role) for role in self.roles])

    def _loss(self, inputs: StepInputs, role: str) -> Tensor:
        read = inputs.batch if role == CONDITIONAL else inputs.batch.without_source()
        return self.network.training_loss(inputs._replace(batch=read or inputs.batch), bool(read))


class Learner:
    def __init__(self, network: Trainable, roles: tuple[str, ...], config: TrainingConfig) -> None:
        self.network, self.roles, self._config = network, roles, config
        self.optimiser = make_optimiser(network, config)
        self._objective: nn.Module = Objective(network, roles)
        self._gradients: Callable[[StepInputs], Tensor] = self.find_gradients
        if process_count() > 1:
            self._objective = DistributedDataParallel(self._objective)
        elif config.gpu_graphs and network.embedding.is_cuda:
            self._gradients = GraphedGradients(self.find_gradients, network)

    def find_gradients(self, inputs: StepInputs) -> Tensor:
        """Returns each role's loss."""
        self.optimiser.zero_grad(set_to_none=not self._config.gpu_graphs)
        losses = self._objective(inputs)
        losses.mean().backward()
        return losses.detach()

    def step(self, inputs: StepInputs, rate: float) -> Tensor:
        """One update, which never waits for the device. Returns each role's loss."""
        with _tf32(self._config.gpu_tuned and inputs.shares.is_cuda):
            losses = self._gradients(inputs)
        nn.utils.clip_grad_norm_(self.network.parameters(), self._config.clip_norm)
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group["multiple"]
        self.optimiser.step()
        return losses


@contextmanager
def _tf32(wanted: bool) -> Iterator[None]:
    """For training only: the reported bits are always computed in full precision."""
    if not wanted:
        yield
        return
    before = torch.backends.cuda.matmul.fp32_precision
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    try:
        yield
    finally:
        torch.backends.cuda.matmul.fp32_precision = before
