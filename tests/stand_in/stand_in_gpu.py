"""A second device for a CPU build of torch. It changes torch for good, so it needs its own process.

It computes on the CPU, refuses what CUDA or MPS refuses, counts launches and what makes the host
wait, and records and replays graphs. It knows nothing of cuDNN, NCCL, streams, memory or speed.
"""

from collections import Counter
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from types import SimpleNamespace

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from textmi.training import devices

NAME = "gpu"
"""A CPU build cannot differentiate tensors whose device is called "cuda"."""
_setup_privateuseone_for_python_backend(NAME)
GPU, CPU = torch.device(NAME, 0), torch.device("cpu")
aten, DispatchKey = torch.ops.aten, torch._C.DispatchKey
COPIES = {aten.copy_, aten._to_copy}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
SIZED_BY_VALUES = {aten.nonzero, aten.masked_select, aten.bincount, aten._unique2}
READS_VALUES = {aten._local_scalar_dense, aten.equal}

counts = Counter()
"""Of "launches", "replays" and "waits"."""
state = SimpleNamespace(recording=None, has_float64=True, generators=set())


@contextmanager
def counting():
    """Yields a counter, which holds what happened in the block once that has ended."""
    before, happened = counts.copy(), Counter()
    yield happened
    happened.update(counts - before)


@contextmanager
def playing(kind):
    """Has textmi take this device for "cuda" or for "mps"."""
    with pytest.MonkeyPatch.context() as patch:
        if kind == "cuda":
            patch.setattr(devices, "CUDA", NAME)
            patch.setattr(devices, "cuda", CUDA)
        else:
            patch.setattr(devices, "MPS", NAME)
            patch.setattr(devices, "has_mps", lambda: True)
            patch.setattr(state, "has_float64", False)
        yield


class OnDevice(torch.Tensor):
    """Its values are those of `host`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host):
        if host.dtype == torch.float64 and not state.has_float64:
            raise TypeError("this device has no float64")
        layout = host.shape, host.stride(), host.storage_offset()
        with torch.inference_mode(False):
            tensor = torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=host.dtype, device=GPU)
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return dispatch(operator, *args, **(kwargs or {}))

    def __repr__(self):
        return f"OnDevice({self.host!r})"

    def tolist(self):
        return self.detach().cpu().tolist()

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.host = other.host


def dispatch(operator, *args, **kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    if operator.overloadpacket is aten._has_compatible_shallow_copy_type:
        return not any(tensor.is_cpu for tensor in tensors)
    if is_composite(operator):
        return operator.decompose(*args, **kwargs)
    is_for_host = kwargs.get("device") == CPU
    refuse_as_cuda_would(operator, args, kwargs, tensors)
    if makes_host_wait(operator, args, kwargs, is_for_host):
        if state.recording is not None:
            raise RuntimeError(f"{operator} is not permitted while a graph is captured")
        counts["waits"] += 1
    kernel = GPU_ONLY_KERNELS.get(operator.overloadpacket, operator)
    host_args, host_kwargs = tree_map(on_host, (args, kwargs))
    with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(DispatchKey.AutocastCPU)):
        results = kernel(*host_args, **host_kwargs)
    is_in_place = operator._schema.is_mutable
    if is_launch(operator):
        if state.recording is None:
            counts["launches"] += 1
        else:
            state.recording.record(kernel, host_args, host_kwargs, () if is_in_place else results)
    if is_for_host:
        return results
    changed = {id(on_host(tensor)): tensor for tensor in tensors} if is_in_place else {}
    return tree_map(partial(on_device, changed), results)


def on_host(value):
    if isinstance(value, torch.device):
        return CPU
    return value.host if isinstance(value, OnDevice) else value


def on_device(changed, value):
    """An operator that works in place must give back the very tensor that it was given."""
    if not isinstance(value, torch.Tensor):
        return value
    given = changed.get(id(value))
    if given is None:
        return OnDevice(value)
    if given.shape != value.shape or given.stride() != value.stride():
        given.data = OnDevice(value)
    return given


@cache
def is_composite(operator):
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return has_kernel(operator.name(), "CompositeImplicitAutograd")


@cache
def is_launch(operator):
    is_view = operator.is_view or torch.Tag.inplace_view in operator.tags
    is_view |= operator.overloadpacket in (aten._unsafe_view, aten.unsafe_split)
    return not (is_view or "empty" in operator.name())


def refuse_as_cuda_would(operator, args, kwargs, tensors):
    if operator.namespace in ("mkldnn", "onednn"):
        raise NotImplementedError(f"{operator} has no kernel for this device")
    generator = kwargs.get("generator")
    if generator and generator._cdata not in state.generators:
        raise RuntimeError(f"{operator} was given the host's generator")
    if operator.overloadpacket in COPIES:
        return
    if operator.overloadpacket in INDEXING and not args[0].is_cpu:
        tensors = [each for each in args[2:] if isinstance(each, torch.Tensor)]
    for tensor in tensors:
        is_written = operator._schema.is_mutable and tensor is args[0]
        if tensor.is_cpu and (tensor.dim() or is_written):
            raise RuntimeError(f"{operator} expected all tensors to be on the same device")


def makes_host_wait(operator, args, kwargs, is_for_host):
    kind = operator.overloadpacket
    if kind in COPIES:
        crosses = is_for_host or any(torch.is_tensor(t) and t.is_cpu and t.dim() for t in args)
        return crosses and not (kwargs.get("non_blocking") or args[2:] == (True,))
    if kind in INDEXING:
        indices = [index for index in args[1] if index is not None]
        return any(index.is_cpu or index.dtype == torch.bool for index in indices)
    if operator is aten.repeat_interleave.Tensor:
        return not kwargs.get("output_size")
    return kind in SIZED_BY_VALUES | READS_VALUES


class Graph:
    def __init__(self):
        self._calls = []

    def record(self, kernel, *values):
        """A tensor's shape may change later, and a replay must not follow that."""
        args, kwargs, results = tree_map(lambda v: v.detach() if torch.is_tensor(v) else v, values)
        self._calls.append((partial(kernel, *args, **kwargs), tree_leaves(results)))

    @torch.no_grad()
    def replay(self):
        counts["replays"] += 1
        for call, results in self._calls:
            for kept, new in zip(results, tree_leaves(call()), strict=False):
                if kept is not None:
                    kept.copy_(new)


