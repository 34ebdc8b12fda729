"""One network with its optimiser and learning rate, and the role or roles that it is learning."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import accumulate
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from textmi.scorer import CONDITIONAL
from textmi.training.config import TrainingConfig
from textmi.training.devices import has_bf16, is_accelerator, is_cuda, matmul_precision
from textmi.training.graphs import graphed_gradients
from textmi.training.network import Speedups, StepInputs, Trainable, shard_of
from textmi.training.path_check import fault_of, not_taken
from textmi.training.ranks import process_count, sum_over_processes
from textmi.training.soap import Soap

Backend = Literal["graphs", "tuned", "plain"]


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

    def __init__(self, objective: nn.Module, parts: int, tf32: bool, in_place: bool) -> None:
        self._objective, self._parts, self._tf32, self._in_place = objective, parts, tf32, in_place

    def __call__(self, inputs: StepInputs) -> Tensor:
        """Sets each weight's gradient, and returns each role's loss."""
        self._objective.zero_grad(set_to_none=not self._in_place)
        with matmul_precision("high") if self._tf32 else nullcontext():
            if self._parts == 1:
                return self._forward_backward(inputs)
            # Every rank must make as many passes, so a part may be a pair with no weight.
            parts = (shard_of(inputs, part, self._parts) for part in range(self._parts))
            return torch.stack([self._forward_backward(part) for part in parts]).sum(0)

    def _forward_backward(self, inputs: StepInputs) -> Tensor:
        losses = self._objective(inputs)
        losses.mean().backward()
        return losses.detach()


class Learner:
    """It starts on the fastest path that its config asks for. `check_path` may step down."""

    find_gradients: Callable[[StepInputs], Tensor]

    def __init__(self, network: Trainable, roles: tuple[str, ...], config: TrainingConfig) -> None:
        self.network, self.roles, self._config = network, roles, config
        self.optimiser = make_optimiser(network, config)
        self._objective: nn.Module = Objective(network, roles)
        self._paths: list[Backend] = ["plain"]
        if config.gpu_path != "plain" and is_accelerator(network.device):
            can_replay = is_cuda(network.device) and process_count() == 1
            graphs = config.gpu_path == "graphs" and can_replay
            self._paths = ["graphs", "tuned", "plain"] if graphs else ["tuned", "plain"]
        self._is_joined = process_count() == 1
        self._take(self._paths[0])

    def _take(self, path: Backend) -> None:
        precision, tuned, network = self._config.precision, path != "plain", self.network
        gains = network.gains_by_bf16 or (tuned and has_bf16(network.device))
        bf16 = precision == "bf16" or (precision == "auto" and gains)
        self.path, network.speedups = path, Speedups(tuned, bf16)
        tf32 = tuned and precision != "fp32"
        plain = Gradients(self._objective, self._config.batch_parts, tf32, path == "graphs")
        self.find_gradients = graphed_gradients(plain, network) if path == "graphs" else plain

    def check_path(self, inputs: StepInputs) -> list[str]:
        """Takes the fastest path that agrees with the plain one. Says why any other did not."""
        if len(self._paths) == 1:
            return []
        inputs = self.network.for_path_check(inputs)
        expected = self._outcome("plain", inputs)
        faults: list[str] = []
        for path in self._paths[:-1]:
            fault = fault_of(partial(self._outcome, path, inputs), expected)
            if not sum_over_processes(bool(fault))[0]:
                return faults
            faults.append(not_taken(path, fault or "another rank refused"))
        self._take("plain")
        return faults

    def _outcome(self, path: Backend, inputs: StepInputs) -> list[Tensor]:
        """Take that path. Return its losses, and then each weight's gradient, on the host."""
        self._take(path)
        losses = self.find_gradients(inputs)
        gradients = (w.new_zeros(w.shape) if w.grad is None else w.grad for w in self._weights)
        return [found.to("cpu", copy=True) for found in (losses, *gradients)]

    @property
    def _weights(self) -> list[nn.Parameter]:
        return list(self.network.parameters())

    def step(self, inputs: StepInputs, rate: float) -> Tensor:
        """One update, which never waits for the device. Returns each role's loss."""
        if not self._is_joined:  # only now, so that a path which fails leaves no rank waiting
            self._objective = DistributedDataParallel(
                self._objective, find_unused_parameters=self.network.may_skip_weights
            )
            self._is_joined = True
            self._take(self.path)
        losses = self.find_gradients(inputs)
        self.update(rate)
        return losses

    def update(self, rate: float) -> None:
        nn.utils.clip_grad_norm_(self._weights, self._config.clip_norm)
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group["multiple"]
        self.optimiser.step()


BETAS = (0.9, 0.99)
WARMUP_STEPS = 40
DECAY_SHARE = 0.7
PLATEAU_DIVISOR = 4


def make_optimiser(network: Trainable, config: TrainingConfig) -> torch.optim.Optimizer:
    rate = config.learning_rate
    tables = network.token_tables()
    matrices = [p for p in network.parameters() if p.dim() > 1 and all(p is not t for t in tables)]
    decay, multiple = config.weight_decay, config.embedding_rate
    groups = [
        {"params": matrices, "weight_decay": decay, "multiple": 1.0, "rotate": True},
        {"params": tables, "weight_decay": decay / multiple, "multiple": multiple},
        {
            "params": [p for p in network.parameters() if p.dim() <= 1],
            "weight_decay": 0.0,
            "multiple": 1.0,
        },
    ]
    if config.optimiser == "soap":
        return Soap(groups, rate, BETAS)
    fused = is_cuda(network.device) or not is_accelerator(network.device) or None
    if config.optimiser == "adamw":
        return torch.optim.AdamW(groups, rate, BETAS, fused=fused)
    return torch.optim.SGD(groups, rate)


def learning_rate(
    config: TrainingConfig, step: int, total_steps: int, valid_bits: Sequence[float]
) -> float:
    """For `step`, from 0, after epochs with those validation losses. It has no other state."""
    if config.schedule == "plateau":
        stalls = sum(map(float.__ge__, valid_bits[1:], accumulate(valid_bits, min)))
        return config.learning_rate / PLATEAU_DIVISOR**stalls
    warmup = (step + 1) / min(WARMUP_STEPS, total_steps // 10 + 1)
    return config.learning_rate * min(1.0, warmup, (1 - step / total_steps) / DECAY_SHARE)
