"""One LSTM layer's cell, step by step and back. Shapes: T steps of B pairs, W the width."""

from collections import deque
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor


class Record(NamedTuple):
    """What a layer's steps computed. `hidden` and `cell` start with the first state."""

    gates: Tensor  # (T, B, 4W): their activations
    hidden: Tensor  # (T + 1, B, W)
    cell: Tensor  # (T + 1, B, W)


def tanh(values: Tensor, out: Tensor | None = None) -> Tensor:
    """As 2 sigmoid(2x) - 1, since torch's sigmoid is several times faster on a CPU."""
    return torch.add(values, values, out=out).sigmoid_().mul_(2).sub_(1)


class CellTape:
    """Takes a layer's steps, and keeps their `Record`."""

    def __init__(self, steps: int, hidden: Tensor, cell: Tensor, keeps_gates: bool) -> None:
        pairs, width = hidden.shape
        # Scoring needs no record of the gates, so its steps share one place, which stays in cache.
        gates = hidden.new_empty(steps if keeps_gates else 1, pairs, 4 * width)
        gates = gates.expand(steps, -1, -1)
        self.record = Record(gates, *(hidden.new_empty(steps + 1, pairs, width) for _ in range(2)))
        self.record.hidden[0], self.record.cell[0] = hidden, cell
        # Views made in one call each: slicing inside the loop would cost as much as the sums.
        self._gates_at, self.hidden_at, self._cell_at = (part.unbind() for part in self.record)
        self._candidate_at = gates[..., 2 * width : 3 * width].unbind()
        self._admit_at = gates[..., :width].unbind()
        self._keep_at = gates[..., width : 2 * width].unbind()
        self._emit_at = gates[..., 3 * width :].unbind()

    def step(self, t: int, some: Tensor, rest: Tensor) -> Tensor:
        """Return step t's hidden state, given its gates' inputs (B, 4W) in two parts."""
        gates = torch.add(some, rest, out=self._gates_at[t])
        # tanh(x) = 2 sigmoid(2x) - 1, so one contiguous call serves all four gates.
        candidate = self._candidate_at[t].mul_(2)
        gates.sigmoid_()
        candidate.mul_(2).sub_(1)
        cell = torch.mul(self._keep_at[t], self._cell_at[t], out=self._cell_at[t + 1])
        cell.addcmul_(self._admit_at[t], candidate)
        return tanh(cell, out=self.hidden_at[t + 1]).mul_(self._emit_at[t])


class CellGradient:
    """Walks a tape backwards. `gates` ends up as the gradient of the gates' inputs."""

    def __init__(self, record: Record) -> None:
        gates, _, cell = record
        steps, pairs, width = cell[1:].shape
        admit, keep, candidate, emit = gates.chunk(4, dim=-1)
        squashed = tanh(cell[1:])
        # All that does not depend on the incoming gradient is done for every step at once.
        self.gates = torch.empty_like(gates)
        slopes = self.gates.view(steps, pairs, 4, width)
        sigmoid_slope = torch.ops.aten.sigmoid_backward.grad_input
        tanh_slope = torch.ops.aten.tanh_backward
        sigmoid_slope(candidate, admit, grad_input=slopes[:, :, 0])
        sigmoid_slope(cell[:-1], keep, grad_input=slopes[:, :, 1])
        tanh_slope.grad_input(admit, candidate, grad_input=slopes[:, :, 2])
        sigmoid_slope(squashed, emit, grad_input=slopes[:, :, 3])
        self._hidden_to_cell_at = tanh_slope(emit, squashed).unbind()
        self._through_cell_at = slopes[:, :, :3].unbind()
        self._through_hidden_at = slopes[:, :, 3].unbind()
        self._gates_at = self.gates.unbind()
        self._keep_at = keep.unbind()
        self.cell = torch.zeros_like(cell[0])
        self._cell_per_gate = self.cell[:, None]

    def step(self, t: int, hidden_gradient: Tensor) -> Tensor:
        """Step t's gate gradient (B, 4W). Moves `self.cell` back by one step."""
        self.cell.addcmul_(hidden_gradient, self._hidden_to_cell_at[t])
        self._through_cell_at[t].mul_(self._cell_per_gate)
        self._through_hidden_at[t].mul_(hidden_gradient)
        self.cell.mul_(self._keep_at[t])
        return self._gates_at[t]


class FusedTape:
    """`CellTape` by CUDA's own cell, which is one launch in place of twelve."""

    def __init__(self, steps: int, hidden: Tensor, cell: Tensor, keeps_gates: bool) -> None:
        self.hidden_at, self._cell_at = [hidden], [cell]
        self._gates_at: deque[Tensor] = deque(maxlen=steps if keeps_gates else 1)

    def step(self, t: int, some: Tensor, rest: Tensor) -> Tensor:
        hidden, cell, gates = torch.ops.aten._thnn_fused_lstm_cell(some, rest, self._cell_at[t])
        self.hidden_at.append(hidden)
        self._cell_at.append(cell)
        self._gates_at.append(gates)
        return hidden

    @property
    def record(self) -> Record:
        return Record(*map(torch.stack, ([*self._gates_at], self.hidden_at, self._cell_at)))


class FusedGradient:
    """`CellGradient` likewise."""

    def __init__(self, record: Record) -> None:
        self._gates_at, self._cell_at = record.gates.unbind(), record.cell.unbind()
        self._found: list[Tensor] = []
        self.cell = torch.zeros_like(self._cell_at[0])

    def step(self, t: int, hidden_gradient: Tensor) -> Tensor:
        d_gates, self.cell, _ = torch.ops.aten._thnn_fused_lstm_cell_backward_impl(
            hidden_gradient, self.cell, *self._cell_at[t : t + 2], self._gates_at[t], False
        )
        self._found.append(d_gates)
        return d_gates

    @cached_property
    def gates(self) -> Tensor:
        return torch.stack(self._found[::-1])
