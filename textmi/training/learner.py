"""One network with its optimiser, and the role or roles that it is learning."""

from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from textmi.devices import matmul_precision, process_count
from textmi.seam import CONDITIONAL
from textmi.training.config import TrainingConfig
from textmi.training.graphs import GraphedGradients
from textmi.training.network import StepInputs, Trainable, share_of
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


class Gradients:
    """Apart from `Learner`, so that no cycle of references keeps an old one's CUDA graphs alive."""

    def __init__(self, network: Trainable, roles: tuple[str, ...], config: TrainingConfig) -> None:
        self._objective: nn.Module = Objective(network, roles)
        if process_count() > 1:
            self._objective = DistributedDataParallel(self._objective)
        self._config = config

    def __call__(self, inputs: StepInputs) -> Tensor:
        """Sets each weight's gradient, and returns each role's loss."""
        self._objective.zero_grad(set_to_none=not self._config.gpu_graphs)
        count = self._config.batch_parts
        if count == 1:
            return self._add(inputs)
        # Every rank must make the same number of passes, so a part may be a pair with no weight.
        parts = (share_of(inputs, part, count) for part in range(count))
        return torch.stack([self._add(part) for part in parts]).sum(0)

    def _add(self, inputs: StepInputs) -> Tensor:
        halved = self._config.precision == "bf16"
        with torch.autocast(inputs.shares.device.type, torch.bfloat16, halved, cache_enabled=False):
            losses = self._objective(inputs)
        losses.mean().backward()
        return losses.detach()


class Learner:
    def __init__(self, network: Trainable, roles: tuple[str, ...], config: TrainingConfig) -> None:
        self.network, self.roles, self._config = network, roles, config
        self.optimiser = make_optimiser(network, config)
        self._gradients: Callable[[StepInputs], Tensor] = Gradients(network, roles, config)
        if config.gpu_graphs and network.device.type == "cuda" and process_count() == 1:
            self._gradients = GraphedGradients(self._gradients, network)

    def step(self, inputs: StepInputs, rate: float) -> Tensor:
        """One update, which never waits for the device. Returns each role's loss."""
        tuned = self._config.gpu_tuned and inputs.shares.is_cuda
        with matmul_precision("high") if tuned else nullcontext():
            losses = self._gradients(inputs)
        nn.utils.clip_grad_norm_(self.network.parameters(), self._config.clip_norm)
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group["multiple"]
        self.optimiser.step()
        return losses
