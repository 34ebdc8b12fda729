"""A job's state in one line, which a thread of its own keeps fresh."""

import sys
import threading
from contextlib import suppress

from textmi.progress.outlets import outlet_for
from textmi.progress.timeline import TRAINING_UNIT, Count, Timeline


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
        return f"{name} ({_labelled(outer)})" if name else _labelled(outer)
    if outer.unit == TRAINING_UNIT:  # its label says which model and fold
        name = outer.label
    share = timeline.share_done()
    if share is None:
        return f"{name} ({_labelled(counts[-1])})" if len(counts) > 1 else name
    return f"{name}: {share:.0%}"


def _labelled(count: Count) -> str:
    if count.total:
        return f"{count.label}, {count.done:,} of {count.total:,} {count.unit}"
    return f"{count.label}, {count.done:,} {count.unit}" if count.done else count.label


class Status:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline, self.lock = timeline, threading.RLock()
        self._outlet = outlet_for(sys.stderr)
        self._is_stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._keep_fresh, name="textmi-progress", daemon=True).start()

    def stop(self) -> None:
        with self.lock:
            self._is_stopped.set()
            self.clear()

    def clear(self) -> None:
        self._outlet.clear()

    def _keep_fresh(self) -> None:
        """The first showing waits its turn too, so that quick work is silent."""
        with suppress(OSError, ValueError):  # a stream that is full or closed must stop no work
            while not self._is_stopped.wait(self._outlet.pause_seconds):
                with self.lock:
                    if not self._is_stopped.is_set():
                        self._outlet.show(status_line(self.timeline))
