"""The tied softmax and its loss, in chunks, so that a batch's logits never exist all at once."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

CHUNK_LOGITS = 1 << 20  # stays in a processor's cache
CHUNK_MIN_ROWS = 512  # fewer rows would wait on reading a large vocabulary's weights


def _log_probabilities(
    outputs: Tensor, weight: Tensor, bias: Tensor
) -> Iterator[tuple[slice, Tensor]]:
    """Chunks of rows with their log-softmax, in the bias's precision even if products are bf16."""
    chunk_rows = max(CHUNK_MIN_ROWS, CHUNK_LOGITS // len(weight))
    for start in range(0, len(outputs), chunk_rows):
        rows = slice(start, start + chunk_rows)
        logits = (outputs[rows] @ weight.t()).to(bias.dtype).add_(bias)
        yield rows, torch.log_softmax(logits, -1, out=logits)


def token_nats(outputs: Tensor, embedding: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    """(N,): -ln softmax(outputs @ embedding[:V].T + bias)[targets], without gradients."""
    weight = embedding[: len(bias)].to(outputs.dtype)
    return torch.cat(
        [
            -log_q.gather(1, targets[rows, None])[:, 0]
            for rows, log_q in _log_probabilities(outputs, weight, bias)
        ]
    )


class WeightedLoss(torch.autograd.Function):
    """The weighted sum of `token_nats`. Each chunk's gradients are taken while it is at hand."""

    @staticmethod
    def forward(
        ctx: Any, outputs: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, shares: Tensor
    ) -> Tensor:
        d_outputs, d_bias = torch.empty_like(outputs), torch.zeros_like(bias)
        d_weight = torch.empty_like(weight)
        total = bias.new_zeros(())
        for rows, log_q in _log_probabilities(outputs, weight, bias):
            chosen, share = targets[rows, None], shares[rows, None].to(bias.dtype)
            total -= (log_q.gather(1, chosen) * share).sum()
            d_logits = log_q.exp_().mul_(share).scatter_add_(1, chosen, -share)
            d_bias += d_logits.sum(0)
            d_logits = d_logits.to(outputs.dtype)
            torch.mm(d_logits, weight, out=d_outputs[rows])
            d_weight.addmm_(d_logits.t(), outputs[rows], beta=1 if rows.start else 0)
        ctx.gradients = (d_outputs, d_weight, d_bias)
        return total

    @staticmethod
    def backward(ctx: Any, d_total: Tensor) -> tuple[Tensor | None, ...]:
        gradients, ctx.gradients = ctx.gradients, None
        return *(gradient.mul_(d_total) for gradient in gradients), None, None
