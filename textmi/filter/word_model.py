"""The filter's own model: the word aligner of the model of counts, in both directions.

A text is read as its words' stems. q(X) is their frequencies, and q(X|Y) the aligner's forecast.
Each fold of the corpus is scored by aligners that never saw it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from textmi.data.folds import Folds
from textmi.filter.features import Features, gain_features
from textmi.filter.words import Sides, Words, cut_sides
from textmi.io.rows import text_hash
from textmi.models.counts.arrays import MISSING, Floats, Ints, KeyIndex, Ragged, at, numbered
from textmi.models.counts.lattice import WIDTHS, Chain
from textmi.models.counts.pairs import Texts
from textmi.progress import progress_bar
from textmi.scorer import Example, Pair, Scorer, ScorerInfo, TokenBits

if TYPE_CHECKING:  # it loads scipy.sparse, which a job that only scores does without
    from textmi.models.counts.aligner import Aligner

MAX_CHARACTERS = 20_000
"""Of a text. A pair with a longer one is not scored."""
MAX_CELLS = 4_000_000
"""Of words beside words, that one aligner learns from. It bounds the memory and the time."""
CHUNK_CELLS = 500_000
EXPLAINED_SHARE = 0.25
"""Of the words of a loose pair, such as a question and its answer, those that the other side
accounts for."""
UNSEEN_USES = 0.5
COPY_CHANCES = (0.03, 0.4)
"""That a word is copied, or becomes a cognate: of one that is well known, and of a new one."""


class StepBits(NamedTuple):
    """For each word of some texts, and for each text's end."""

    alone: Floats
    aligned: Floats
    """Given the other side, and where in it the earlier words came from."""
    unordered: Floats
    """Given the other side's words in any order, if the pair is a loose one."""


@dataclass(frozen=True)
class Direction:
    """What has been counted of one side's stems, and of how the other's words lead to them."""

    stems: Ints
    frequencies: Ints
    aligner: "Aligner"

    @classmethod
    def fit(cls, read: Texts, stems: Ragged) -> Self:
        from textmi.models.counts.aligner import Aligner

        numbers, places = numbered(stems.values)
        distinct, frequencies = stems.values[places], np.bincount(numbers)
        aligner = Aligner.fit(Ragged(numbers, stems.lengths), read, distinct, frequencies)
        return cls(distinct, frequencies, aligner)

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.stems)

    def uses(self, stems: Ints) -> Ints:
        return at(self.frequencies, self._index.places(stems))

    def bits(self, read: Texts, stems: Ragged) -> StepBits:
        from textmi.models.counts.aligner import NOVELTY_POWER, UNALIGNED_SHARE, Cells

        places = self._index.places(stems.values)
        uses = at(self.frequencies, places)
        usual, novel = self._chances_alone(uses, 1), self._chances_alone(uses, NOVELTY_POWER)
        # Every stem that has not been seen is one more token, which no word translates to.
        tokens = Ragged(np.where(places == MISSING, len(self.stems), places), stems.lengths)
        cells = Cells(
            tokens,
            read,
            float(self.aligner.words_a_step),
            token_stems=np.append(self.stems, 0),
            frequencies=np.append(self.frequencies, 0),
            own_uses=0,
        )
        word_of, first_uses = numbered(read.words.values)
        words, cell_words = read.words.values[first_uses], word_of[cells.positions]
        known = self.aligner.translations(read.lexicon.pieces[words], len(self.stems) + 1)
        copy_chances = np.interp(known.unknown, (0, 1), COPY_CHANCES)[cell_words]
        is_copy = read.lexicon.stems[words][cell_words] == stems.values[cells.steps]
        chances = known.chances[cell_words, cells.tokens]
        chances += known.unknown[cell_words] * novel[cells.steps]
        chances += copy_chances * (is_copy - chances)
        emissions = np.zeros(len(cells.lattice.steps), np.float32)
        emissions[cells.real] = (1 - UNALIGNED_SHARE) * chances
        unaligned = (UNALIGNED_SHARE * usual).astype(np.float32)
        chain = Chain(self.aligner.jumps, known.opening_weights[word_of], emissions, unaligned)
        mean_chances = np.bincount(cells.steps, chances) / np.bincount(cells.steps)
        return StepBits(
            alone=-np.log2(usual),
            aligned=-np.log2(cells.lattice.filter(chain).likelihoods, dtype=float),
            unordered=-np.log2(EXPLAINED_SHARE * mean_chances + (1 - EXPLAINED_SHARE) * usual),
        )

    def _chances_alone(self, uses: Ints, power: float) -> Floats:
        """Return each stem's chance, if the chances follow the frequencies to that power.

        The stems that have not been seen share as many uses as those seen once (Good 1953).
        """
        unseen_kinds = max(1, int(np.sum(self.frequencies == 1))) / UNSEEN_USES
        total = np.sum(self.frequencies**power) + unseen_kinds * UNSEEN_USES**power
        return np.maximum(uses, UNSEEN_USES) ** power / total


class Aligned(NamedTuple):
    """Some pairs' words, and the bits of their sources and of their targets."""

    sides: Sides
    bits: tuple[StepBits, StepBits]

    def features(self) -> Features:
        features: Features = {}
        for name, words, bits in zip(("source", "target"), self.sides, self.bits, strict=True):
            for kind, informed in (("words", bits.aligned), ("bag", bits.unordered)):
                gains = Ragged(bits.alone - informed, words.ended.lengths)
                features |= gain_features(f"{name}_{kind}", gains)
        return features


