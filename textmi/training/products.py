"""Matrix products, by whichever of torch's two CPU libraries is faster for them.

oneDNN is twice as fast as torch's default, MKL, on AMD processors with AVX-512. On others it wins
only with weights that outgrow the cache. The choice is never timed, so that runs are repeatable.
"""

import math
import os
import weakref
from collections import defaultdict, deque
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# Below this many multiplications, the call costs more than it saves.
ONEDNN_FROM_MULTIPLICATIONS = 1 << 20
LARGE_WEIGHTS = 1 << 20
USUAL_ROWS = 256
INT8_FROM_WEIGHTS = 1 << 17
_INT8_MIDDLE = torch.tensor(128.5, dtype=torch.float32, device="cpu")  # the half rounds
# Only AMD's processors have SSE4a.
_CAPABILITIES = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
PREFERS_ONEDNN = _CAPABILITIES.get("sse4a") and torch.backends.cpu.get_cpu_capability() == "AVX512"
CPU_HAS_BF16 = bool(_CAPABILITIES.get("avx512_bf16") or _CAPABILITIES.get("amx_bf16"))
_spare_memory: defaultdict[torch.dtype, deque[NDArray[np.uint8]]]
_spare_memory = defaultdict(lambda: deque(maxlen=2))  # a table for each role

# oneDNN and torch each keep the kernels of the last 1,024 shapes. Nearly every batch of text has
# new ones, so that comes to gigabytes. Both read these at their first use.
for _cache_size in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_cache_size, "64")


def _suits_onednn(weight: Tensor, rows: int) -> bool:
    return (
        weight.device.type == "cpu"
        and weight.dtype == torch.float32
        and weight.numel() * rows >= ONEDNN_FROM_MULTIPLICATIONS
        and has_onednn()
    )


def _is_native_bf16(weight: Tensor) -> bool:
    return weight.dtype == torch.bfloat16 and weight.is_cpu and CPU_HAS_BF16 and has_onednn()


@cache
def has_onednn() -> bool:
    """Its two operators are private to torch, so they are tried before they are relied on."""
    ones = torch.ones(2, 2, dtype=torch.float32, device="cpu")
    try:
        packed = torch.ops.mkldnn._reorder_linear_weight.default(ones, 2)
        found = torch.ops.mkldnn._linear_pointwise.default(ones, packed, None, "none", [], "")
    except (AttributeError, RuntimeError, TypeError):
        return False
    return torch.equal(found, 2 * ones)


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """inputs @ weight.T + bias, with no gradient."""
    # In bf16, torch's own product first fills its result with the bias.
    adds_in_passing = bias is not None and _is_native_bf16(weight)
    if not (adds_in_passing or (PREFERS_ONEDNN and _suits_onednn(weight, len(inputs)))):
        return torch.nn.functional.linear(inputs, weight, bias)
    return torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, "none", [], "")


def widened(values: Tensor) -> Tensor:
    """From bf16 to fp32. Wider values stay as they are."""
    return values.float() if values.dtype == torch.bfloat16 else values


def repeated_product(weight: Tensor, rows: int) -> Callable[[Tensor], Tensor]:
    """x -> x @ weight.T for many small x, with the weight laid out for that once.

    A weight in bf16 multiplies in bf16, but takes and gives fp32.
    """
    if weight.dtype == torch.bfloat16:
        multiply = _bf16_product(weight, rows)
        return lambda x: multiply(x.bfloat16()).float()
    large = weight.is_cpu and weight.numel() >= LARGE_WEIGHTS
    costly_to_turn = large and weight.is_contiguous()
    if (PREFERS_ONEDNN or costly_to_turn) and _suits_onednn(weight, rows):
        return _packed_product(weight, rows)
    turned = weight.t().contiguous() if weight.is_cpu else weight.t()
    if not large:
        return lambda x: x.mm(turned)
    # Memory sets the pace here, and each thread reads fastest from an unbroken block of its own.
    blocks = turned.unflatten(0, (math.gcd(len(turned), torch.get_num_threads()), -1))
    return lambda x: x.unflatten(1, blocks.shape[:2]).transpose(0, 1).bmm(blocks).sum(0)


class FrozenMatrix:
    """A weight that never changes. For inputs in bf16 it is laid out once, for each direction."""

    def __init__(self, *parts: Tensor) -> None:
        """Its rows are those of each part in turn."""
        self._parts = parts

    @cached_property
    def weight(self) -> Tensor:
        """The parts become views of it, so no memory is added."""
        if len(self._parts) == 1:
            return self._parts[0].detach()
        with torch.inference_mode(False):
            whole, sizes = self._joined(self._parts[0].dtype), [len(p) for p in self._parts]
            for part, rows in zip(self._parts, whole.split(sizes), strict=True):
                part.data = rows
        return whole

    def _joined(self, dtype: torch.dtype) -> Tensor:
        with torch.inference_mode(False):
            return torch.cat([part.detach().to(dtype) for part in self._parts])

    def times(self, inputs: Tensor) -> Tensor:
        """inputs @ weight.T"""
        if inputs.dtype != torch.bfloat16:
            return product(inputs, self.weight)
        return self._in_bf16(inputs)

    def turned_times(self, inputs: Tensor) -> Tensor:
        """inputs @ weight"""
        if inputs.dtype != torch.bfloat16:
            return product(inputs, self.weight.t())
        return self._turned_in_bf16(inputs)

    def roughly_turned_times(self, inputs: Tensor) -> Tensor:
        """The same to a few percent, which is good enough for a gradient."""
        if (
            inputs.dtype != torch.float32
            or not inputs.is_cpu
            or self.weight.numel() < INT8_FROM_WEIGHTS
            or not has_int8()
        ):
            return self.turned_times(inputs)
        return self._in_int8(inputs)

    @cached_property
    def _in_int8(self) -> Callable[[Tensor], Tensor]:
        return _int8_product(self.weight.t())

    @cached_property
    def _in_bf16(self) -> Callable[[Tensor], Tensor]:
        return _bf16_product(self._joined(torch.bfloat16))

    @cached_property
    def _turned_in_bf16(self) -> Callable[[Tensor], Tensor]:
        return _bf16_product(self._joined(torch.bfloat16).t())

    def plus_in_bf16(self, up: Tensor, down: Tensor) -> "FrozenMatrix":
        """Return weight + up @ down, which can only be multiplied in bf16, by `times`."""
        merged = FrozenMatrix()
        merged._in_bf16 = _bf16_product(self._joined(up.dtype).addmm_(up, down))
        return merged


