"""Work on a GPU that is replayed from one CUDA graph for each shape of its inputs."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from textmi.training import devices
from textmi.training.devices import Part, Result
from textmi.training.network import StepInputs, with_pairs

LENGTH_MULTIPLE, PAIRS_MULTIPLE = 8, 4
"""Batches are padded to these, so that few shapes occur."""
MAX_GRAPHS = 512
Inputs = Sequence[Tensor | None]


@dataclass(frozen=True)
class _Captured:
    graph: Any
    inputs: Inputs
    outputs: Sequence[Tensor]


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


class Graphed:
    """`work` must never wait for the device, and whatever else it reads must stay where it is."""

    def __init__(self, work: Callable[[Inputs], Sequence[Tensor]]) -> None:
        self._work = work
        # Graphs never run at once and their outputs are copied out, so they can share memory.
        self._pool = devices.cuda.graph_pool_handle()
        self._stream = devices.cuda.Stream()
        self._graphs: dict[tuple[torch.Size | None, ...], _Captured] = {}
        self._buffers = SharedBuffers()

    def __call__(self, inputs: Inputs) -> Sequence[Tensor]:
        shapes = tuple(None if given is None else given.shape for given in inputs)
        if shapes not in self._graphs:
            if len(self._graphs) == MAX_GRAPHS:
                return self._work(inputs)
            self._graphs[shapes] = self._capture(inputs)
        captured = self._graphs[shapes]
        for kept, given in zip(captured.inputs, inputs, strict=True):
            if kept is not None and given is not None:
                kept.copy_(given)
        captured.graph.replay()
        return [output.clone() for output in captured.outputs]

    def _capture(self, inputs: Inputs) -> _Captured:
        cuda = devices.cuda
        kept = [
            None if given is None else self._buffers.like(place, given)
            for place, given in enumerate(inputs)
        ]
        self._stream.wait_stream(cuda.current_stream())
        with cuda.stream(self._stream):  # libraries allocate on first use, outside a graph
            self._work(inputs)
        cuda.current_stream().wait_stream(self._stream)
        graph = cuda.CUDAGraph()
        with (
            cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"),
            _refusing_waits(),
        ):
            outputs = self._work(kept)
        return _Captured(graph, kept, outputs)


@contextmanager
def _refusing_waits() -> Iterator[None]:
    """A wait that reaches CUDA in a capture leaves torch unable to draw random numbers."""
    cuda = devices.cuda
    before = cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that it may miss some waits
        cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        cuda.set_sync_debug_mode(before)


class Overlapped:
    """Jobs that share no memory which they write, each on a stream of its own.

    The small kernels of one leave most of a GPU idle.
    """

    def __init__(self, jobs: int) -> None:
        self._streams = [devices.cuda.Stream() for _ in range(jobs)]

    def __call__(self, work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
        cuda, results = devices.cuda, []
        main = cuda.current_stream()
        for stream, part in zip(self._streams, parts, strict=True):
            stream.wait_stream(main)
            with cuda.stream(stream):
                results.append(work(part))
        for stream in self._streams:
            main.wait_stream(stream)
        return results


def graphed_gradients(
    find_gradients: Callable[[StepInputs], Tensor], network: nn.Module
) -> Callable[[StepInputs], Tensor]:
    """`find_gradients` must write into gradient tensors that stay where they are."""
    for weight in network.parameters():
        weight.grad = torch.zeros_like(weight)
    graphed = Graphed(lambda tensors: [find_gradients(StepInputs.of(tensors))])
    return lambda step: graphed(with_pairs(step, PAIRS_MULTIPLE).tensors())[0]
