"""The stages that jobs show as they go, each with what it is expected to take."""

import time
from typing import Any

import numpy as np

from textmi.data.corpus import Corpus, random_rows
from textmi.models.family import Plan
from textmi.progress import Stage, note_pace
from textmi.progress.timeline import TRAINING_UNIT
from textmi.runs.outline import Costs
from textmi.scorer import Scorer

READING, MISMATCHING = "reading the corpus", "scoring mismatched pairs"
JUDGING = "judging each row"
FILTER_STAGES = (Stage("preparing the filter"), Stage(JUDGING, unit="pairs"), Stage("writing"))
MIN_TIMED_PAIRS, MAX_TIMED_SHARE = 4, 0.02
ENOUGH_TIMED_SECONDS, SHORT_SECONDS = 0.5, 30.0


def training_stages(plan: Plan[Any], as_control: bool = False) -> list[Stage]:
    """Gives the stages of one seed and direction."""
    costs = Costs.of(plan, as_control)
    passes = [Stage("training", seconds, TRAINING_UNIT) for seconds in costs.pass_seconds]
    last = "counting words" if costs.has_counts else "scoring held-out pairs"
    if as_control:
        last = f"control, {last}"
    return [*passes, Stage(last, costs.other_seconds)] * (plan.folds or 1)


def scoring_stage(name: str, pairs: int) -> Stage:
    return Stage(name, unit="pairs", size=pairs)


def time_scoring(scorer: Scorer, corpus: Corpus) -> float | None:
    """Times a few random pairs, to give the seconds that all will take, and tells the display.

    It gives None if there are too few to spare any. Scoring reports its pace only after thousands
    of pairs, which may be many minutes.
    """
    profile = corpus.profile
    characters = profile.target_characters + profile.read_characters
    all_characters = characters[profile.usable].sum(dtype=np.int64)
    count, seconds = MIN_TIMED_PAIRS, None
    while count <= MAX_TIMED_SHARE * profile.usable_pairs:
        rows = random_rows(profile.usable, count)
        examples = list(corpus.subset(rows).examples())
        if seconds is None:  # the first call loads the model
            scorer.token_bits(examples[:1])
        began_at = time.monotonic()
        scorer.token_bits(examples)
        timed_seconds = time.monotonic() - began_at
        seconds = float(timed_seconds * all_characters / characters[rows].sum())
        note_pace("pairs", seconds / len(corpus))
        if timed_seconds > ENOUGH_TIMED_SECONDS or seconds < SHORT_SECONDS:
            break
        count *= 4  # a quick model is slow on a small batch
    return seconds
