"""Where the work runs: the device, its precision and its memory.

Only this module knows the kinds of GPU by name, so that tests can put a stand-in in their place.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import torch
from torch import Tensor

from textmi.errors import TextmiError, option
from textmi.training import products

CUDA, MPS = "cuda", "mps"
HOST_THREADS = 2
cuda = torch.cuda
has_mps = torch.backends.mps.is_available
Part = TypeVar("Part")
Result = TypeVar("Result")
_NO_MEMORY = re.compile(r"can('t|not) allocate memory|out of memory|ALLOC\w*_FAILED", re.IGNORECASE)
"""As torch's allocators, the system, CUDA, and cuBLAS or cuDNN put it."""


def choose_device(name: "str | torch.device | None") -> torch.device:
    """A GPU where there is one, unless `name` says otherwise."""
    name = str(name or "auto")
    if name == "auto":
        name = CUDA if cuda.is_available() else MPS if _has_working_mps() else "cpu"
    if name == CUDA:
        name = f"{CUDA}:{os.environ.get('LOCAL_RANK', 0)}"
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
        raise TextmiError(
            f"Cannot use the device {name!r} ({cause}). Choose another, or pass "
            f"{option('device', 'cpu')}."
        ) from None
    if is_cuda(device):
        cuda.set_device(device)
    return device


def _has_working_mps() -> bool:
    """Virtual Macs report a GPU that they cannot use. Under torchrun, gloo cannot use one."""
    if not has_mps() or int(os.environ.get("WORLD_SIZE", 1)) > 1:
        return False
    values = torch.linspace(-1, 1, 64).view(8, 8)
    try:
        on_device = values.to(MPS)
        return torch.allclose((on_device @ on_device).cpu(), values @ values, atol=1e-4)
    except RuntimeError:
        return False


def is_accelerator(device: torch.device) -> bool:
    return device.type != "cpu"


def is_cuda(device: torch.device) -> bool:
    return device.type == CUDA


def is_mps(device: torch.device) -> bool:
    return device.type == MPS


def device_name(device: torch.device) -> str:
    return cuda.get_device_name(device) if is_cuda(device) else device.type


def has_bf16(device: torch.device) -> bool:
    """Say whether it multiplies faster in bf16."""
    if is_cuda(device):
        return cuda.is_bf16_supported(including_emulation=False)
    return products.CPU_HAS_BF16 and not is_accelerator(device)


def to_device(values: Tensor, device: torch.device) -> Tensor:
    """Only CUDA keeps the host's memory alive until a copy that does not block has ended."""
    return values.to(device, non_blocking=is_cuda(device))


def to_host(*tensors: Tensor) -> list[Tensor]:
    """Copy them all with one wait. CUDA makes its copies in order, so only the last need block."""
    *earlier, last = tensors
    return [*(t.to("cpu", non_blocking=is_cuda(t.device)) for t in earlier), last.cpu()]


@contextmanager
def matmul_precision(level: str) -> Iterator[None]:
    """By torch's older settings, which also set its newer ones, so that they never disagree."""
    known: Any = torch.backends
    backends = known.cuda.matmul, known.mkldnn.matmul, known.cudnn.rnn, known.cudnn.conv
    newer, older, cudnn_tf32 = [backend.fp32_precision for backend in backends], "highest", True
    with suppress(RuntimeError):  # unreadable once a caller has used the newer ones
        older = torch.get_float32_matmul_precision()
    with suppress(RuntimeError):
        cudnn_tf32 = known.cudnn.allow_tf32
    torch.set_float32_matmul_precision(level)
    known.cudnn.allow_tf32 = level != "highest"
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(older)
        known.cudnn.allow_tf32 = cudnn_tf32
        for backend, value in zip(backends, newer, strict=True):
            backend.fp32_precision = value


@contextmanager
def full_precision() -> Iterator[None]:
    """For reported bits, whatever the caller has switched on: no TF32, and no autocast."""
    with (
        matmul_precision("highest"),
        torch.autocast("cpu", enabled=False),
        torch.autocast(CUDA, enabled=False),
        _without_cudnn_attention(),
    ):
        yield


@contextmanager
def _without_cudnn_attention() -> Iterator[None]:
    """It compiles a kernel for each new shape, and nearly every batch of text has one."""
    was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(was_enabled)


@contextmanager
def few_threads_beside(device: torch.device) -> Iterator[None]:
    """A GPU leaves its host only small operations. On a shared box, many threads are far
    slower at those, since each waits for the slowest."""
    threads = torch.get_num_threads()
    if not is_accelerator(device) or threads <= HOST_THREADS:
        yield
        return
    torch.set_num_threads(HOST_THREADS)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def two_lanes(device: torch.device) -> Iterator[Callable[..., Iterator[Any]]]:
    """Yields a `map`. On a CPU it takes two parts at once, each on half of the threads, since
    threads that share one small operation mostly wait for each other."""
    threads = torch.get_num_threads()
    if is_accelerator(device) or threads < 2:
        yield map
        return
    pool = ThreadPoolExecutor(2, initializer=torch.set_num_threads, initargs=(threads // 2,))
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # or any new thread would start with half


def side_by_side(
    work: Callable[[Part], Result], parts: Sequence[Part], device: torch.device
) -> list[Result]:
    """`map`, without gradients, in two lanes."""
    work = torch.no_grad()(work)
    if len(parts) < 2:
        return list(map(work, parts))
    with two_lanes(device) as in_lanes:
        return list(in_lanes(work, parts))


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return bool(_NO_MEMORY.search(str(error)))


def no_room_for(what: object) -> TextmiError:
    """The error for a model that is whole, but cannot be loaded now."""
    return TextmiError(
        f"Out of memory while loading {what}. Free some memory, or choose another "
        f"{option('device')}."
    )


def free_bytes(device: torch.device) -> int | None:
    """None where the device does not say, and for the host."""
    if not is_cuda(device):
        return None
    cached = cuda.memory_reserved(device) - cuda.memory_allocated(device)
    return cuda.mem_get_info(device)[0] + cached


def in_halves(
    work: Callable[[Sequence[Part]], list[Result]], parts: Sequence[Part]
) -> list[Result]:
    """`work(parts)`, or where memory runs out, that of each half."""
    try:
        return work(parts)
    except (RuntimeError, MemoryError) as error:
        if len(parts) < 2 or not is_out_of_memory(error):
            raise
    # Only out here are the failed call's tensors freed.
    return in_halves(work, parts[: len(parts) // 2]) + in_halves(work, parts[len(parts) // 2 :])


@contextmanager
def out_of_memory_means(remedy: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise TextmiError(f"Out of memory. {remedy}") from None
        raise
