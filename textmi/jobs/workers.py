"""Who applies a function to each piece of a corpus: this process, or Ray's workers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol, TypeVar

from textmi.data.spool import Spool, parse_here
from textmi.errors import TextmiError, option
from textmi.io.rows import Reader
from textmi.progress import progress_bar

Result = TypeVar("Result")


class Workers(Protocol):
    def parse(self, reader: Reader) -> Spool: ...

    def map(
        self, work: Callable[..., Result], tasks: Sequence[Sequence[Any]], has_model: bool = False
    ) -> Iterator[Result]:
        """`work(*task)` for each, in order."""
        ...


class ThisProcess:
    def parse(self, reader: Reader) -> Spool:
        with progress_bar("reading", "rows") as bar:
            return Spool(reader, parse_here(reader, bar.update))

    def map(
        self, work: Callable[..., Result], tasks: Sequence[Sequence[Any]], has_model: bool = False
    ) -> Iterator[Result]:
        return (work(*task) for task in tasks)


def open_workers(
    ray: str | bool | None, device: str | None, folder: Path
) -> AbstractContextManager[Workers]:
    """`folder` is the job's own, for what workers share."""
    if not ray:
        return nullcontext(ThisProcess())
    if not find_spec("ray"):
        raise TextmiError(f"{option('ray')} needs Ray. Install textmi with its `ray` extra.")
    from textmi.jobs.ray_workers import on_ray

    return on_ray(None if ray is True else ray, device, folder)
