"""A word aligner: which tokens each piece of a word translates to, and how far alignments jump."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from textmi.models.counts.arrays import (
    Floats,
    Ints,
    KeyIndex,
    Ragged,
    at,
    numbered,
    ranks_within,
    spans,
)
from textmi.models.counts.lattice import FARTHEST_JUMP, JUMPS, Chain, Lattice
from textmi.models.counts.pairs import Texts
from textmi.models.counts.words import VIEW_WEIGHTS

ROUNDS = 10
PRIOR_LINKS = 3.0
"""A piece counts for half once it has been aligned so often."""
UNKNOWN_WEIGHT = 0.5
"""Beside the views' weights: that of a translation which has not been seen."""
UNALIGNED_SHARE = 0.2
COPY_CHANCE = 0.5
"""That an unknown word is copied, or becomes a cognate."""
NOVELTY_POWER = 0.3
"""An unknown word's translation follows the tokens' frequencies only to this power."""
FIRST_OPENING_WEIGHT, LEAST_JUMP_WEIGHT = 10.0, 1e-4
MAX_TRANSLATIONS, MIN_TRANSLATION_CHANCE = 24, 0.005


class Translations(NamedTuple):
    """What is known of some words."""

    chances: csr_array
    """(words, tokens)"""
    unknown: Floats
    """The share of each word's chances that is left for translations not yet seen."""
    links: Floats
    """How often each whole word has been aligned."""
    opening_weights: Floats


@dataclass(frozen=True)
class Aligner:
    pieces: Ints
    """Distinct hashes."""
    links: Floats
    """For each piece, how often it has been aligned."""
    opening_weights: Floats
    """For each whole word, how likely a target is to start translating just after it."""
    kinds: Ints
    """For each piece, how many translations are kept."""
    tokens: Ints
    """The translations of each piece in turn."""
    chances: Floats
    jumps: Floats
    words_a_step: Floats

    @classmethod
    def fit(cls, targets: Ragged, texts: Texts, token_stems: Ints, frequencies: Ints) -> Self:
        """Fit it by EM."""
        words_a_step = (len(texts.words.values) - len(targets)) / len(targets.values)
        cells = Cells(targets, texts, words_a_step, token_stems, frequencies, own_uses=1)
        tally = _Tally(texts, cells)
        jumps = 1 + np.exp(-0.5 * abs(np.arange(JUMPS) - FARTHEST_JUMP - 1))
        words = tally.piece_of[:, 0]
        openings = np.ones(len(tally.pieces))
        openings[words[0]] = FIRST_OPENING_WEIGHT
        links = (1 / texts.words.lengths[texts.words.rows[cells.positions]]).astype(np.float32)
        for _ in range(ROUNDS):
            chain = cells.chain(*tally.chances_by_the_others(links), jumps, openings[words])
            expected = cells.lattice.expect(chain)
            links = expected.links[cells.real]
            jumps = jumps * expected.jump_ratios
            jumps = (jumps / jumps.max()).clip(min=LEAST_JUMP_WEIGHT)
            seen, foreseen = (np.bincount(words, each, len(openings)) for each in expected.openings)
            # As if each word had also been offered ten times, and had opened a target once.
            openings = (seen + 0.1) / (foreseen / openings + 1)
            openings /= np.median(openings)
        piece_links = tally.piece_links(links)
        owners, tokens = tally.entries >> 32, tally.entries & 0xFFFFFFFF
        chances = tally.entry_links(links) / piece_links[owners].clip(min=1e-9)
        kept = np.flatnonzero(chances >= MIN_TRANSLATION_CHANCE)
        kept = kept[np.lexsort((tokens[kept], -chances[kept], owners[kept]))]
        kept = kept[ranks_within(owners[kept]) < MAX_TRANSLATIONS]
        return cls(
            pieces=tally.pieces,
            links=piece_links.astype(np.float32),
            opening_weights=openings.astype(np.float32),
            kinds=np.bincount(owners[kept], minlength=len(piece_links)),
            tokens=tokens[kept],
            chances=chances[kept].astype(np.float32),
            jumps=jumps,
            words_a_step=np.array(words_a_step),
        )

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.pieces)

    @cached_property
    def _starts(self) -> Ints:
        return self.kinds.cumsum() - self.kinds

    def translations(self, pieces: Ints, vocabulary_size: int) -> Translations:
        """Blend the translations of each word's pieces, which are given as (words, views)."""
        places = self._index.places(pieces)
        links = at(self.links, places)
        weights, unknown = _view_weights(links, pieces)
        counts = at(self.kinds, places)
        owners, entries = spans(at(self._starts, places).ravel(), counts.ravel())
        chances = (weights * links).ravel()[owners] * self.chances[entries]
        starts = np.append(0, counts.sum(1).cumsum())
        table = csr_array((chances, self.tokens[entries], starts), (len(pieces), vocabulary_size))
        table.sum_duplicates()
        table.data[table.data < MIN_TRANSLATION_CHANCE] = 0
        table.eliminate_zeros()
        openings = np.where(places[:, 0] < 0, 1, self.opening_weights[places[:, 0]])
        return Translations(table, unknown, links[:, 0], openings)


