"""The words that sources help most, over a whole corpus."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from heapq import nlargest
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import regex

from textmi.estimate.scores import ScoredRows

MIN_USES, SHOWN_GAINS = 5, 10
SOURCES_FOR_EACH_NEEDED = 10
"""A word must come with MIN_USES sources, or with a tenth of them if the corpus has very few."""
MAX_TALLIED_WORDS, MAX_REMEMBERED_USES = 200_000, 2_000_000
_OUTER_PUNCTUATION = regex.compile(r"^\p{P}+|\p{P}+$")


class Gain(NamedTuple):
    word: str
    uses: int
    mean_pmi_bits: float
    sources: int
    """How many distinct sources its targets have."""


def top_gains(scores: Iterable[pa.RecordBatch], rows: ScoredRows) -> list[Gain]:
    """Gives the words, whatever their case and punctuation. `scores` has each row's words.

    Only distinct sources count as evidence, or one document's names would fill the list.
    """
    keys = rows.profile.text_keys["source"]
    distinct, counts = np.unique(keys[rows.is_counted], return_counts=True)
    recurring = set(distinct[counts > 1].tolist())
    uses: Counter[str] = Counter()
    sources: Counter[str] = Counter()
    totals: defaultdict[str, float] = defaultdict(float)
    remembered: set[tuple[str, int]] = set()
    for key, is_counted, words in zip(keys.tolist(), rows.is_counted, _words(scores), strict=True):
        tallied = [
            (word, bits)
            for word, bits in (words if is_counted else [])
            if word in uses or len(uses) < MAX_TALLIED_WORDS
        ]
        for word, bits in tallied:
            uses[word] += 1
            totals[word] += bits
        new = {(word, key) for word, _ in tallied} - remembered
        sources.update(word for word, _ in new)
        if key in recurring and len(remembered) < MAX_REMEMBERED_USES:
            remembered |= new

    min_sources = min(MIN_USES, len(distinct) / SOURCES_FOR_EACH_NEEDED)
    gains = [
        Gain(word, uses[word], totals[word] / uses[word], sources[word])
        for word in uses
        if uses[word] >= MIN_USES and sources[word] >= min_sources
    ]
    best = nlargest(SHOWN_GAINS, gains, key=_shrunk_bits)
    return sorted(best, key=lambda gain: gain.mean_pmi_bits, reverse=True)


def _shrunk_bits(gain: Gain) -> float:
    """As if it had MIN_USES more sources that save nothing, so that luck does not choose it."""
    return gain.mean_pmi_bits * gain.sources / (gain.sources + MIN_USES)


def _words(scores: Iterable[pa.RecordBatch]) -> Iterator[list[tuple[str, float]]]:
    """Gives each row's words with their PMI, and none for a row that was not scored."""
    for batch in scores:
        for row in batch.select(["words", "word_bits"]).to_pylist():
            plain = [_OUTER_PUNCTUATION.sub("", text.casefold()) for text in row["words"] or ()]
            with_bits = zip(plain, row["word_bits"] or (), strict=True)
            yield [(word, bits) for word, bits in with_bits if word]
