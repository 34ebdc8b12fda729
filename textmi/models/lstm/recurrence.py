"""The two time loops of the tuned path, each a single autograd node with its derivative by hand.

Products are in the weights' dtype, and all else is in the inputs'.
"""

from typing import Any

import torch
from torch import Tensor

from textmi.models.lstm.reference import drop
from textmi.training.products import repeated_product, weight_gradient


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


def _gates_like(input_gates: Tensor, ctx: Any) -> Tensor:
    """Scoring needs no record of them, so all its steps share one place, which stays in cache."""
    if ctx.needs_input_grad[0]:
        return torch.empty_like(input_gates)
    return torch.empty_like(input_gates[0]).expand_as(input_gates)


class LayerLoop(torch.autograd.Function):
    """One LSTM layer from a blank state: the inputs' share of the gates in, all states out."""

    @staticmethod
    def forward(ctx: Any, input_gates: Tensor, hidden_weight: Tensor) -> tuple[Tensor, Tensor]:
        steps, pairs, _ = input_gates.shape
        blank = input_gates.new_zeros(pairs, hidden_weight.shape[1])
        tape = CellTape(_gates_like(input_gates, ctx), blank, blank)
        recur = repeated_product(hidden_weight, pairs)
        tape.gates[0] = input_gates[0]
        hidden = tape.step(0)
        for t in range(1, steps):
            torch.add(input_gates[t], recur(hidden), out=tape.gates_at[t])
            hidden = tape.step(t)
        ctx.save_for_backward(tape.gates, tape.hidden, tape.cell, hidden_weight)
        ctx.set_materialize_grads(False)
        return tape.hidden[1:], tape.cell[1:]

    @staticmethod
    def backward(ctx: Any, d_hidden: Tensor, d_cell: Tensor | None) -> tuple[Tensor, Tensor]:
        gates, hidden, cell, hidden_weight = ctx.saved_tensors
        layer = CellGradient(gates, cell)
        recur = repeated_product(hidden_weight.t(), gates.shape[1])
        incoming = d_hidden[-1]
        for t in reversed(range(len(gates))):
            if d_cell is not None:
                layer.cell.add_(d_cell[t])
            d_gates = layer.step(t, incoming)
            if t:
                incoming = recur(d_gates).add_(d_hidden[t - 1])
        return layer.gates, weight_gradient(layer.gates[1:].to(hidden_weight.dtype), hidden[1:-1])


class FeedingLoop(torch.autograd.Function):
    """The input-feeding decoder. Returns its attentional vectors (T, B, W), after dropout."""

    @staticmethod
    def forward(
        ctx: Any,
        input_gates: Tensor,  # (T, B, 4W): the embeddings' share of the lower gates
        keys: Tensor,  # (B, S, W), already through the score weight
        values: Tensor,  # (B, S, W), already through the context weight
        first_state: Tensor,  # (4, B, W): lower hidden and cell, upper hidden and cell
        feed_weight: Tensor,
        lower_weight: Tensor,
        between_weight: Tensor,
        upper_weight: Tensor,
        upper_bias: Tensor,
        output_weight: Tensor,
        score_bias: Tensor,  # (B, 1, S): -inf for padding
        between_mask: Tensor | None,
        output_mask: Tensor | None,
        shortcuts: bool,
    ) -> Tensor:
        steps, pairs, _ = input_gates.shape
        lower = CellTape(_gates_like(input_gates, ctx), first_state[0], first_state[1])
        upper = CellTape(_gates_like(input_gates, ctx), first_state[2], first_state[3])
        weights = (feed_weight, lower_weight, between_weight, upper_weight, output_weight)
        feed, recur_lower, lift, recur_upper, emit = (repeated_product(w, pairs) for w in weights)
        keys_by_column = keys.transpose(1, 2)
        attention: list[Tensor] = []
        squashed: list[Tensor] = []
        for t in range(steps):
            gates = torch.add(
                input_gates[t], recur_lower(lower.hidden_at[t]), out=lower.gates_at[t]
            )
            if t:
                gates.add_(feed(drop(squashed[-1], output_mask, t - 1)))
            between = drop(lower.step(t), between_mask, t)
            torch.add(upper_bias, recur_upper(upper.hidden_at[t]), out=upper.gates_at[t])
            upper.gates_at[t].add_(lift(between))
            query = upper.step(t) + between if shortcuts else upper.step(t)
            attention.append(torch.baddbmm(score_bias, query[:, None], keys_by_column).softmax(-1))
            squashed.append(emit(query).add_(torch.bmm(attention[-1], values)[:, 0]).tanh_())
        all_squashed = torch.stack(squashed)
        ctx.shortcuts = shortcuts
        ctx.save_for_backward(
            *(lower.gates, lower.hidden, lower.cell, upper.gates, upper.hidden, upper.cell),
            *(keys, values, torch.cat(attention, dim=1), all_squashed, between_mask, output_mask),
            *weights,
        )
        return drop(all_squashed, output_mask)

    @staticmethod
    def backward(ctx: Any, d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        lower_gates, lower_hidden, lower_cell, upper_gates, upper_hidden, upper_cell = saved[:6]
        keys, values, attention, squashed, between_mask, output_mask = saved[6:12]
        steps, pairs, _ = d_outputs.shape
        feed, recur_lower, lift, recur_upper, emit = (
            repeated_product(weight.t(), pairs) for weight in saved[12:]
        )
        lower, upper = CellGradient(lower_gates, lower_cell), CellGradient(upper_gates, upper_cell)
        values_by_column = values.transpose(1, 2)
        # Starts as tanh's slope. The loop multiplies each step's incoming gradient into it.
        d_mixed = drop(1 - squashed.square(), output_mask)
        d_scores = []
        d_fed = d_lower = d_upper = torch.zeros_like(d_outputs[0])
        for t in reversed(range(steps)):
            d_sum = d_mixed[t].mul_(d_outputs[t] + d_fed)
            weights = attention[:, t : t + 1]
            d_score = torch.bmm(d_sum[:, None], values_by_column).mul_(weights)
            d_scores.append(d_score.addcmul_(weights, d_score.sum(-1, keepdim=True), value=-1))
            d_query = emit(d_sum).add_(torch.bmm(d_score, keys)[:, 0])
            d_gates = upper.step(t, d_query + d_upper)
            d_upper = recur_upper(d_gates)
            d_between = lift(d_gates).add_(d_query) if ctx.shortcuts else lift(d_gates)
            d_gates = lower.step(t, drop(d_between, between_mask, t).add_(d_lower))
            d_lower = recur_lower(d_gates)
            if t:
                d_fed = feed(d_gates)
        between = drop(lower_hidden[1:], between_mask)
        queries = upper_hidden[1:] + between if ctx.shortcuts else upper_hidden[1:]
        d_lower_gates, d_upper_gates, d_sums = (
            gradients.to(saved[-1].dtype) for gradients in (lower.gates, upper.gates, d_mixed)
        )
        return (
            lower.gates,
            torch.cat(d_scores[::-1], dim=1).transpose(1, 2) @ queries.transpose(0, 1),
            attention.transpose(1, 2) @ d_mixed.transpose(0, 1),
            torch.stack([d_lower, lower.cell, d_upper, upper.cell]),
            weight_gradient(d_lower_gates[1:], drop(squashed, output_mask)[:-1]),
            weight_gradient(d_lower_gates, lower_hidden[:-1]),
            weight_gradient(d_upper_gates, between),
            weight_gradient(d_upper_gates, upper_hidden[:-1]),
            upper.gates.sum((0, 1)),
            weight_gradient(d_sums, queries),
            *(None,) * 4,
        )
