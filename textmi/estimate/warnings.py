"""When a figure is doubtful, why, and what to do. docs/trust.md lists the codes."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from textmi.data.corpus import Corpus
from textmi.errors import Notice
from textmi.estimate.information import entropy
from textmi.estimate.interval import Mean
from textmi.estimate.phrases import describe_skips
from textmi.estimate.scores import ScoredRows
from textmi.estimate.unrelated import Unrelated
from textmi.scorer import ScorerInfo

SMALL_SAMPLE_GROUPS = 100
MANY_SKIPPED_SHARE, MANY_EMPTY_SHARE = 0.01, 0.1
MANY_UNKNOWN_RATE = 0.01
MANY_UNRELATED_SHARE = 0.1
UNFAMILIAR_COST_RATIO = 1.3
_HARMLESS = ("empty", "example", "no_context", "leaked")


def one_of_each_code(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    messages: dict[str, str] = {}
    for notice in notices:
        if notice.message not in (earlier := messages.get(notice.code, "")):
            messages[notice.code] = f"{earlier} {notice.message}".lstrip()
    return (*map(Notice, messages, messages.values()),)


def about_skips(skipped: Mapping[str, int], rows: int, where: str) -> Iterator[Notice]:
    lost = sum(count for why, count in skipped.items() if why not in _HARMLESS)
    if lost > MANY_SKIPPED_SHARE * rows or skipped.get("empty", 0) > MANY_EMPTY_SHARE * rows:
        remedy = "Check that the right columns and files were read."
        if skipped.get("too_long", 0) > lost / 2:
            remedy = "To keep long pairs, split them, or train with a higher max_tokens."
        yield Notice(
            "many_skipped",
            f"Of {where} ({rows:,}), some were skipped: {describe_skips(skipped)}. The figure "
            f"describes only the rest. {remedy}",
        )


def about_leaks(leaks: int, scored: int, left_out: bool) -> Iterator[Notice]:
    if leaks:
        effect = "They are left out of the estimate."
        if not left_out:
            effect = (
                "Too few are left for a held-out estimate, so it includes them and is too high."
            )
        yield Notice(
            "seen_in_training",
            f"{leaks:,} of the {scored:,} scored pairs leak from training, which held a near-copy "
            f"of them, or one of their texts. {effect}",
        )


def about_sample(groups: int, mean: Mean, unrelated: Unrelated) -> Iterator[Notice]:
    if groups < SMALL_SAMPLE_GROUPS:
        yield Notice(
            "small_sample",
            f"The sample is small: the number of independent pairs or groups is {groups}, so any "
            f"interval is rough. Score at least {SMALL_SAMPLE_GROUPS}.",
        )
    if mean.value < 0:
        yield Notice(
            "negative_estimate",
            "The estimate is negative, which mutual information never is: the sources made the "
            "predictions worse. Near zero, read it as no dependence found. Far below, the model "
            "trusts sources that do not fit their targets: check the alignment.",
        )
    if (
        unrelated.ceiling is None
        and unrelated.share > MANY_UNRELATED_SHARE
        and unrelated.mixture_mi_bits > max(2, mean.value + 1)
    ):
        yield Notice(
            "many_unrelated",
            f"About {unrelated.share:.0%} of the pairs look unrelated, which pulls the "
            f"estimate far down. Allowing for them gives {unrelated.mixture_mi_bits:.2f} bits "
            "(mixture_mi_bits). Report that beside it, or run `textmi filter`.",
        )


def about_text(scores: ScoredRows, info: ScorerInfo, unknown_rate: float) -> Iterator[Notice]:
    if unknown_rate > MANY_UNKNOWN_RATE:
        yield Notice(
            "many_unknown",
            f"{unknown_rate:.1%} of the target tokens are unknown words, so both cross-entropies "
            'are too low. Report that rate, or train with tokens = "subwords".',
        )
    if familiar := info.familiar_bits_per_character:
        cost = scores.bits_per_character
        if cost > UNFAMILIAR_COST_RATIO * familiar:
            yield Notice(
                "unlike_training",
                f"These targets cost {cost:.2f} bits a character, against {familiar:.2f} for the "
                "run's validation text. Check that source and target are not swapped and are "
                "cased and tokenised alike, or train on text like this.",
            )


MIN_STRETCH_PAIRS = 8
MIN_DROP = 0.4
"""In the share of pairs with a positive PMI, from outside the stretch to inside it."""
FALSE_ALARM_RATE = 0.01


def about_collapse(scores: ScoredRows, corpus: Corpus) -> Iterator[Notice]:
    scored = scores.is_scored
    stretch = find_collapse(scores.pmi_bits[scored] > 0)
    if stretch is None:
        return
    start, stop = stretch
    rows = np.flatnonzero(scored)
    first, last = (next(islice(corpus.column("line"), rows[i], None)) for i in (start, stop - 1))
    extent = "to the end" if stop == len(rows) else f"until about line {last}"
    yield Notice(
        "pmi_collapse",
        f"Sources stop helping near line {first} of {corpus.name}, and that lasts {extent}. "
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
