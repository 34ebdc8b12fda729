"""The word-alignment table of format 1: IBM model 1 in both directions, for each fold."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmi.filter.features import Features, named
from textmi.filter.legacy.text_features import SUMMARIES, stems, summarise_gains
from textmi.scorer import Pair

Ids = NDArray[np.int64]
Values = NDArray[np.float64]
MAX_WORDS = 200
"""Of a text. A pair has a link for every two words, so the rest of a longer one is not read."""
CHUNK_LINKS = 2_000_000
PRIOR_COUNT = 2.0
COPY_SHARE = 0.3
"""Of a word that has not been seen, the chance that it stands unchanged on the other side."""
UNALIGNED_SHARE = 0.1
TENSION = 3.0


class _Links(NamedTuple):
    """Every source word of a pair with every target word. Tuples are (source, target)."""

    lengths: tuple[Ids, Ids]
    """For each pair."""
    words: tuple[Ids, Ids]
    """For each word of all the pairs."""
    places: tuple[Ids, Ids]
    """For each link, into `words`."""
    keys: Ids
    priors: tuple[Values, Values]
    """For each link, the chance that it is the one that explains its word on that side."""
    same: NDArray[np.bool_]


class _Counts(NamedTuple):
    links: NDArray[np.number]
    words: Sequence[NDArray[np.number]]
    """Of sources, and of targets."""
    totals: list[float]


@dataclass(frozen=True)
class WordTable:
    ids: Mapping[str, int]
    keys: Ids
    """Of the links that were seen, sorted."""
    link_counts: NDArray[np.float32]
    """(folds, keys + 1)"""
    word_counts: Values
    """(folds, 2, words + 1). The last of each is for what was not seen."""

    def features(self, pairs: Sequence[Pair], folds: Ids) -> Features:
        rows: dict[str, list[tuple[float, ...]]] = {}
        order = np.argsort(folds, kind="stable")
        for fold, word_counts in enumerate(self.word_counts):
            for texts in _in_chunks([*compress(pairs, folds == fold)], CHUNK_LINKS):
                links = self._links(texts)
                cells = np.searchsorted(self.keys, links.keys)
                cells[self.keys.take(cells, mode="clip") != links.keys] = len(self.keys)
                words = [counts[own] for counts, own in zip(word_counts, links.words, strict=True)]
                totals = word_counts.sum(1).tolist()
                lifts = self._lifts(links, _Counts(self.link_counts[fold, cells], words, totals))
                for side, name in enumerate(("source", "target")):
                    gains = np.log2(_explained(links, side, lifts[side]))
                    by_pair = np.split(gains, np.cumsum(links.lengths[side])[:-1])
                    rows.setdefault(f"{name}_words", []).extend(map(summarise_gains, by_pair))
        found = (named(name, SUMMARIES, np.array(rows[name])[np.argsort(order)]) for name in rows)
        return {name: values for side in found for name, values in side.items()}

    def _links(self, texts: Sequence[tuple[list[str], list[str]]]) -> _Links:
        ids, unknown = self.ids, len(self.ids)
        fresh: dict[str, int] = {}
        exact = [
            np.array(
                [
                    ids[w] if w in ids else fresh.setdefault(w, unknown + len(fresh))
                    for text in texts
                    for w in text[side]
                ]
            )
            for side in (0, 1)
        ]
        ys, xs = (np.minimum(side, unknown) for side in exact)
        m, n = (np.array([len(text[side]) for text in texts]) for side in (0, 1))
        pair = np.repeat(np.arange(len(texts)), m * n)
        i, j = np.divmod(np.arange(len(pair)) - _starts(m * n)[pair], n[pair])
        nearness = np.exp(-TENSION * abs((i + 0.5) / m[pair] - (j + 0.5) / n[pair]))
        i, j = i + _starts(m)[pair], j + _starts(n)[pair]
        priors = nearness / np.bincount(i, nearness)[i], nearness / np.bincount(j, nearness)[j]
        keys, same = ys[i] * (unknown + 1) + xs[j], exact[0][i] == exact[1][j]
        return _Links((m, n), (ys, xs), (i, j), keys, priors, same)

    def _lifts(self, links: _Links, counts: _Counts) -> list[Values]:
        """For each side: how many times likelier a link's word there is, given its other word.

        `counts` has an entry for each of these links and words.
        """
        lifts = []
        for side, other in ((0, 1), (1, 0)):
            chance = (counts.words[side] + 1) / (counts.totals[side] + len(self.ids))
            chance = chance[links.places[side]]
            unseen = COPY_SHARE * links.same + (1 - COPY_SHARE) * chance
            seen = counts.words[other][links.places[other]]
            given = (np.maximum(counts.links, 0) + PRIOR_COUNT * unseen) / (seen + PRIOR_COUNT)
            lifts.append(given / chance)
        return lifts


def _explained(links: _Links, side: int, lifts: Values) -> Values:
    """For each word of that side: how many times likelier the other text makes it."""
    mean_lifts = np.bincount(links.places[side], links.priors[side] * lifts)
    return UNALIGNED_SHARE + (1 - UNALIGNED_SHARE) * mean_lifts


def _starts(lengths: Ids) -> Ids:
    return np.cumsum(lengths) - lengths


def _in_chunks(pairs: Sequence[Pair], links: int) -> Iterator[list[tuple[list[str], list[str]]]]:
    chunk, held = [], 0
    for source, target in pairs:
        ys, xs = stems(source)[:MAX_WORDS], stems(target)[:MAX_WORDS]
        chunk.append((ys, xs))
        if (held := held + len(ys) * len(xs)) >= links:
            yield chunk
            chunk, held = [], 0
    if chunk:
        yield chunk
