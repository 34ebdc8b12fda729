"""A step of tuning: some targets' costs, and their gradient by every weight that is learned.

On a GPU, Llama's quick path is replayed from a graph, once both have agreed with the plain path.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from textmi.models.pretrained.llama import Products
from textmi.models.pretrained.packing import Item, Packed, answers_of, length_of, padded_to
from textmi.models.pretrained.reading import TargetCosts
from textmi.training.batch import bucket_size
from textmi.training.devices import is_accelerator, is_cuda, to_device, to_host
from textmi.training.graphs import Graphed, Inputs
from textmi.training.path_check import Outcome, fault_of

GRAPH_TOKENS_MULTIPLE, MAX_GRAPH_TOKENS = 256, 2048
"""A graph's tokens share one row of attention. A larger batch keeps a GPU busy without one."""
OutputLayer = Callable[[Tensor, Tensor], tuple[Tensor, Sequence[Tensor]]]
"""From N states and their answers to the gradient of the nats by the states, and to what else is
wanted of each state. The first of that is its nats."""


class Step(NamedTuple):
    by_token: Sequence[Tensor]
    """What the output layer gave for each target token."""
    gradient: Tensor
    """Of the tokens' nats times their shares, by every weight, flattened and joined."""


Path = Callable[[Sequence[Item], Tensor], Step]


class TuningSteps:
    def __init__(self, model: TargetCosts, products: Products, output_layer: OutputLayer) -> None:
        self._base, work = model.base, _Work(model, products, output_layer)
        self.paths: dict[str, Path] = {"plain": work.plain}
        """Those that it may take, from the slowest to the fastest."""
        if model.llama:
            self.paths["tuned"] = work.quick
            if is_cuda(model.device):
                self.paths["graphs"] = partial(work.replayed, Graphed(work.of_tensors))
        self._is_checked = not (model.llama and is_accelerator(model.device))

    def __call__(self, items: Sequence[Item], shares: Tensor) -> Step:
        """`shares` are on the host, one for each target token."""
        if not self._is_checked:
            self._drop_faulty_paths(items, shares)
        *_, fastest = self.paths.values()
        return fastest(items, shares)

    def _drop_faulty_paths(self, items: Sequence[Item], shares: Tensor) -> None:
        def outcome(name: str) -> Outcome:
            step = self.paths[name](items, shares)
            return to_host(step.by_token[0].sum(), step.gradient)

        expected = outcome("plain")
        for name in reversed(list(self.paths)[1:]):
            if not (fault := fault_of(partial(outcome, name), expected)):
                break
            self._base.note_fault(name, fault)
            del self.paths[name]
        self._is_checked = True


@dataclass(frozen=True)
class _Work:
    model: TargetCosts
    products: Products
    output_layer: OutputLayer

    @torch.enable_grad()
    def plain(self, items: Sequence[Item], shares: Tensor) -> Step:
        answers, shares = (to_device(t, self.model.device) for t in (answers_of(items), shares))
        return self._backward(self.model.plain_states(items), answers, shares)

    def quick(self, items: Sequence[Item], shares: Tensor) -> Step:
        packed = self.model.packed(items, self.products)
        return self._packed_step(self.of_tensors, packed, items, shares)

    def replayed(self, graphed: Graphed, items: Sequence[Item], shares: Tensor) -> Step:
        size = bucket_size(sum(map(length_of, items)), GRAPH_TOKENS_MULTIPLE)
        if size > MAX_GRAPH_TOKENS:
            return self.quick(items, shares)
        packed = Packed.in_one_row(items, size).to(self.model.device)
        return self._packed_step(graphed, packed, items, shares)

    def _packed_step(
        self,
        work: Callable[[Inputs], Sequence[Tensor]],
        packed: Packed,
        items: Sequence[Item],
        shares: Tensor,
    ) -> Step:
        """The scored places that only pad the batch get no share."""
        padded = (padded_to(len(packed.scored), part) for part in (answers_of(items), shares))
        *by_token, gradient = work([*packed, *(to_device(t, self.model.device) for t in padded)])
        return Step([values[: len(shares)] for values in by_token], gradient)

    @torch.enable_grad()
    def of_tensors(self, tensors: Sequence[Any]) -> Sequence[Tensor]:
        *packed, answers, shares = tensors
        assert self.model.llama
        states = self.model.llama.states(Packed(*packed), self.model.weights, self.products)
        step = self._backward(states, answers, shares)
        return [*step.by_token, step.gradient]

    def _backward(self, states: Tensor, answers: Tensor, shares: Tensor) -> Step:
        slopes, by_token = self.output_layer(states.detach(), answers)
        slopes = (slopes * shares[:, None]).to(states.dtype)
        weights = list(self.model.weights.values())
        gradients = torch.autograd.grad(states, weights, slopes, materialize_grads=True)
        return Step(by_token, torch.cat([gradient.flatten() for gradient in gradients]))
