"""A whole forward and backward pass, replayed from one CUDA graph for each shape of batch."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from textmi.training.network import StepInputs, with_pairs

LENGTH_MULTIPLE, PAIRS_MULTIPLE = 8, 4
"""Batches are padded to these, so that few shapes occur."""
MAX_GRAPHS = 512


@dataclass(frozen=True)
class _Captured:
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor | None]
    losses: Tensor


class SharedBuffers:
    """Fixed addresses for every graph's inputs, in under four times the largest one's memory."""

    def __init__(self) -> None:
        self._memory: dict[tuple[int, int], Tensor] = {}

    def like(self, place: int, given: Tensor) -> Tensor:
        """For the input at `place`. Graphs never run at once, so those of like size overlap."""
        size = 1 << (given.numel() - 1).bit_length()
        if (place, size) not in self._memory:
            self._memory[place, size] = given.new_zeros(size)
        return self._memory[place, size][: given.numel()].view(given.shape).copy_(given)


class GraphedGradients:
    """`find_gradients` must write into gradient tensors that stay where they are."""

    def __init__(self, find_gradients: Callable[[StepInputs], Tensor], network: nn.Module) -> None:
        self._find_gradients = find_gradients
        for weight in network.parameters():
            weight.grad = torch.zeros_like(weight)
        # Graphs never run at once and their losses are copied out, so they can share memory.
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream()
        self._graphs: dict[tuple[int, ...], _Captured] = {}
        self._buffers = SharedBuffers()

    def __call__(self, step: StepInputs) -> Tensor:
        step = with_pairs(step, PAIRS_MULTIPLE)
        shape = (*step.batch.source.shape, *step.batch.target.shape)
        inputs = step.tensors()
        if shape not in self._graphs:
            if len(self._graphs) == MAX_GRAPHS:
                return self._find_gradients(step)
            self._graphs[shape] = self._capture(inputs)
        captured = self._graphs[shape]
        for kept, given in zip(captured.inputs, inputs, strict=True):
            if kept is not None and given is not None:
                kept.copy_(given)
        captured.graph.replay()
        return captured.losses.clone()

    def _capture(self, inputs: list[Tensor | None]) -> _Captured:
        kept = [
            None if given is None else self._buffers.like(place, given)
            for place, given in enumerate(inputs)
        ]
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):  # libraries allocate on first use, outside a graph
            self._find_gradients(StepInputs.of(inputs))
        torch.cuda.current_stream().wait_stream(self._stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            losses = self._find_gradients(StepInputs.of(kept))
        return _Captured(graph, kept, losses)
