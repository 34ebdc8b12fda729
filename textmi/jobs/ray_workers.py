"""Workers on Ray Data, which schedules the tasks and retries those whose worker dies.

Only small things travel: pairs wait in files that all nodes see, and a model goes by its name.
"""

import io
import logging
import os
import pickle
import shutil
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch
from urllib.parse import urlsplit

import pyarrow as pa

from textmi.data.spool import Spool, parse_into
from textmi.errors import TextmiError, is_on_command_line, on_command_line, option
from textmi.io.rows import Reader
from textmi.progress import progress_bar

Result = TypeVar("Result")
CONNECTING_SECONDS = 10
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_BACKEND_LOG_LEVEL": "fatal"}
_ON_THE_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""On Linux too. Otherwise Ray turns even an explicit 127.0.0.1 into the machine's own address."""


@contextmanager
def on_ray(address: str | None, device: str | None, folder: Path) -> Iterator["RayWorkers"]:
    """With no address, the Ray that the caller has started, or else one on the loopback."""
    import ray.data

    with ExitStack() as stack:
        if not ray.is_initialized():
            logging.getLogger("ray.data").setLevel(logging.ERROR)
            stack.enter_context(
                patch.dict(os.environ, _QUIET | ({} if address else _ON_THE_LOOPBACK))
            )
            stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints a worker's death there
            stack.callback(ray.shutdown)
            _connect(address)
        _check_gpus(device, _count("GPU"))  # now, and not after a filter's training
        (rows := folder / "rows").mkdir(exist_ok=True)
        stack.callback(shutil.rmtree, rows, ignore_errors=True)
        yield RayWorkers(rows.resolve(), device)


def _connect(address: str | None) -> None:
    import ray

    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        if address and address != "auto":
            _knock(address)
        # It read that setting when it was imported.
        loopback = patch.object(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False)
        with nullcontext() if address else loopback:
            ray.init(
                address or "local",
                include_dashboard=None if address else False,
                logging_level=logging.ERROR,
                log_to_driver=False,
            )
    except (OSError, ValueError) as error:
        raise TextmiError(
            f"Cannot reach a Ray cluster at {address or 'the loopback'} ({error}). Run this on one "
            f"of its nodes, with the HOST:PORT that `ray start` printed; or pass "
            f"{option('ray', True)} alone for a local Ray."
        ) from None
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_termination)


def _knock(address: str) -> None:
    """Ray itself goes on trying for many minutes."""
    place = urlsplit(f"//{address}")
    if "://" in address or not (place.hostname and place.port):
        raise ValueError("that is no HOST:PORT")
    with socket.create_connection((place.hostname, place.port), CONNECTING_SECONDS) as server:
        # A gRPC server opens with a frame of HTTP/2 settings, whose fourth byte is 4.
        server.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        if server.recv(4)[3:] != b"\x04":
            raise ValueError("another kind of server answers there")


def place_workers(device: str | None) -> tuple[str, int]:
    """The kind of device that the workers with a model get, and how many the cluster can hold."""
    import ray

    gpus = _count("GPU")
    _check_gpus(device, gpus)
    kind = _kind_of(device)
    if kind == "auto":
        # Ray also counts GPUs that torch cannot use.
        ask = ray.remote(num_gpus=1, num_cpus=0)(_usual_kind)
        kind = ray.get(ask.remote()) if gpus else "cpu"
    return kind, max(1, _count("CPU")) if kind == "cpu" else gpus


def _usual_kind() -> str:
    from textmi.training.devices import choose_device

    return choose_device(None).type


def _kind_of(device: str | None) -> str:
    return str(device or "auto").partition(":")[0]


def _count(resource: str) -> int:
    import ray

    return int(ray.cluster_resources().get(resource, 0))


def _check_gpus(device: str | None, gpus: int) -> None:
    kind, number = _kind_of(device), str(device).partition(":")[2]
    if kind in ("auto", "cpu"):
        return
    if not gpus:
        raise TextmiError(
            f"{option('device', device)} needs a GPU, but Ray counts none. Wait until a node with "
            f"one has joined, or pass {option('device', 'cpu')}."
        )
    if number and (number != "0" or gpus > 1):
        raise TextmiError(
            f"Ray gives each worker a GPU of its own choice, so {option('device', device)} cannot "
            f"be kept to. Pass {option('device', kind)}, and to use only some GPUs, list them in "
            "CUDA_VISIBLE_DEVICES where Ray is started."
        )


