"""Which pairs the base gets to read. Its work is counted in tokens, over both roles."""

from collections.abc import Mapping
from statistics import fmean

import numpy as np

from textmi.data.corpus import Corpus, marking
from textmi.data.groups import occurrences
from textmi.models.joined.tokens import CasedFraming, Shortened
from textmi.models.pretrained.framing import Framing

MEASURED_PAIRS = 200
MIN_FITTING_PAIRS = 20


def tokens_a_pair(corpus: Corpus, framing: Framing) -> float:
    frames = map(framing.frame, corpus.sample(MEASURED_PAIRS).examples())
    return fmean(len(f.alone) + len(f.informed) + 2 * len(f.target) for f in frames)


def tuning_splits(
    splits: Mapping[str, Corpus], framing: CasedFraming, budget_tokens: int
) -> dict[str, Corpus]:
    """Extra targets get what the pairs leave. One pass has no epoch to choose, so it is
    validated on a single pair."""
    chosen, left = dict.fromkeys(("valid", "test"), splits["valid"].sample(1)), float(budget_tokens)
    for name in ("train", "extra"):
        if name in splits and left > 0:
            each = tokens_a_pair(splits[name], Shortened(framing))
            chosen[name] = _varied(splits[name], max(1, round(left / each)))
            left -= each * splits[name].profile.usable_pairs
    return chosen


def fitting_pairs(valid: Corpus, framing: Framing, budget_tokens: int) -> int:
    """How many validation pairs the joins may be fitted on."""
    return max(MIN_FITTING_PAIRS, round(budget_tokens / tokens_a_pair(valid, framing)))


def _varied(corpus: Corpus, count: int) -> Corpus:
    """A row of every group before a second of any, in an order that the sources do not sway.

    Of near-copies there is only one, since a second would be a second pass, which overfits.
    """
    profile = corpus.profile
    rows = np.flatnonzero(profile.usable)
    rows = rows[np.random.default_rng(0).permutation(len(rows))]
    turns = occurrences(profile.groups.units[rows])
    is_new = (turns == 0) | ~profile.groups.are_alike[rows]
    rows = rows[is_new][turns[is_new].argsort(kind="stable")]
    return corpus.subset(marking(rows[:count], len(corpus)))
