"""Finding the stretch of a file where the PMI collapses, as when one side slips by a line."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from textmi.errors import Notice
from textmi.estimate.information import entropy
from textmi.estimate.scores import PairScores
from textmi.io.rows import Reader

MIN_STRETCH_PAIRS = 8
MIN_DROP = 0.4
"""In the share of pairs with a positive PMI, from outside the stretch to inside it."""
FALSE_ALARM_RATE = 0.01


def about_collapse(scores: PairScores, corpus: Reader) -> Iterator[Notice]:
    scored = scores.scored
    stretch = find_collapse(scores.pmi_bits[scored] > 0)
    if stretch is None:
        return
    start, stop = stretch
    rows = np.flatnonzero(scored)
    first, last = (next(islice(corpus, rows[i], None)).line for i in (start, stop - 1))
    extent = "to the end" if stop == len(rows) else f"until about line {last}"
    yield Notice(
        "pmi_collapse",
        f"The PMI collapses near line {first} of {corpus.name}, and stays low {extent}. "
        "Look there for a line that is missing or extra on one side.",
    )


def find_collapse(related: NDArray[np.bool_]) -> tuple[int, int] | None:
    """The start and stop of a run of mostly unrelated pairs that chance would not have made."""
    level = 0.5
    for _ in range(3):  # move the dividing level to midway between the two shares
        totals = np.append(0, np.cumsum(related - level))
        stop = int((np.maximum.accumulate(totals) - totals).argmax())
        start = int(totals[: stop + 1].argmax())
        length, others = stop - start, len(related) - (stop - start)
        if min(length, others) < MIN_STRETCH_PAIRS:
            return None
        hits = np.count_nonzero(related[start:stop])
        inside, outside = hits / length, (np.count_nonzero(related) - hits) / others
        level = (inside + outside) / 2
    gain_nats = len(related) * _entropy_nats(float(related.mean()))
    gain_nats -= length * _entropy_nats(inside) + others * _entropy_nats(outside)
    # There are about n^2 / 2 stretches to choose from, so the best must clear that much.
    by_chance = gain_nats < np.log(len(related) ** 2 / 2 / FALSE_ALARM_RATE)
    return None if by_chance or outside - inside < MIN_DROP else (start, stop)


def _entropy_nats(share: float) -> float:
    return entropy([share, 1 - share]) * np.log(2)
