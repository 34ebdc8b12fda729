"""Where to cut. The figures were chosen on ParaCrawl's German, Spanish and Estonian, and on clean
captions, talks and medical texts."""

import numpy as np
from numpy.typing import NDArray

DOUBTFUL_SCORES = (-2.0, 1.0)
DOUBTFUL_SHARES = (0.025, 0.045)
"""Clean corpora have under 0.02 of their rows there, with or without gross noise. Crawls have 0.04
or more."""
CRAWL_THRESHOLD = 2.75
MISMATCHED_QUANTILE = 0.99


def translation_threshold(scores: NDArray[np.float64]) -> float:
    """Even odds, unless many rows are doubtful. Those are the worst of a milder noise than any
    corrupted copy shows, and the rest of it lies just above them."""
    low, high = DOUBTFUL_SCORES
    doubtful_share = np.mean((low < scores) & (scores < high))
    # Where the signals are weak, good pairs have low scores too.
    highest = np.clip(np.median(scores) / 2, 0, CRAWL_THRESHOLD)
    return float(np.interp(doubtful_share, DOUBTFUL_SHARES, (0, highest)))


def mismatched_bar(mismatched_scores: NDArray[np.float64]) -> float:
    """Never the highest of them, which may be a wild one."""
    return float(np.quantile(mismatched_scores, MISMATCHED_QUANTILE, method="lower"))
