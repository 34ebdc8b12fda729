"""One display a job. Its clock is set by hand, so no test waits for time to pass."""

import io
import re
import sys
import threading
from types import SimpleNamespace

import pytest
from support import generated_pairs, new_pairs, write_tsv

import textmi
from textmi.jobs import stages
from textmi.progress import Stage, outlets, progress_bar, showing_progress
from textmi.progress.status import status_line
from textmi.progress.timeline import Count, Timeline


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def work(timeline, count, amount, seconds):
    timeline.clock.now += seconds
    timeline.add(count, amount)


def test_the_time_left_is_for_the_whole_job_at_the_measured_pace():
    timeline = Timeline(Clock())
    timeline.plan([Stage("a", 600, "tokens"), Stage("b", 1200, "tokens"), Stage("scoring", 600)])
    timeline.open(first := Count("training, fold 1", "tokens", total=1000))
    work(timeline, first, 250, seconds=15)  # ten times as fast as was expected
    assert timeline.time_left() == (pytest.approx(45 + 120 + 60), True)
    assert status_line(timeline) == "[1/3] training, fold 1: 25% | 0:15 so far, about 4 min left"
    work(timeline, first, 750, seconds=45)
    timeline.close(first)
    timeline.open(second := Count("training, fold 2", "tokens", total=100, initial=50))
    work(timeline, second, 25, seconds=30)
    assert timeline.time_left().seconds == pytest.approx(30 + 60)
    work(timeline, second, 25, seconds=30)
    timeline.close(second)
    timeline.clock.now += 20
    assert status_line(timeline) == "[3/3] scoring | 2:20 so far, about 40 s left"


def test_a_pass_that_was_not_planned_becomes_a_stage():
    timeline = Timeline(Clock())
    timeline.plan([Stage("scoring", 5)])
    timeline.open(count := Count("training, second try", "tokens", total=10))
    work(timeline, count, 5, seconds=10)
    assert status_line(timeline).startswith("[1/2] training, second try: 50%")
    timeline.close(count)
    assert status_line(timeline).startswith("[2/2] scoring")


def test_work_that_has_not_been_timed_makes_the_time_left_a_floor():
    timeline = Timeline(Clock())
    timeline.plan([Stage("scoring", unit="pairs", size=100), Stage("writing", unit="rows")])
    assert "left" not in status_line(timeline)
    timeline.seconds_each["pairs"] = 2.0
    timeline.open(Count("scoring", "pairs", total=100))
    timeline.clock.now += 80
    assert status_line(timeline) == "[1/2] scoring: 40% | 1:20 so far, at least 2 min left"


@pytest.mark.parametrize("is_terminal", [False, True])
def test_it_speaks_while_the_work_reports_nothing(is_terminal, monkeypatch):
    has_spoken = threading.Event()

    class Stream(io.StringIO):
        def isatty(self):
            return is_terminal

        def write(self, text):
            written = super().write(text)
            if "thinking" in text:
                has_spoken.set()
            return written

    monkeypatch.setattr(sys, "stderr", stream := Stream())
    monkeypatch.setattr(outlets.Terminal if is_terminal else outlets.Log, "pause_seconds", 0.001)
    with showing_progress(), progress_bar("thinking", "steps", total=3):
        assert has_spoken.wait(20)
    # A terminal's line is wiped at the end, and a log has whole lines.
    assert stream.getvalue().endswith("\r" if is_terminal else " so far\n")
    assert ("\n" if is_terminal else "\r") not in stream.getvalue()


@pytest.fixture
def shown(monkeypatch):
    """Each distinct place and stage that the display would show, whenever some work is counted."""
    lines, add = {}, Timeline.add

    def recording(timeline, *arguments):
        add(timeline, *arguments)
        if timeline.place and (timeline.stage_count or not timeline.stage.unit):
            lines[re.split(r":| \(| \|", status_line(timeline))[0]] = None

    monkeypatch.setattr(Timeline, "add", recording)
    return lines


def test_each_stage_of_a_training_and_of_its_control_has_a_place_and_a_name(shown):
    run = textmi.train(generated_pairs(60), config="tiny", epochs=1, folds=2)
    assert list(shown) == [
        "[1/4] training, fold 1 of 2",
        "[2/4] scoring held-out pairs",
        "[3/4] training, fold 2 of 2",
        "[4/4] scoring held-out pairs",
    ]
    shown.clear()
    textmi.sanity(run)
    assert list(shown)[2:] == [
        "[3/4] training the control, fold 2 of 2",
        "[4/4] control, scoring held-out pairs",
    ]


def test_a_filter_and_a_score_number_their_stages(shown, trained):
    textmi.filter_pairs(generated_pairs(50), model=trained)
    assert list(shown)[:2] == ["[1/3] preparing the filter", "[2/3] judging each row"]
    shown.clear()
    trained.score(generated_pairs(50), by="length")
    assert list(shown) == ["[1/3] scoring", "[2/3] scoring mismatched pairs"]


def test_a_long_score_prints_its_cost_first_and_names_the_flag(cli, trained, monkeypatch):
    pairs = new_pairs(400, seed=5)
    score = "score", trained.path, write_tsv("p.tsv", pairs)
    assert "will take" not in cli(*score).err
    clock, token_bits = Clock(), type(trained._model.scorer).token_bits

    def slowly(scorer, examples):
        clock.now += 0.5 * sum(len(example.source) + len(example.target) for example in examples)
        return token_bits(scorer, examples)

    monkeypatch.setattr(type(trained._model.scorer), "token_bits", slowly)
    monkeypatch.setattr(stages, "time", SimpleNamespace(monotonic=clock))
    hours = 0.5 * sum(len(source) + len(target) for source, target in pairs) / 3600
    first_line = cli(*score).err.splitlines()[0]
    assert f"400 pairs will take about {hours:.1f} hours" in first_line
    assert "--sample 50" in first_line
