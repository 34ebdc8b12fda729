"""The tied softmax and its loss, in chunks, so that a batch's logits never exist all at once."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from textmi.training.products import add_weight_gradient, product, table_as, table_like, widened

CHUNK_LOGITS = 1 << 21  # stays in a processor's cache
CPU_SCORING_CHUNK_LOGITS = 1 << 18  # stays in one core's
CHUNK_MIN_ROWS = 512  # fewer rows would wait on reading a large vocabulary's weights


def _logits(
    outputs: Tensor, weight: Tensor, bias: Tensor | None, chunk_logits: int
) -> Iterator[tuple[slice, Tensor]]:
    """Chunks of rows with their logits, in the outputs' dtype."""
    chunk_rows = max(CHUNK_MIN_ROWS, chunk_logits // len(weight))
    bias = None if bias is None else bias.to(outputs.dtype)
    for start in range(0, len(outputs), chunk_rows):
        rows = slice(start, start + chunk_rows)
        yield rows, product(outputs[rows], weight, bias)


def log_q(outputs: Tensor, embedding: Tensor, bias: Tensor, wanted: Tensor) -> Tensor:
    """ln softmax(outputs @ embedding[:V].T + bias) at `wanted` (N, K), without gradients."""
    weight = table_as(embedding[: len(bias)], outputs.dtype)
    chunk_logits = CPU_SCORING_CHUNK_LOGITS if outputs.is_cpu else CHUNK_LOGITS
    if outputs.is_cpu and outputs.dtype == bias.dtype and len(outputs) > 2 * outputs.shape[1]:
        # As one more channel, the bias saves two passes over logits that outgrow the cache.
        outputs = torch.nn.functional.pad(outputs, (0, 1), value=1.0)
        chunks = _logits(outputs, torch.cat([weight, bias[:, None]], 1), None, chunk_logits)
    else:
        chunks = _logits(outputs, weight, bias, chunk_logits)
    part_rows, found = max(1, chunk_logits // len(weight)), []
    for rows, logits in chunks:
        for part, its in zip(logits.split(part_rows), wanted[rows].split(part_rows), strict=True):
            wide = widened(part)
            found.append(torch.log_softmax(wide, -1, out=wide).gather(1, its))
    return torch.cat(found)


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
        weight = table_as(embedding[: len(bias)], outputs.dtype)
        d_embedding = table_like(embedding, embedding.dtype).zero_()
        d_outputs, d_bias = torch.empty_like(outputs), torch.zeros_like(bias)
        total = bias.new_zeros(())
        for rows, logits in _logits(outputs, weight, bias, CHUNK_LOGITS):
            chosen = torch.arange(len(logits), device=logits.device), targets[rows]
            q = torch.softmax(logits, -1, out=logits)
            hits, share = q[chosen], shares[rows, None].to(outputs.dtype)
            # The floor touches only the logged training loss, past 87 nats a token.
            floored = widened(hits).clamp(min=torch.finfo(q.dtype).tiny)
            total -= (floored.log_() * shares[rows]).sum()
            # In bf16, 1 minus a chance over 0.998 is zero. The other chances keep their digits.
            is_exact = q.dtype == bias.dtype
            misses = 1 - hits if is_exact else q.index_put_(chosen, torch.zeros_like(hits)).sum(1)
            errors = q.index_put_(chosen, -misses)
            # Each token's share multiplies the (N, W) side of a product, not the (N, V) errors.
            d_bias += (share.t() @ errors)[0]
            torch.mul(product(errors, weight.t()), share, out=d_outputs[rows])
            add_weight_gradient(d_embedding[: len(bias)], errors, outputs[rows] * share)
        ctx.gradients = (d_outputs, d_embedding, d_bias)
        return total

    @staticmethod
    def backward(ctx: Any, d_total: Tensor) -> tuple[Tensor | None, ...]:
        (d_outputs, d_embedding, d_bias), ctx.gradients = ctx.gradients, None
        d_embedding[: len(d_bias)].mul_(d_total)
        return d_outputs.mul_(d_total), d_embedding, d_bias.mul_(d_total), None, None