@dataclass(frozen=True)
class WordModel:
    folds: Folds
    directions: Sequence[tuple[Direction, Direction]]
    """For each fold, what predicts its sources, and what predicts its targets."""
    fold: int | None = None
    """Where it is set, every pair is taken for one of this fold."""
    _last: dict[tuple[Pair, ...], Aligned] = field(default_factory=dict, compare=False)
    """A filter asks for a batch's bits, and then for its features."""

    @classmethod
    def fit(cls, pairs: Sequence[Pair], folds: Folds) -> Self:
        """Learn from the first pairs, as many as MAX_CELLS allows."""
        fold_of, (source, target) = folds.of(pair_hashes(pairs)), cut_sides(pairs)
        directions = []
        for fold in progress_bar("aligning", "folds", range(folds.count)):
            rows = np.flatnonzero(fold_of != fold)
            rows = _in_chunks(rows if len(rows) else np.arange(1), source, target, MAX_CELLS)[0]
            backward = Direction.fit(target.texts.select(rows), _stems(source).select(rows))
            forward = Direction.fit(source.texts.select(rows), _stems(target).select(rows))
            directions.append((backward, forward))
        return cls(folds, directions)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_last": {}}

    @cached_property
    def info(self) -> ScorerInfo:
        counted = (str(each.frequencies.tolist()) for both in self.directions for each in both)
        mark = text_hash(*counted) % 2**32
        return ScorerInfo(f"recipe:aligner|tokens:stems|folds:{self.folds.count}-{mark:08x}")

    def of_fold(self, fold: int) -> Self:
        return replace(self, fold=fold, _last={})

    def parts(self, hashes: NDArray[np.uint64]) -> list[tuple[Scorer, NDArray[np.bool_]]]:
        fold_of = self._fold_of(hashes)
        return [(self.of_fold(fold), fold_of == fold) for fold in np.unique(fold_of).tolist()]

    def _fold_of(self, hashes: NDArray[np.uint64]) -> NDArray[np.intp]:
        return self.folds.of(hashes) if self.fold is None else np.full(len(hashes), self.fold)

    def align(self, pairs: Sequence[Pair], fold_of: NDArray[np.intp] | None = None) -> Aligned:
        """`fold_of` is for corrupted pairs, which belong to the folds that they were made from."""
        if fold_of is not None:
            return self._align(pairs, fold_of)
        key = tuple(pairs)
        if (aligned := self._last.get(key)) is None:
            aligned = self._align(pairs, self._fold_of(pair_hashes(pairs)))
            self._last.clear()
            self._last[key] = aligned
        return aligned

    def _align(self, pairs: Sequence[Pair], fold_of: NDArray[np.intp]) -> Aligned:
        sides = cut_sides(pairs)
        by_side = []
        for side, (words, other) in enumerate((sides, sides[::-1])):
            stems = _stems(words)
            bits = np.empty((len(StepBits._fields), len(stems.values)))
            for fold, directions in enumerate(self.directions):
                for rows in _in_chunks(np.flatnonzero(fold_of == fold), *sides, CHUNK_CELLS):
                    its_bits = directions[side].bits(other.texts.select(rows), stems.select(rows))
                    bits[:, stems.entries_of(rows)] = its_bits
            by_side.append(StepBits(*bits))
        return Aligned(sides, (by_side[0], by_side[1]))

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        rows = [row for row, example in enumerate(examples) if is_within_limit(example[:2])]
        results: list[TokenBits | None] = [None] * len(examples)
        if not rows:
            return results
        aligned = self.align([examples[row][:2] for row in rows])
        words, bits = aligned.sides[1], aligned.bits[1]
        ends, stops = _word_ends(words), words.ended.lengths.cumsum().tolist()
        for row, start, stop in zip(rows, words.ended.starts.tolist(), stops, strict=True):
            steps = slice(start, stop)
            results[row] = TokenBits(bits.alone[steps], bits.aligned[steps], ends[steps])
        return results


def is_within_limit(pair: Pair) -> bool:
    return len(pair[0]) <= MAX_CHARACTERS and len(pair[1]) <= MAX_CHARACTERS


def pair_hashes(pairs: Sequence[Pair]) -> NDArray[np.uint64]:
    return np.array([text_hash(*pair) for pair in pairs], np.uint64)


def _stems(words: Words) -> Ragged:
    return Ragged(words.texts.lexicon.stems[words.ended.values], words.ended.lengths)


def _in_chunks(rows: Ints, source: Words, target: Words, cells: int) -> list[Ints]:
    if not len(rows):
        return []
    lengths = source.texts.words.lengths[rows], target.texts.words.lengths[rows]
    sizes = np.maximum(*lengths) * np.minimum(*lengths).clip(max=WIDTHS[-1])
    return np.split(rows, np.flatnonzero(np.diff((sizes.cumsum() - sizes) // cells)) + 1)


def _word_ends(words: Words) -> Ints:
    """Return the offset in its text at which each word ends. A closing mark ends the text."""
    ends, spelled = [], iter(words.plain.values.tolist())
    for text, count in zip(words.prose, words.plain.lengths.tolist(), strict=True):
        end = 0
        for place in islice(spelled, count):
            word = words.spellings[place]
            end = text.index(word, end) + len(word)
            ends.append(end)
        ends.append(len(text))
    return np.array(ends)
