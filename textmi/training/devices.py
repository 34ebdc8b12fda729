"""Where the work runs: one device for each process, and the other processes under torchrun."""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as dist

from textmi.errors import TextmiError, option

Part = TypeVar("Part")
Result = TypeVar("Result")
LONGEST_WAIT = timedelta(days=1)
"""For another rank: the first tokenises alone. If one dies, torchrun ends the rest at once."""


def working_device(name: "str | torch.device | None") -> torch.device:
    """This process's device, once it has met any others."""
    device = choose_device(None if name is None else str(name))
    join_processes(device)
    return device


def choose_device(name: str | None) -> torch.device:
    """CUDA where there is one, unless `name` says otherwise."""
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    try:
        device = torch.device(name or "")
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
        raise TextmiError(
            f"Cannot use the device {name!r} ({cause}). Choose another, or pass "
            f"{option('device', 'cpu')}."
        ) from None
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device


def is_accelerator(device: torch.device) -> bool:
    return device.type != "cpu"


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type != "mps"


@contextmanager
def matmul_precision(level: str) -> Iterator[None]:
    """By torch's older setting, which also sets its newer ones, so that they never disagree."""
    backends = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]
    newer, older = [backend.fp32_precision for backend in backends], "highest"
    with suppress(RuntimeError):  # unreadable once a caller has used the newer ones
        older = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(level)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(older)
        for backend, value in zip(backends, newer, strict=True):
            backend.fp32_precision = value


@contextmanager
def full_precision() -> Iterator[None]:
    """For reported bits, whatever the caller has switched on: no TF32, and no autocast."""
    with (
        matmul_precision("highest"),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        yield


def side_by_side(
    work: Callable[[Part], Result], parts: Sequence[Part], device: torch.device
) -> list[Result]:
    """`map`, without gradients. A CPU takes two parts at once, each on half of its threads,
    since threads that share one small operation mostly wait for each other."""
    threads, work = torch.get_num_threads(), torch.no_grad()(work)
    if is_accelerator(device) or threads < 2 or len(parts) < 2:
        return [*map(work, parts)]
    pool = ThreadPoolExecutor(2, initializer=torch.set_num_threads, initargs=(threads // 2,))
    try:
        return [*pool.map(work, parts)]
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # or any new thread would start with half


def is_out_of_memory(error: BaseException) -> bool:
    known = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return known or any(words in str(error) for words in ("can't allocate memory", "out of memory"))


@contextmanager
def out_of_memory_means(remedy: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise TextmiError(f"Out of memory. {remedy}") from None
        raise


def join_processes(device: torch.device) -> None:
    """Under torchrun, meet the other ranks. Flags and small results always go over gloo."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized():
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, timeout=LONGEST_WAIT)
        atexit.register(dist.destroy_process_group)


def process_count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def process_rank() -> int:
    return dist.get_rank() if process_count() > 1 else 0


def sum_over_processes(*values: float) -> list[float]:
    """Also a meeting point: no rank goes on until all have called it."""
    totals = torch.tensor(values, dtype=torch.float64)
    if process_count() > 1:
        dist.all_reduce(totals)
    return totals.tolist()


def wait_for_processes() -> None:
    sum_over_processes(0)
