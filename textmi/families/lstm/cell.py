"""An LSTM layer's record over a sequence, with its step and that step's derivative by hand."""

import torch
from torch import Tensor


def tanh(values: Tensor, out: Tensor | None = None) -> Tensor:
    """As 2 sigmoid(2x) - 1, since torch's sigmoid is several times faster on a CPU."""
    return torch.add(values, values, out=out).sigmoid_().mul_(2).sub_(1)


class CellTape:
    """What T steps of one layer computed. `hidden` and `cell` start with the first state."""

    def __init__(self, gates: Tensor, hidden: Tensor, cell: Tensor) -> None:
        """`gates` (T, B, 4W) is scratch space; step t's input must be there before `step(t)`."""
        self.gates = gates
        self.hidden = hidden.new_empty(len(gates) + 1, *hidden.shape)
        self.cell = torch.empty_like(self.hidden)
        self.hidden[0], self.cell[0] = hidden, cell
        width = hidden.shape[-1]
        # Views made in one call each: slicing inside the loop would cost as much as the sums.
        self.gates_at = gates.unbind()
        self.hidden_at = self.hidden.unbind()
        self._cell_at = self.cell.unbind()
        self._candidate_at = gates[..., 2 * width : 3 * width].unbind()
        self._admit_at = gates[..., :width].unbind()
        self._keep_at = gates[..., width : 2 * width].unbind()
        self._emit_at = gates[..., 3 * width :].unbind()

    def step(self, t: int) -> Tensor:
        """Turn step t's gates into their activations, and return its hidden state."""
        # tanh(x) = 2 sigmoid(2x) - 1, so one contiguous call serves all four gates.
        candidate = self._candidate_at[t].mul_(2)
        self.gates_at[t].sigmoid_()
        candidate.mul_(2).sub_(1)
        cell = torch.mul(self._keep_at[t], self._cell_at[t], out=self._cell_at[t + 1])
        cell.addcmul_(self._admit_at[t], candidate)
        return tanh(cell, out=self.hidden_at[t + 1]).mul_(self._emit_at[t])


class CellGradient:
    """Walks a tape backwards. `gates` ends up as the gradient of the gates' inputs."""

    def __init__(self, gates: Tensor, cell: Tensor) -> None:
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
