"""The tied softmax and its loss, in chunks, so that a batch's logits never exist all at once."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from textmi.training.products import add_weight_gradient, product, zeros_like

CHUNK_LOGITS = 1 << 21  # stays in a processor's cache
CPU_SCORING_CHUNK_LOGITS = 1 << 18  # stays in one core's
CHUNK_MIN_ROWS = 512  # fewer rows would wait on reading a large vocabulary's weights


def _logits(
    outputs: Tensor, weight: Tensor, bias: Tensor | None, chunk_logits: int
) -> Iterator[tuple[slice, Tensor]]:
    """Chunks of rows with their logits, in the bias's precision even if products are bf16."""
    chunk_rows = max(CHUNK_MIN_ROWS, chunk_logits // len(weight))
    for start in range(0, len(outputs), chunk_rows):
        rows = slice(start, start + chunk_rows)
        if bias is None or outputs.dtype == bias.dtype:
            yield rows, product(outputs[rows], weight, bias)
        else:
            yield rows, product(outputs[rows], weight).to(bias.dtype).add_(bias)


def log_q(outputs: Tensor, embedding: Tensor, bias: Tensor, wanted: Tensor) -> Tensor:
    """ln softmax(outputs @ embedding[:V].T + bias) at `wanted` (N, K), without gradients."""
    weight = embedding[: len(bias)].to(outputs.dtype)
    chunk_logits = CPU_SCORING_CHUNK_LOGITS if outputs.is_cpu else CHUNK_LOGITS
    if outputs.is_cpu and len(outputs) > 2 * outputs.shape[1]:
        # As one more channel, the bias saves two passes over logits that outgrow the cache.
        outputs = torch.nn.functional.pad(outputs, (0, 1), value=1.0)
        chunks = _logits(outputs, torch.cat([weight, bias[:, None]], 1), None, chunk_logits)
    else:
        chunks = _logits(outputs, weight, bias, chunk_logits)
    return torch.cat(
        [
            torch.log_softmax(logits, -1, out=logits).gather(1, wanted[rows])
            for rows, logits in chunks
        ]
    )


class TiedRows(torch.autograd.Function):
    """The table for `WeightedLoss`, then its rows at each of `ids`.

    The rows' gradients are added to the softmax's, where autograd would make a table for each.
    """

    @staticmethod
    def forward(ctx: Any, table: Tensor, *ids: Tensor) -> tuple[Tensor, ...]:
        ctx.save_for_backward(*ids)
        return table.detach(), *(torch.embedding(table, some) for some in ids)

    @staticmethod
    def backward(ctx: Any, d_table: Tensor, *d_rows: Tensor) -> tuple[Tensor | None, ...]:
        for ids, gradients in zip(ctx.saved_tensors, d_rows, strict=True):
            d_table.index_add_(0, ids.flatten(), gradients.flatten(0, -2))
        return d_table, *(None for _ in d_rows)


class WeightedLoss(torch.autograd.Function):
    """The targets' weighted nats. Each chunk's gradients are taken while it is at hand."""

    @staticmethod
    def forward(
        ctx: Any, outputs: Tensor, embedding: Tensor, bias: Tensor, targets: Tensor, shares: Tensor
    ) -> Tensor:
        weight, d_embedding = embedding[: len(bias)].to(outputs.dtype), zeros_like(embedding)
        d_outputs, d_bias = torch.empty_like(outputs), torch.zeros_like(bias)
        total = bias.new_zeros(())
        for rows, logits in _logits(outputs, weight, bias, CHUNK_LOGITS):
            chosen, share = targets[rows, None], shares[rows, None].to(bias.dtype)
            q = torch.softmax(logits, -1, out=logits)
            # The floor touches only the logged training loss, past 87 nats a token.
            total -= (
                q.gather(1, chosen).clamp_(min=torch.finfo(q.dtype).tiny).log_() * share
            ).sum()
            # Each token's share multiplies the (N, W) side of a product, not the (N, V) errors.
            errors = q.scatter_add_(1, chosen, torch.full_like(share, -1))
            d_bias += (share.t() @ errors)[0]
            errors, share = errors.to(outputs.dtype), share.to(outputs.dtype)
            torch.mul(product(errors, weight.t()), share, out=d_outputs[rows])
            add_weight_gradient(d_embedding[: len(bias)], errors, outputs[rows] * share)
        ctx.gradients = (d_outputs, d_embedding, d_bias)
        return total

    @staticmethod
    def backward(ctx: Any, d_total: Tensor) -> tuple[Tensor | None, ...]:
        (d_outputs, d_embedding, d_bias), ctx.gradients = ctx.gradients, None
        d_embedding[: len(d_bias)].mul_(d_total)
        return d_outputs.mul_(d_total), d_embedding, d_bias.mul_(d_total), None, None
