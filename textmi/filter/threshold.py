"""Where to cut. The figures were chosen on ParaCrawl's German, Spanish and Estonian, and on clean
captions, talks, news, interface strings and medical texts."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from textmi.filter.classifier import Stage, passes
from textmi.filter.detectors import SENTENCE_WORDS
from textmi.filter.features import SIZE
from textmi.filter.translation import Form

MIDDLING_SCORES = (-2.0, 2.0)
MIDDLING_SHARES = (0.025, 0.07)
"""Clean corpora have under 4% of their sentences there, and crawls 6% or more."""
CRAWL_THRESHOLD = 3.0
MEDIAN_SHARE = 0.55
PRIOR_SENTENCES = 30
"""They are taken for good ones, so that a few sentences cannot make a crawl."""
MISMATCHED_QUANTILE = 0.99


def choose_threshold(stage: Stage, real: Form) -> float:
    """Return even odds for a clean corpus, and more for one that has much mild noise.

    Short pairs do not count, since they score low for lack of evidence. Nor do those that fail a
    check, so a right conversion of units costs no other pair its place.
    """
    sizes, mixture = real.features[SIZE], stage.mixture
    counted = passes(real.failures, len(sizes)) & (sizes >= SENTENCE_WORDS)
    if not counted.any():
        return 0.0
    as_if_clean = replace(mixture, shares=np.minimum(mixture.shares, mixture.least_share))
    scores, fitted_scores = (m.log_odds(real.features)[0][counted] for m in (as_if_clean, mixture))
    # Noise that the fit has counted has lowered every score already.
    return max(0.0, rise_for_mild_noise(scores) - float(np.median(scores - fitted_scores)))


def rise_for_mild_noise(scores: NDArray[np.float64]) -> float:
    """A crawl's noise is milder than any corrupted copy, so much of it scores just above zero."""
    low, high = MIDDLING_SCORES
    share = np.sum((low < scores) & (scores < high)) / (len(scores) + PRIOR_SENTENCES)
    # Where the signals are weak, good pairs have low scores too.
    highest = np.clip(MEDIAN_SHARE * np.median(scores), 0, CRAWL_THRESHOLD)
    return float(np.interp(share, MIDDLING_SHARES, (0, highest)))


def mismatched_bar(mismatched_scores: NDArray[np.float64]) -> float:
    """Never the highest of them, which may be a wild one."""
    return float(np.quantile(mismatched_scores, MISMATCHED_QUANTILE, method="lower"))