class Cells:
    """The cells of some pairs' lattice, without its padding."""

    def __init__(
        self,
        targets: Ragged,
        texts: Texts,
        words_a_step: float,
        token_stems: Ints,
        frequencies: Ints,
        own_uses: int,
    ) -> None:
        """`own_uses` is 1 if the frequencies count these very targets."""
        self.lattice = lattice = Lattice(targets, texts.words, words_a_step)
        self.real = np.flatnonzero(lattice.positions < lattice.position_count)
        self.steps, self.positions = lattice.steps[self.real], lattice.positions[self.real]
        self.tokens = targets.values[self.steps]
        words, lexicon = texts.words.values[self.positions], texts.lexicon
        is_copy = lexicon.first_tokens[words] == self.tokens
        self._copies = np.flatnonzero(is_copy | (lexicon.stems[words] == token_stems[self.tokens]))
        known, uses = frequencies[frequencies > 0], frequencies[targets.values] - own_uses + 0.5
        self.usual = (uses / (known.sum() + len(known))).astype(np.float32)
        """The chance of each step's token, with no word to go by."""
        novel = uses**NOVELTY_POWER / (2 * (known**NOVELTY_POWER).sum())
        self._novel = novel.astype(np.float32)[self.steps]

    def chain(self, translated: Floats, unknown: Floats, jumps: Floats, openings: Floats) -> Chain:
        """`translated` has a chance for each cell; `unknown` and `openings` one for each word."""
        chances = translated + unknown[self.positions] * self._novel
        chances[self._copies] += COPY_CHANCE * (unknown[self.positions[self._copies]] + 0.1)
        emissions = np.zeros(len(self.lattice.steps), np.float32)
        emissions[self.real] = (1 - UNALIGNED_SHARE) * chances
        return Chain(jumps, openings, emissions, UNALIGNED_SHARE * self.usual)


class _Tally:
    """Sums the cells' links for each piece, and for each entry: a piece with a token."""

    def __init__(self, texts: Texts, cells: Cells) -> None:
        self._positions, self._keys = cells.positions, texts.lexicon.pieces[texts.words.values]
        piece_of, places = numbered(self._keys.ravel())
        self.piece_of, self.pieces = piece_of.reshape(self._keys.shape), self._keys.ravel()[places]
        entries = (self.piece_of[cells.positions] << 32 | cells.tokens[:, None]).ravel()
        entry_of, places = numbered(entries)
        self.entries = entries[places]
        starts = np.arange(0, len(entries) + 1, len(VIEW_WEIGHTS), dtype=np.int32)
        arrays = np.ones(len(entries), np.float32), entry_of.astype(np.int32), starts
        self._counting, self._weighing = csr_array(arrays), csr_array(arrays)

    def entry_links(self, links: Floats) -> Floats:
        return links @ self._counting

    def piece_links(self, links: Floats) -> Floats:
        return np.bincount(
            self.piece_of.ravel(), self._position_links(links).repeat(len(VIEW_WEIGHTS))
        )

    def _position_links(self, links: Floats) -> Floats:
        return np.bincount(self._positions, links, len(self._keys))

    def chances_by_the_others(self, links: Floats) -> tuple[Floats, Floats]:
        """Return each cell's chance, and each position's unknown share, without their own links.

        With them, a rare word would take every token of its pair.
        """
        others = self.piece_links(links)[self.piece_of] - self._position_links(links)[:, None]
        weights, unknown = _view_weights(others.clip(min=0), self._keys)
        self._weighing.data = weights.take(self._positions, axis=0).ravel()
        own_part = links * weights.sum(1)[self._positions]
        return (self._weighing @ self.entry_links(links) - own_part).clip(min=0), unknown


def _view_weights(links: Floats, pieces: Ints) -> tuple[Floats, Floats]:
    """Return what one link of each view adds to a word's chances, and the share left unknown."""
    weights = (VIEW_WEIGHTS * (pieces != 0) / (links + PRIOR_LINKS)).astype(np.float32)
    totals = (weights * links).sum(1, dtype=np.float32) + UNKNOWN_WEIGHT
    return weights / totals[:, None], UNKNOWN_WEIGHT / totals
