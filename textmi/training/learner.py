"""One network with its optimiser, and the role or roles that it is learning."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from textmi.config import Config
from textmi.devices import process_count
from textmi.model.batch import Batch
from textmi.model.dropout import Dropout
from textmi.model.reference import Network
from textmi.model.tuned import TunedPath
from textmi.training.graphs import GraphedGradients
from textmi.training.schedule import make_optimiser

MARGINAL, CONDITIONAL = ROLES = ("marginal", "conditional")


class Objective(nn.Module):
    """Each role's loss on one batch. A shared network learns both roles from every batch."""

    def __init__(self, network: Network, roles: tuple[str, ...]) -> None:
        super().__init__()
        self.network, self.roles = network, roles

    def forward(self, batch: Batch, dropout: Dropout, shares: Tensor) -> Tensor:
        losses = [self._loss(batch, role == CONDITIONAL, dropout, shares) for role in self.roles]
        return torch.stack(losses)

    def _loss(self, batch: Batch, conditional: bool, dropout: Dropout, shares: Tensor) -> Tensor:
        if shares.device.type == "cpu":
            return TunedPath(self.network).loss(batch, conditional, dropout, shares)
        if self.network.config.gpu_tuned:
            bf16 = not shares.is_cuda or torch.cuda.is_bf16_supported(including_emulation=False)
            return TunedPath(self.network, True, bf16).loss(batch, conditional, dropout, shares)
        return self.network.loss(batch, conditional, dropout, shares)


class Learner:
    def __init__(self, network: Network, roles: tuple[str, ...], config: Config) -> None:
        self.network, self.roles, self._config = network, roles, config
        self.optimiser = make_optimiser(network, config)
        self._objective: nn.Module = Objective(network, roles)
        self._gradients: Callable[[Batch, Dropout, Tensor], Tensor] = self.find_gradients
        if process_count() > 1:
            self._objective = DistributedDataParallel(self._objective)
        elif config.gpu_graphs and network.embedding.is_cuda:
            self._gradients = GraphedGradients(self.find_gradients, network)

    def find_gradients(self, batch: Batch, dropout: Dropout, shares: Tensor) -> Tensor:
        """Returns each role's loss."""
        self.optimiser.zero_grad(set_to_none=not self._config.gpu_graphs)
        losses = self._objective(batch, dropout, shares)
        losses.mean().backward()
        return losses.detach()

    def step(self, batch: Batch, dropout: Dropout, shares: Tensor, rate: float) -> Tensor:
        """One update, which never waits for the device. Returns each role's loss."""
        with _tf32(self._config.gpu_tuned and shares.is_cuda):
            losses = self._gradients(batch, dropout, shares)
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


def new_network(config: Config, target_size: int, total_size: int, role: str) -> Network:
    """The first weights, which depend on the seed alone. The caller's random state is kept."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        return Network(config, target_size, total_size, reads_source=role == CONDITIONAL)
