"""The two time loops of the tuned path, each a single autograd node with its derivative by hand.

Products are in the weights' dtype, as the inputs' share of the gates is. States are never in bf16.
"""

from typing import Any

import torch
from torch import Tensor

from textmi.models.lstm.cells import CellGradient, CellTape, FusedGradient, FusedTape, Record
from textmi.models.lstm.reference import drop
from textmi.training.products import repeated_product, weight_gradient, widened


class LayerLoop(torch.autograd.Function):
    """One LSTM layer from a blank state: the inputs' share of the gates in, all states out."""

    @staticmethod
    def forward(ctx: Any, input_gates: Tensor, hidden_weight: Tensor) -> tuple[Tensor, Tensor]:
        steps, pairs, _ = input_gates.shape
        blank = widened(input_gates.new_zeros(pairs, hidden_weight.shape[1]))
        tape = CellTape(steps, blank, blank, ctx.needs_input_grad[0])
        recur = repeated_product(hidden_weight, pairs)
        hidden = tape.step(0, widened(input_gates[0]), blank.new_zeros(()))
        for t in range(1, steps):
            hidden = tape.step(t, widened(input_gates[t]), recur(hidden))
        ctx.save_for_backward(*tape.record, hidden_weight)
        ctx.set_materialize_grads(False)
        return tape.record.hidden[1:], tape.record.cell[1:]

    @staticmethod
    def backward(ctx: Any, d_hidden: Tensor, d_cell: Tensor | None) -> tuple[Tensor, Tensor]:
        gates, hidden, cell, hidden_weight = ctx.saved_tensors
        layer = CellGradient(Record(gates, hidden, cell))
        recur = repeated_product(hidden_weight.t(), gates.shape[1])
        incoming = d_hidden[-1]
        for t in reversed(range(len(gates))):
            if d_cell is not None:
                layer.cell.add_(d_cell[t])
            d_gates = layer.step(t, incoming)
            if t:
                incoming = recur(d_gates).add_(d_hidden[t - 1])
        all_d_gates = layer.gates.to(hidden_weight.dtype)
        return all_d_gates, weight_gradient(all_d_gates[1:], hidden[1:-1])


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
        fused_cell: bool,
    ) -> Tensor:
        steps, pairs, _ = input_gates.shape
        tape, is_learning = FusedTape if fused_cell else CellTape, ctx.needs_input_grad[0]
        lower = tape(steps, first_state[0], first_state[1], is_learning)
        upper = tape(steps, first_state[2], first_state[3], is_learning)
        weights = (feed_weight, lower_weight, between_weight, upper_weight, output_weight)
        feed, recur_lower, lift, recur_upper, emit = (repeated_product(w, pairs) for w in weights)
        keys_by_column = keys.transpose(1, 2)
        attention: list[Tensor] = []
        squashed: list[Tensor] = []
        for t in range(steps):
            some, rest = widened(input_gates[t]), recur_lower(lower.hidden_at[t])
            if t:
                some, rest = rest.add_(some), feed(drop(squashed[-1], output_mask, t - 1))
            between = drop(lower.step(t, some, rest), between_mask, t)
            query = upper.step(t, recur_upper(upper.hidden_at[t]).add_(upper_bias), lift(between))
            query = query + between if shortcuts else query
            attention.append(torch.baddbmm(score_bias, query[:, None], keys_by_column).softmax(-1))
            squashed.append(emit(query).add_(torch.bmm(attention[-1], values)[:, 0]).tanh_())
        all_squashed = torch.stack(squashed)
        if is_learning:
            ctx.shortcuts, ctx.gradient = shortcuts, FusedGradient if fused_cell else CellGradient
            ctx.save_for_backward(
                *lower.record,
                *upper.record,
                *(keys, values, torch.cat(attention, 1), all_squashed, between_mask, output_mask),
                *weights,
            )
        return drop(all_squashed, output_mask)

    @staticmethod
    def backward(ctx: Any, d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        records = Record(*saved[:3]), Record(*saved[3:6])
        lower_hidden, upper_hidden = (record.hidden for record in records)
        keys, values, attention, squashed, between_mask, output_mask = saved[6:12]
        (steps, pairs, _), narrow = d_outputs.shape, saved[-1].dtype
        feed, recur_lower, lift, recur_upper, emit = (
            repeated_product(weight.t(), pairs) for weight in saved[12:]
        )
        lower, upper = map(ctx.gradient, records)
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
            d_gates = upper.step(t, d_query + d_upper).to(narrow)
            d_upper = recur_upper(d_gates)
            d_between = lift(d_gates).add_(d_query) if ctx.shortcuts else lift(d_gates)
            d_gates = lower.step(t, drop(d_between, between_mask, t).add_(d_lower)).to(narrow)
            d_lower = recur_lower(d_gates)
            if t:
                d_fed = feed(d_gates)
        between = drop(lower_hidden[1:], between_mask)
        queries = upper_hidden[1:] + between if ctx.shortcuts else upper_hidden[1:]
        d_lower_gates, d_upper_gates, d_sums = (
            gradients.to(narrow) for gradients in (lower.gates, upper.gates, d_mixed)
        )
        return (
            d_lower_gates,
            torch.cat(d_scores[::-1], dim=1).transpose(1, 2) @ queries.transpose(0, 1),
            attention.transpose(1, 2) @ d_mixed.transpose(0, 1),
            torch.stack([d_lower, lower.cell, d_upper, upper.cell]),
            weight_gradient(d_lower_gates[1:], drop(squashed, output_mask)[:-1]),
            weight_gradient(d_lower_gates, lower_hidden[:-1]),
            weight_gradient(d_upper_gates, between),
            weight_gradient(d_upper_gates, upper_hidden[:-1]),
            upper.gates.sum((0, 1)),
            weight_gradient(d_sums, queries),
            *(None,) * 5,
        )
