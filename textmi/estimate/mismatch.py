"""Scoring pairs that have been given one another's sources."""

import numpy as np
from numpy.typing import NDArray

from textmi.corpus.rows import Corpus
from textmi.corpus.shuffling import shuffled
from textmi.corpus.survey import survey
from textmi.corpus.views import subset
from textmi.estimate.scores import PairScores, score_corpus
from textmi.seam import Partitioned, Scorer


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