@dataclass(frozen=True)
class RayWorkers:
    folder: Path
    device: str | None

    def parse(self, reader: Reader) -> Spool:
        """A worker for each file. What is in this process's memory or pipes is parsed here."""
        parse, files = partial(parse_into, self.folder), [*enumerate(reader.files)]
        parsed = self.map(parse, files) if reader.is_stored else (parse(*each) for each in files)
        pieces = []
        for own, notices in progress_bar("reading", "files", parsed, total=len(files)):
            pieces += own
            for notice in notices:
                reader.warn(notice.code, notice.message)
        return Spool(reader, pieces)

    def map(
        self, work: Callable[..., Result], tasks: Sequence[Sequence[Any]], has_model: bool = False
    ) -> Iterator[Result]:
        import ray

        if not tasks:
            return
        rows: ray.data.Dataset = ray.data.from_items(
            [{"task": _packed(task)} for task in tasks], override_num_blocks=len(tasks)
        )
        rows.context.execution_options.preserve_order = True
        rows.context.enable_progress_bars = False
        worker = _Worker(_packed(work), self.folder, Path.cwd(), is_on_command_line())
        common: dict[str, Any] = {"batch_size": None, "batch_format": "pyarrow", "num_cpus": 1}
        if has_model:  # actors, which load it once
            device, count = place_workers(self.device)
            size = min(len(tasks), count)
            pool = ray.data.ActorPoolStrategy(size=size, max_tasks_in_flight_per_actor=2)
            arguments = (*worker.arguments, device)
            common |= {"num_gpus": int(device != "cpu"), "fn_constructor_args": arguments}
            rows = rows.map_batches(_Worker, compute=pool, **common)
        else:
            rows = rows.map_batches(worker, **common)
        for row in rows.iter_rows():
            if isinstance(result := pickle.loads(row["result"]), TextmiError | OSError):
                raise result
            yield result


class _Worker:
    def __init__(
        self, work: bytes, shared: Path, here: Path, has_flags: bool, device: str | None = "cpu"
    ) -> None:
        self.arguments, self._device = (work, shared, here, has_flags), device

    @cached_property
    def _work(self) -> Any:
        work, shared, here, _ = self.arguments
        if not (shared.is_dir() and here.is_dir()):
            raise TextmiError(
                f"The Ray node {socket.gethostname()} does not see {shared.parent}. Every node "
                "needs the working folder, the model, the corpus and the outputs "
                "at the same paths."
            )
        os.chdir(here)
        return _Unpacker(work, self._device).load()

    def __call__(self, tasks: pa.Table) -> pa.Table:
        return pa.table({"result": [*map(self._result, tasks["task"].to_pylist())]})

    def _result(self, task: bytes) -> bytes:
        """A user's error is a result, so that it comes in its turn and in its own words."""
        with on_command_line() if self.arguments[-1] else nullcontext():
            try:
                return pickle.dumps(self._work(*pickle.loads(task)))
            except (TextmiError, OSError) as error:
                return pickle.dumps(error)


def _packed(value: Any) -> bytes:
    """With a blank for each device, where a worker puts its own."""
    from ray import cloudpickle

    class Packer(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            return "device" if type(value) is sys.modules["torch"].device else None

        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, pa.Table):  # a slice would bring its whole table along
                value = value.take(pa.array(range(len(value)), pa.int64()))
                return value.__reduce__()
            return super().reducer_override(value)

    Packer(packed := io.BytesIO()).dump(value)
    return packed.getvalue()


class _Unpacker(pickle.Unpickler):
    def __init__(self, packed: bytes, device: str | None) -> None:
        super().__init__(io.BytesIO(packed))
        self._device = device

    def persistent_load(self, _: str) -> Any:
        from textmi.training.devices import choose_device  # only a model's worker needs torch

        return choose_device(self._device)
