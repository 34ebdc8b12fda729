"""Where the work runs: one device for each process, and the other processes under torchrun."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist

from textmi.errors import TextmiError, option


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
    except (RuntimeError, AssertionError, ImportError):
        raise TextmiError(
            f"The device {name!r} is not available to this build of torch. "
            f"Pass {option('device', 'cpu')}."
        ) from None
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device


@contextmanager
def out_of_memory_means(remedy: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        known = isinstance(error, torch.OutOfMemoryError | MemoryError)
        if known or "can't allocate memory" in str(error):
            raise TextmiError(f"Out of memory. {remedy}") from None
        raise


def join_processes(device: torch.device) -> None:
    """Under torchrun, meet the other ranks. Flags and small results always go over gloo."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized():
        dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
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
