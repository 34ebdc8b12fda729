"""One progress display for a job, on standard error.

A job names its stages. Loops anywhere below it, on any thread, report through `progress_bar`.
"""

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from textmi.progress.status import Status
from textmi.progress.timeline import Count, Timeline
from textmi.progress.timeline import Stage as Stage


class _Shared:
    """The process has one display, which lasts as long as anything uses it."""

    lock = threading.Lock()
    status: Status | None = None
    users = 0


@contextmanager
def showing_progress() -> Iterator[Status]:
    with _Shared.lock:
        if _Shared.status is None:
            _Shared.status = Status(Timeline(time.monotonic))
            if os.environ.get("RANK", "0") == "0":  # under torchrun, only the first process speaks
                _Shared.status.start()
        _Shared.users += 1
        status = _Shared.status
    try:
        yield status
    finally:
        with _Shared.lock:
            _Shared.users -= 1
            if not _Shared.users:
                _Shared.status = None
                status.stop()


def plan_stages(*stages: Stage) -> None:
    """Names all that is left of the job, and begins the first."""
    if status := _Shared.status:
        with status.lock:
            status.timeline.plan(stages)


def begin_stage(name: str) -> None:
    if status := _Shared.status:
        with status.lock:
            status.timeline.begin(name)


def begin_next_stage() -> None:
    if status := _Shared.status:
        with status.lock:
            status.timeline.begin_next()


def note_pace(unit: str, seconds_each: float) -> None:
    """Tells the display what a trial has measured, before any count can."""
    if status := _Shared.status:
        with status.lock:
            status.timeline.seconds_each[unit] = seconds_each


def announce(text: str) -> None:
    """Prints a message that stays, above the display."""
    with showing_progress() as status, status.lock:
        status.clear()
        print(text, file=sys.stderr, flush=True)


def end_progress() -> None:
    """Clears the display for good, so that results can be printed."""
    if status := _Shared.status:
        status.stop()


class Bar:
    """Iterate over it; or enter it, and call `update`."""

    def __init__(self, count: Count, items: Iterable[Any], is_shown: bool) -> None:
        self._count, self._items, self._is_shown = count, items, is_shown
        self._status: Status | None = None
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        if self._is_shown:
            self._status = self._exits.enter_context(showing_progress())
            with self._status.lock:
                self._status.timeline.open(self._count)
        return self

    def __exit__(self, *_: object) -> None:
        with self._exits:
            if self._status:
                with self._status.lock:
                    self._status.timeline.close(self._count)

    def __iter__(self) -> Iterator[Any]:
        with self:
            for item in self._items:
                yield item
                self.update()

    def update(self, amount: int = 1) -> None:
        if self._status:
            with self._status.lock:
                self._status.timeline.add(self._count, amount)

    def set_postfix_str(self, note: str, refresh: bool = False) -> None:
        """Adds a note to the line. The name and arguments are tqdm's."""
        self._count.note = note


def progress_bar(
    label: str,
    unit: str,
    items: Iterable[Any] = (),
    *,
    total: int | None = None,
    initial: int = 0,
    disable: bool = False,
) -> Bar:
    """Counts a loop's work. Outside any job, the loop gets a display of its own."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    return Bar(Count(label, unit, total, initial), items, is_shown=not disable)
