"""Where a job stands among its stages, and how long the rest will take."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

TRAINING_UNIT = "tokens"
"""What a pass of training counts. Such a pass is a stage even where none was planned."""
NEARLY_ALL = 0.99
MIN_MEASURED_SECONDS = 1.0
"""A stage that took less may have been done by an earlier job, so it says nothing of the pace."""


class Stage(NamedTuple):
    name: str
    seconds: float = 0.0
    """What it is expected to take, or 0 if that is little or unknown. The measured pace of the
    earlier stages corrects it."""
    unit: str | None = None
    """If the stage is one count of things, their name. It then begins and ends with that count."""
    size: int = 0
    """How many of those. Where `seconds` is unknown, it follows from what the earlier ones took."""


@dataclass(eq=False)
class Count:
    """A loop's progress."""

    label: str
    unit: str
    total: int | None = None
    initial: int = 0
    """What an earlier, stopped job had done."""
    added: int = 0
    note: str = ""
    opened_at: float = 0.0
    updated_at: float = 0.0

    @property
    def done(self) -> int:
        return self.initial + self.added

    def seconds_left(self, now: float) -> float | None:
        if not (self.total and self.added):
            return None
        seconds_each = (self.updated_at - self.opened_at) / self.added
        return max(0.0, seconds_each * (self.total - self.done) - (now - self.updated_at))


class TimeLeft(NamedTuple):
    seconds: float
    is_whole: bool
    """False where some of the work that is left has no estimate."""


class Timeline:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.clock = clock
        self.started_at = self._stage_began_at = clock()
        self.stage = Stage("")
        self.place = 0
        """Of the stage, from 1. It is 0 until the stages are known."""
        self.ahead: list[Stage] = []
        self.counts: list[Count] = []
        """Those that are open, with the outermost first."""
        self.stage_count: Count | None = None
        self._measured_seconds = self._expected_seconds = 0.0
        self.seconds_each: dict[str | None, float] = {}
        """What one of each unit has been seen to take."""

    def plan(self, stages: Iterable[Stage]) -> None:
        """Replaces the stages that are ahead, and begins the first of these."""
        first, *self.ahead = stages
        self._enter(first)
        self.place = max(1, self.place)

    def begin(self, name: str) -> None:
        """Passes over any planned stages before it. One that was not planned is added."""
        names = [stage.name for stage in self.ahead]
        if name in names:
            passed_over = names.index(name)
            self.place += passed_over
            self.plan(self.ahead[passed_over:])
        elif name != self.stage.name:
            self._enter(Stage(name))

    def begin_next(self) -> None:
        if self.ahead:
            self._enter(self.ahead.pop(0))

    def open(self, count: Count) -> None:
        count.opened_at = count.updated_at = self.clock()
        if not self.counts:
            self._find_stage_of(count)
        self.counts.append(count)

    def add(self, count: Count, amount: int) -> None:
        count.added += amount
        count.updated_at = self.clock()
        if count is self.stage_count and count.added:
            self.seconds_each[count.unit] = (count.updated_at - count.opened_at) / count.added

    def close(self, count: Count) -> None:
        self.counts.remove(count)
        if count is self.stage_count:
            self.begin_next()

    def share_done(self) -> float | None:
        """Of this stage's count. Until that first moves, it follows from any earlier timing."""
        count = self.stage_count
        if not (count and count.total):
            return None
        if count.added:
            return count.done / count.total
        if not (self.stage.size and (seconds_each := self.seconds_each.get(count.unit))):
            return None
        presumed = count.initial + (self.clock() - count.opened_at) / seconds_each
        return min(NEARLY_ALL, presumed / count.total)

    def time_left(self) -> TimeLeft:
        now = self.clock()
        counted = self.counts[0].seconds_left(now) if self.counts else None
        here = self._seconds_of(self.stage)
        if here is not None:
            began_at = self.stage_count.opened_at if self.stage_count else self._stage_began_at
            here = max(0.0, here - (now - began_at))
        if counted is not None:
            here = counted if self.stage_count else max(counted, here or 0.0)
        parts = [here, *map(self._seconds_of, self.ahead)]
        is_whole = self.place > 0 and None not in parts
        return TimeLeft(sum(seconds or 0.0 for seconds in parts), is_whole)

    def _seconds_of(self, stage: Stage) -> float | None:
        """None for a count of things that have yet to be timed."""
        if stage.seconds or not stage.unit:
            return self._pace() * stage.seconds
        if stage.size and stage.unit in self.seconds_each:
            return stage.size * self.seconds_each[stage.unit]
        return None

    def _find_stage_of(self, count: Count) -> None:
        if self.stage_count or not _measures(count, self.stage):
            if self.ahead and _measures(count, self.ahead[0]):
                self.begin_next()
            elif count.unit == TRAINING_UNIT and count.total:
                # Such as a second try, after which the planned stage goes on.
                self.ahead.insert(0, self.stage)
                self.stage = Stage(count.label, unit=count.unit)
            else:
                return
        self.stage_count = count

    def _enter(self, stage: Stage) -> None:
        now = self.clock()
        if self.stage_count:
            measured, expected = self._counted_seconds()
        else:
            measured, expected = now - self._stage_began_at, self.stage.seconds
        if expected and measured > MIN_MEASURED_SECONDS:
            self._measured_seconds += measured
            self._expected_seconds += expected
        self.stage, self.stage_count, self._stage_began_at = stage, None, now
        if self.place:
            self.place += 1

    def _counted_seconds(self) -> tuple[float, float]:
        """What this stage's count has taken so far, and what that was expected to take."""
        count = self.stage_count
        if not (count and count.total and self.stage.seconds):
            return 0.0, 0.0
        return count.updated_at - count.opened_at, self.stage.seconds * count.added / count.total

    def _pace(self) -> float:
        """The seconds that have passed for each one that was expected."""
        measured, expected = self._counted_seconds()
        measured, expected = measured + self._measured_seconds, expected + self._expected_seconds
        return measured / expected if measured and expected else 1.0


def _measures(count: Count, stage: Stage) -> bool:
    """A pass of training has a label of its own. Any other count's opens its stage's name."""
    is_named = count.unit == TRAINING_UNIT or stage.name.startswith(count.label)
    return is_named and count.unit == stage.unit
