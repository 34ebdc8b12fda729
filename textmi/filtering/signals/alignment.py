"""A word-alignment table, which learns from far fewer pairs than a network does.

It is IBM model 1 in both directions, with a mild preference for the diagonal. A pair's own counts
are left out whenever it is aligned or scored, so that no pair vouches for itself.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from textmi.filtering.signals.gains import SUMMARIES, Signals, named, summarise_gains
from textmi.filtering.signals.words import stems
from textmi.seam import Pair

Ids = NDArray[np.int64]
Values = NDArray[np.float64]
ROUNDS = 4
MAX_WORDS = 200
"""Of a text. A pair has a link for every two words, so the rest of a longer one is not read."""
MAX_LEARNED_LINKS, CHUNK_LINKS = 12_000_000, 2_000_000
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
    pair: Ids
    keys: Ids
    priors: tuple[Values, Values]
    """For each link, the chance that it is the one that explains its word on that side."""
    same: NDArray[np.bool_]


class WordTable:
    def __init__(self, pairs: Sequence[Pair]) -> None:
        """Learns from the first pairs, as many as its memory allows."""
        texts = next(_in_chunks(pairs, MAX_LEARNED_LINKS))
        self._ids = {
            word: n for n, word in enumerate(dict.fromkeys(w for y, x in texts for w in y + x))
        }
        links = self._links(texts)
        self._keys, cells = np.unique(links.keys, return_inverse=True)
        self._pairs, size = len(texts), len(self._ids) + 1
        self._own_words = [
            _by_pair(np.repeat(np.arange(len(texts)), n), w, np.ones(len(w)), len(texts), size)
            for n, w in zip(links.lengths, links.words, strict=True)
        ]
        self._word_counts = [own.sum(axis=0) for own in self._own_words]
        others = self._word_counts_without(links, np.arange(len(texts))[:, None])
        own_cells = np.unique(links.pair * len(self._keys) + cells, return_inverse=True)[1]
        shares = np.sqrt(links.priors[0] * links.priors[1])
        for _ in range(ROUNDS):
            own = np.bincount(own_cells, shares)[own_cells]
            counts = np.subtract(np.bincount(cells, shares)[cells], own, dtype=float)
            shares = np.sqrt(np.multiply(*self._posteriors(links, counts, others)))
        self._own_links = _by_pair(links.pair, cells, shares, len(texts), len(self._keys) + 1)
        self._link_counts = self._own_links.sum(axis=0)

    def signals(self, pairs: Sequence[Pair], parents: Ids) -> Signals:
        """`parents` (pairs, 2) are the learned pairs that each one's texts come from, or -1."""
        parents = np.where((parents < 0) | (parents >= self._pairs), self._pairs, parents)
        parents[parents[:, 0] == parents[:, 1], 1] = self._pairs
        rows: dict[str, list[tuple[float, ...]]] = {}
        start = 0
        for texts in _in_chunks(pairs, CHUNK_LINKS):
            links, own = self._links(texts), parents[start : start + len(texts)]
            start += len(texts)
            counts = self._link_counts_without(links, own)
            lifts = self._lifts(links, counts, self._word_counts_without(links, own))
            for side, name in enumerate(("source", "target")):
                gains = np.log2(_explained(links, side, lifts[side]))
                by_pair = np.split(gains, np.cumsum(links.lengths[side])[:-1])
                rows.setdefault(f"{name}_words", []).extend(map(summarise_gains, by_pair))
        return {k: v for name in rows for k, v in named(name, SUMMARIES, rows[name]).items()}

    def _links(self, texts: Sequence[tuple[list[str], list[str]]]) -> _Links:
        ids, unknown = self._ids, len(self._ids)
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
        return _Links((m, n), (ys, xs), (i, j), pair, keys, priors, same)

    def _word_counts_without(self, links: _Links, parents: Ids) -> list[Values]:
        found = []
        for side, words in enumerate(links.words):
            rows = np.repeat(parents, links.lengths[side], axis=0)
            own = sum(self._own_words[side][column, words] for column in rows.T)
            found.append(self._word_counts[side][words] - own)
        return found

    def _link_counts_without(self, links: _Links, parents: Ids) -> Values:
        cells = np.searchsorted(self._keys, links.keys)
        cells[self._keys.take(cells, mode="clip") != links.keys] = len(self._keys)
        own = sum(self._own_links[column[links.pair], cells] for column in parents.T)
        return self._link_counts[cells] - own

    def _lifts(self, links: _Links, counts: Values, word_counts: list[Values]) -> list[Values]:
        """For each side: how many times likelier a link's word there is, given its other word."""
        lifts = []
        for side, other in ((0, 1), (1, 0)):
            chance = (word_counts[side] + 1) / (self._word_counts[side].sum() + len(self._ids))
            chance = chance[links.places[side]]
            unseen = COPY_SHARE * links.same + (1 - COPY_SHARE) * chance
            seen = word_counts[other][links.places[other]]
            given = (np.maximum(counts, 0) + PRIOR_COUNT * unseen) / (seen + PRIOR_COUNT)
            lifts.append(given / chance)
        return lifts

    def _posteriors(self, links: _Links, counts: Values, word_counts: list[Values]) -> list[Values]:
        return [
            (1 - UNALIGNED_SHARE)
            * links.priors[side]
            * lift
            / _explained(links, side, lift)[links.places[side]]
            for side, lift in enumerate(self._lifts(links, counts, word_counts))
        ]


def _explained(links: _Links, side: int, lifts: Values) -> Values:
    """For each word of that side: how many times likelier the other text makes it."""
    mean_lifts = np.bincount(links.places[side], links.priors[side] * lifts)
    return UNALIGNED_SHARE + (1 - UNALIGNED_SHARE) * mean_lifts


def _by_pair(rows: Ids, columns: Ids, values: Values, pairs: int, width: int) -> csr_array:
    """With an empty last row, for a text that comes from no learned pair."""
    return csr_array((values, (rows, columns)), shape=(pairs + 1, width))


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