def _bf16_product(weight: Tensor, rows: int = USUAL_ROWS) -> Callable[[Tensor], Tensor]:
    narrow = weight.bfloat16()
    if _is_native_bf16(narrow):
        return _packed_product(narrow.contiguous(), rows)
    return lambda x: x @ narrow.t()


def _packed_product(weight: Tensor, rows: int) -> Callable[[Tensor], Tensor]:
    packed = torch.ops.mkldnn._reorder_linear_weight.default(weight, rows)
    multiply = torch.ops.mkldnn._linear_pointwise.default
    return lambda x: multiply(x, packed, None, "none", [], "")


def _int8_product(weight: Tensor) -> Callable[[Tensor], Tensor]:
    """x -> about x @ weight.T. Weights get 7 bits, as sums of 8 would overflow without VNNI."""
    scales = weight.abs().amax(1).clamp(min=1e-12) / 63
    rounded = (weight / scales[:, None]).round().to(torch.int8).contiguous()
    packed, zeros = torch.ops.onednn.qlinear_prepack(rounded, None), torch.zeros(len(weight)).long()

    def multiply(inputs: Tensor) -> Tensor:
        steps = torch.maximum(inputs.amax(1), -inputs.amin(1)).clamp_(min=1e-30)[:, None] / 127
        levels = torch.addcdiv(_INT8_MIDDLE, inputs, steps).to(torch.uint8)
        return torch.ops.onednn.qlinear_pointwise.default(
            levels, 1.0, 128, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
        ).mul_(steps)

    return multiply


@cache
def has_int8() -> bool:
    """Its operators are private to torch too, and are quick only on x86."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    weight = torch.linspace(-1, 1, 64, dtype=torch.float32, device="cpu").view(8, 8)
    try:
        return torch.allclose(_int8_product(weight)(weight), weight @ weight.T, atol=0.1)
    except (AttributeError, RuntimeError, TypeError):
        return False


def weight_gradient(output_gradients: Tensor, inputs: Tensor) -> Tensor:
    """One product for the whole sequence, in place of one per step, in the gradients' dtype."""
    inputs = inputs.to(output_gradients.dtype)
    return product(output_gradients.flatten(0, -2).t(), inputs.flatten(0, -2).t())


def add_weight_gradient(total: Tensor, output_gradients: Tensor, inputs: Tensor) -> None:
    if total.dtype != inputs.dtype:
        # In blocks, as fresh memory for a whole table takes longer to fault in than to fill.
        rows = max(1, LARGE_WEIGHTS // total.shape[1]) if total.is_cpu else len(total)
        for block, gradients in zip(
            total.split(rows), output_gradients.split(rows, 1), strict=True
        ):
            block.add_(weight_gradient(gradients, inputs))
    elif PREFERS_ONEDNN and _suits_onednn(total, len(inputs)):
        total.add_(weight_gradient(inputs, output_gradients).t())
    else:
        total.addmm_(output_gradients.t(), inputs)


def table_like(table: Tensor, dtype: torch.dtype) -> Tensor:
    """An empty one, in the memory of an earlier result that has since been freed.

    Fresh memory for a large table is faulted in page by page, which takes up to a third of a step.
    """
    if not table.is_cpu:
        return torch.empty_like(table, dtype=dtype)
    spare, size_bytes = _spare_memory[dtype], table.numel() * dtype.itemsize
    try:
        memory = spare.pop()
    except IndexError:
        memory = np.empty(0, np.uint8)
    if memory.size != size_bytes:
        memory = torch.empty(size_bytes, dtype=torch.uint8, device="cpu").numpy()
    lent = memory.reshape(len(table), -1)
    weakref.finalize(lent, spare.append, memory)
    return torch.from_numpy(lent).view(dtype)


def table_as(table: Tensor, dtype: torch.dtype) -> Tensor:
    """With no gradient."""
    return table if table.dtype == dtype else table_like(table, dtype).copy_(table)


class Linear(torch.autograd.Function):
    """`product` with its gradients."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs if ctx.needs_input_grad[1] else None, weight)
        return product(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, d_outputs: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None]:
        inputs, weight = ctx.saved_tensors
        d_weight = None if inputs is None else weight_gradient(d_outputs, inputs)
        d_bias = d_outputs.sum(0) if ctx.needs_input_grad[2] else None
        return product(d_outputs, weight.t()), d_weight, d_bias


class FasterLinear(torch.nn.Linear):
    """Through whichever library is fastest on this processor."""

    def forward(self, inputs: Tensor) -> Tensor:
        if torch.is_autocast_enabled("cpu") or not (PREFERS_ONEDNN and inputs.is_cpu):
            return super().forward(inputs)
        outputs = Linear.apply(inputs.reshape(-1, self.in_features), self.weight, self.bias)
        return outputs.view(*inputs.shape[:-1], self.out_features)