@contextmanager
def capturing(graph, *_, **__):
    state.recording = graph
    try:
        yield
    finally:
        state.recording = None


def lstm_cell(input_gates, hidden_gates, cell, input_bias=None, hidden_bias=None):
    gates = (input_gates + hidden_gates).float()
    if input_bias is not None:
        gates = gates + input_bias + hidden_bias
    admit, keep, candidate, emit = gates.chunk(4, 1)
    admit, keep, candidate, emit = admit.sigmoid(), keep.sigmoid(), candidate.tanh(), emit.sigmoid()
    new_cell = keep * cell + admit * candidate
    results = emit * new_cell.tanh(), new_cell, torch.cat([admit, keep, candidate, emit], 1)
    return tuple(result.to(cell.dtype) for result in results)


def lstm_cell_gradients(d_hidden, d_cell, cell, new_cell, gates, has_bias):
    admit, keep, candidate, emit = gates.float().chunk(4, 1)
    squashed = new_cell.float().tanh()
    d_hidden = 0 if d_hidden is None else d_hidden.float()
    d_cell = (0 if d_cell is None else d_cell.float()) + d_hidden * emit * (1 - squashed**2)
    d_gates = torch.cat(
        [
            d_cell * candidate * admit * (1 - admit),
            d_cell * cell * keep * (1 - keep),
            d_cell * admit * (1 - candidate**2),
            d_hidden * squashed * emit * (1 - emit),
        ],
        1,
    )
    return tuple(result.to(cell.dtype) for result in (d_gates, d_cell * keep, d_gates.sum(0)))


GPU_ONLY_KERNELS = {
    aten._thnn_fused_lstm_cell: lstm_cell,
    aten._thnn_fused_lstm_cell_backward_impl: lstm_cell_gradients,
}


def autocast(operator, dtype, *args, **kwargs):
    def cast(value):
        is_cast = isinstance(value, OnDevice) and value.is_floating_point()
        return value.to(dtype) if is_cast else value

    without_autocast = torch._C.DispatchKeySet(DispatchKey.AutocastPrivateUse1)
    with torch._C._ExcludeDispatchKeyGuard(without_autocast):
        return operator(*tree_map(cast, args), **tree_map(cast, kwargs))


class Generator(torch.Generator):
    """It is the CPU's, and remembers whether it was asked for on the device."""

    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        state.generators.discard(generator._cdata)
        if torch.device(device) != CPU:
            state.generators.add(generator._cdata)
        return generator


def set_data(weight, values):
    """A real GPU lets a weight change its device in place."""
    if values.is_cpu:
        torch.Tensor.data.__set__(weight, values)
    else:
        torch.utils.swap_tensors(weight, torch.nn.Parameter(values, weight.requires_grad))


def do_nothing(*_, **__):
    pass


STREAM = SimpleNamespace(wait_stream=do_nothing)
CUDA = SimpleNamespace(
    is_available=lambda: True,
    is_bf16_supported=lambda including_emulation: True,
    get_device_name=lambda device: "stand-in",
    set_device=do_nothing,
    mem_get_info=lambda device: (80 << 30, 80 << 30),
    memory_reserved=lambda device: 0,
    memory_allocated=lambda device: 0,
    Stream=lambda: STREAM,
    current_stream=lambda: STREAM,
    stream=nullcontext,
    graph_pool_handle=do_nothing,
    get_sync_debug_mode=do_nothing,
    set_sync_debug_mode=do_nothing,
    CUDAGraph=Graph,
    graph=capturing,
)

torch.Generator = Generator
torch.Tensor.pin_memory = torch.Tensor.clone
torch.nn.Parameter.data = property(torch.Tensor.data.__get__, set_data)
torch.gpu.get_amp_supported_dtype = lambda: [torch.bfloat16, torch.float16]
torch.gpu.get_rng_state = torch.gpu.set_rng_state = do_nothing
torch.autograd.set_multithreading_enabled(False)

# The registrations last as long as these two objects.
OPERATORS, FALLBACKS = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
FALLBACKS.fallback(dispatch, "PrivateUse1")
FALLBACKS.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
RANGES = aten.arange.default, aten.arange.start, aten.arange.start_step
for each in (aten.copy_.default, aten.eye.default, *RANGES):
    OPERATORS.impl(each, partial(dispatch, each), "PrivateUse1")
AUTOCAST_DTYPES = dict.fromkeys(
    ["linear", "matmul", "mm", "bmm", "addmm", "baddbmm", "scaled_dot_product_attention"],
    torch.bfloat16,
) | dict.fromkeys(["layer_norm", "rsqrt", "exp", "log", "cross_entropy_loss"], torch.float32)
for name, cast_to in AUTOCAST_DTYPES.items():
    each = getattr(aten, name).default
    OPERATORS.impl(each, partial(autocast, each, cast_to), "AutocastPrivateUse1")
