"""Scoring pairs that have been given one another's sources."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from textmi.corpus.rows import Corpus
from textmi.corpus.shuffling import shuffled
from textmi.corpus.survey import survey
from textmi.corpus.views import random_rows, subset
from textmi.estimate.scores import PairScores, score_corpus
from textmi.seam import Partitioned, Scorer

MEDIAN_PAIRS = 300


def mismatched_scores(
    scorer: Scorer, corpus: Corpus, rows: NDArray[np.bool_] | None = None
) -> PairScores:
    """Of those rows, or of all. Texts are re-paired only where one model has seen none of them."""
    facts = survey(corpus)
    rows = np.ones(len(facts), bool) if rows is None else rows
    parts = scorer.parts(facts.pair_hashes) if isinstance(scorer, Partitioned) else [(scorer, rows)]
    return PairScores.joined(
        [
            score_corpus(part, shuffled(subset(corpus, rows & own), seed=0))
            for part, own in parts
            if (rows & own & facts.usable).any()
        ]
    )


def median_when_needed(scorer: Scorer, corpus: Corpus, scores: PairScores) -> Callable[[], float]:
    """The median PMI of a sample of mismatched pairs, scored at the first call."""

    @cache
    def median_bits() -> float:
        found = mismatched_scores(scorer, corpus, random_rows(scores.scored, MEDIAN_PAIRS))
        return float(np.median(found.pmi_bits[found.scored])) if found.scored.any() else math.inf

    return median_bits
