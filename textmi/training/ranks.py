"""Several processes under torchrun. The first rank does a job as a single process would.

The others wait, and join it only for training steps and for scoring. Code outside this
package reaches them only through this module.
"""

import atexit
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from textmi.errors import TextmiError
from textmi.scorer import Example, Scorer, ScorerInfo, TokenBits
from textmi.training import devices
from textmi.training.devices import choose_device

Part = TypeVar("Part")
Result = TypeVar("Result")
Task = Callable[[torch.device], Any]
"""What each other rank is to do, on its own device. It must be one that pickle can send."""
LONGEST_WAIT = timedelta(days=1)
"""For the first rank, which reads and tokenises alone. If one dies, torchrun ends the rest."""
_STATE = SimpleNamespace(is_leading=False, in_task=False)


def process_count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def process_rank() -> int:
    return dist.get_rank() if process_count() > 1 else 0


def is_first_process() -> bool:
    """The one that prints."""
    return process_rank() == 0


def run_job(job: Callable[[], Result]) -> Result:
    """Every rank calls it, and gets the first one's result or error."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or _STATE.is_leading:
        return job()
    if not dist.is_initialized():  # tasks, flags and results always go over gloo
        backend = "cpu:gloo,cuda:nccl" if devices.cuda.is_available() else "gloo"
        dist.init_process_group(backend, timeout=LONGEST_WAIT)
        atexit.register(dist.destroy_process_group)
    return _lead(job) if process_rank() == 0 else _follow()


def _lead(job: Callable[[], Result]) -> Result:
    _STATE.is_leading, _STATE.in_task = True, False
    try:
        result = job()
    except Exception as error:
        # In a task they are not listening. They have failed alike, or torchrun will end them.
        if not _STATE.in_task:
            _announce(
                ("error", error if isinstance(error, TextmiError) else RuntimeError(repr(error)))
            )
        raise
    finally:
        _STATE.is_leading = False
    _announce(("result", result))
    return result


def _follow() -> Any:
    while True:
        kind, content = _announce(None)
        if kind == "task":
            task, device_type = content
            task(choose_device(device_type))
            continue
        _opened.cache_clear()
        if kind == "error":
            raise content
        return content


def _announce(message: Any) -> Any:
    box = [message]
    dist.broadcast_object_list(box, src=0)
    return box[0]


@contextmanager
def joined_by(task: Task, device: torch.device) -> Iterator[None]:
    """While the block runs here, every other rank runs `task`."""
    if _STATE.is_leading:
        _announce(("task", (task, device.type)))
    _STATE.in_task = True
    yield
    _STATE.in_task = False  # not after an error, so that `_lead` sees where that came from


def sum_over_processes(*values: float) -> list[float]:
    totals = torch.tensor(values, dtype=torch.float64)
    if process_count() > 1:
        dist.all_reduce(totals)
    return totals.tolist()


def divided_sum(work: Callable[[Part], float], parts: Sequence[Part]) -> float:
    """For use during a training, when every rank calls it and takes some of the parts."""
    return sum_over_processes(sum(map(work, parts[process_rank() :: process_count()])))[0]


@dataclass(frozen=True)
class DistributedScorer:
    """Each rank scores its share of a batch. `reopen` gives the same scorer on another rank."""

    scorer: Scorer
    reopen: Task
    device: torch.device

    def __reduce__(self) -> tuple[Any, ...]:
        """Wherever it is sent, it loads its own weights."""
        return _sent, (self.reopen, self.info, self.device)

    @property
    def info(self) -> ScorerInfo:
        return self.scorer.info

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        if not _STATE.is_leading:
            return self.scorer.token_bits(examples)
        count = process_count()
        shares: list[Any] = [None] * count
        with joined_by(partial(_score_share, pickle.dumps(self.reopen), examples), self.device):
            dist.gather_object(self.scorer.token_bits(examples[::count]), shares)
        return [shares[row % count][row // count] for row in range(len(examples))]


@dataclass(frozen=True)
class WithInfo:
    models: Scorer
    info: ScorerInfo

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        return self.models.token_bits(examples)


def _sent(reopen: Task, info: ScorerInfo, device: torch.device) -> DistributedScorer:
    return DistributedScorer(WithInfo(reopen(device), info), reopen, device)


def _score_share(reopen: bytes, examples: Sequence[Example], device: torch.device) -> None:
    own = examples[process_rank() :: process_count()]
    dist.gather_object(_opened(reopen, device).token_bits(own))


@lru_cache(maxsize=20)  # as many as a run can have folds
def _opened(reopen: bytes, device: torch.device) -> Scorer:
    return pickle.loads(reopen)(device)
