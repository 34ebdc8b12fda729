"""A job's state in one line on standard error, which a thread of its own keeps fresh."""

import sys
import threading
from contextlib import suppress
from typing import Any

from tqdm import tqdm

from textmi.progress.timeline import TRAINING_UNIT, Count, Timeline

SCREEN_SECONDS, LOG_SECONDS = 1.0, 30.0
"""Between two showings, and before the first, so that quick work is silent."""


def rough_duration(seconds: float) -> str:
    if seconds < 55:
        return f"{max(5, 5 * round(seconds / 5))} s"
    if seconds < 100 * 60:
        return f"{round(seconds / 60)} min"
    if seconds < 48 * 3600:
        return f"{seconds / 3600:.1f} hours"
    return f"{seconds / 86_400:,.0f} days"


def status_line(timeline: Timeline) -> str:
    """Such as `[1/2] training: 45% | 1:02 so far, about 2 min left`."""
    doing = _activity(timeline)
    if timeline.place:
        doing = f"[{timeline.place}/{timeline.place + len(timeline.ahead)}] {doing}"

    minutes, seconds = divmod(int(timeline.clock() - timeline.started_at), 60)
    times, left = f"{minutes}:{seconds:02} so far", timeline.time_left()
    if left.seconds > 0:
        times += f", {'about' if left.is_whole else 'at least'} {rough_duration(left.seconds)} left"
    return " | ".join([doing, times, *(count.note for count in timeline.counts if count.note)])


def _activity(timeline: Timeline) -> str:
    name, counts = timeline.stage.name, timeline.counts
    if not counts:
        return name or "working"
    outer = counts[0]
    if outer is not timeline.stage_count:
        return f"{name}: {_labelled(outer)}" if name else _labelled(outer)
    if outer.unit == TRAINING_UNIT:  # its label says which model and fold
        name = outer.label
    share = timeline.share_done()
    if share is None:
        return f"{name}: {_labelled(counts[-1])}" if len(counts) > 1 else name
    return f"{name}: {share:.0%}"


def _labelled(count: Count) -> str:
    if count.total and count.done:
        return f"{count.label} {count.done / count.total:.0%}"
    return f"{count.label}, {count.done:,} {count.unit}" if count.done else count.label


class Status:
    """A screen has one line that is rewritten. A log gets a new line each time."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline, self.lock = timeline, threading.RLock()
        self._stream = sys.stderr
        self._on_screen = _is_screen(self._stream)
        self._line: Any = None
        self._is_stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._keep_fresh, name="textmi-progress", daemon=True).start()

    def stop(self) -> None:
        with self.lock:
            self._is_stopped.set()
            self.clear()

    def clear(self) -> None:
        if self._line is not None:
            self._line.close()
            self._line = None

    def _keep_fresh(self) -> None:
        with suppress(OSError, ValueError):  # a stream that is full or closed must stop no work
            while not self._is_stopped.wait(SCREEN_SECONDS if self._on_screen else LOG_SECONDS):
                with self.lock:
                    if not self._is_stopped.is_set():
                        self._show(status_line(self.timeline))

    def _show(self, text: str) -> None:
        if not self._on_screen:
            print(text, file=self._stream, flush=True)
        elif self._line is None:
            self._line = tqdm(
                desc=text, bar_format="{desc}", file=self._stream, leave=False, dynamic_ncols=True
            )
        else:
            self._line.set_description_str(text)


def _is_screen(stream: Any) -> bool:
    """A notebook's stream is no terminal, but it can rewrite a line."""
    return stream.isatty() or type(stream).__module__.startswith("ipykernel")
