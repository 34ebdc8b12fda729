"""What a report shows. Its size does not grow with the corpus."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmi.corpus.rows import Corpus
from textmi.corpus.shuffling import shuffled
from textmi.corpus.views import random_rows, subset
from textmi.estimate.result import Estimate
from textmi.estimate.scores import PairScores, row_bits, score_corpus, word_bits
from textmi.estimate.summary import summarise
from textmi.seam import Scorer

MISMATCHED_PAIRS = 5000
SHOWN_PAIRS = 6


class ShownPair(NamedTuple):
    line: int
    source: str
    words: list[tuple[str, float]]
    """With their PMI. The last, "", is the end of the sequence."""
    pmi_bits: float


@dataclass(frozen=True, kw_only=True)
class Contents:
    model_name: str
    corpus_name: str
    estimates: Mapping[str, Estimate]
    """`real` and `mismatched`; and `shuffled` where the run has one."""
    history: list[dict[str, float]]
    scores: PairScores
    mismatched_bits: NDArray[np.float64]
    highest: list[ShownPair]
    lowest: list[ShownPair]


def mismatched_sample(
    scorer: Scorer, corpus: Corpus, scores: PairScores
) -> tuple[Estimate, NDArray[np.float64]]:
    sample = subset(corpus, random_rows(scores.scored, MISMATCHED_PAIRS))
    crossed = score_corpus(scorer, shuffled(sample, seed=0))
    return summarise(crossed, scorer.background), crossed.without_skips().pmi_bits


def extreme_pairs(
    scorer: Scorer, corpus: Corpus, scores: PairScores
) -> tuple[list[ShownPair], list[ShownPair]]:
    """The highest and the lowest, each from the extreme inwards, with no pair twice."""
    rows = np.flatnonzero(scores.scored)
    rows = rows[np.unique(scores.survey.pair_hashes[rows], return_index=True)[1]]
    rows = rows[scores.pmi_bits[rows].argsort()]
    chosen = np.zeros(len(scores.scored), bool)
    chosen[rows[:SHOWN_PAIRS]] = chosen[rows[-SHOWN_PAIRS:]] = True
    texts = list(subset(corpus, chosen))
    shown = [
        ShownPair(row.line, row.source, word_bits(row.target, bits), bits.pmi_bits)
        for row, bits in zip(texts, row_bits(scorer, texts), strict=True)
        if bits
    ]
    shown.sort(key=lambda pair: pair.pmi_bits)
    half = len(shown) // 2
    return shown[half:][::-1], shown[:half]
