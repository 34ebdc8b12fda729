"""The filter's score, learned from a corpus and from spoiled copies of its own pairs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, cycle, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmi.data.groups import pair_keys
from textmi.data.profile import survey
from textmi.data.splitting import shuffle_keys
from textmi.filtering.faults import OF_ANY_CORPUS, OF_TRANSLATIONS, Fault
from textmi.filtering.gauge import Gauge
from textmi.filtering.mixture import Examples, NoiseMixture
from textmi.filtering.near_misses import near_miss_share
from textmi.filtering.signals.alignment import FOLDS
from textmi.filtering.signals.encoder import Encoder
from textmi.filtering.signals.gains import Signals
from textmi.filtering.spoiling import Spoiled, Spoiler
from textmi.io.rows import Reader, text_hash
from textmi.progress import progress_bar
from textmi.scorer import Example, Pair, Partitioned, Scorer, TokenBits

MIN_PAIRS = 200
FITTED_PAIRS = 8000
"""Of the sample, those that the weights are fitted to. The word table learns from all of it."""
COPIES_A_FAULT, MIN_COPIES = 1000, 20
MAX_SAMPLE_CHARACTERS = 20_000_000


class Part(NamedTuple):
    """Pairs that one network and one word table have not seen. Only such texts are mixed."""

    scorer: Scorer
    fold: int
    places: NDArray[np.intp]
    """In the sample."""


@dataclass(frozen=True)
class Judge:
    gauge: Gauge
    mixture: NoiseMixture
    reasons: Sequence[str]
    """One for each of the mixture's faults."""
    near_miss_share: float = 0.0
    """Where the corpus's numbers show more of them than the mixture would remove."""
    threshold: float = 0.0

    @property
    def unrelated_share(self) -> float:
        """Of the corpus, the pairs whose texts do not belong together."""
        fitted = self.mixture.shares[np.isin(self.reasons, ("low_pmi", "near_miss"))].sum()
        return max(float(fitted), self.near_miss_share)

    def judge(
        self, pairs: Sequence[Pair], all_bits: Sequence[TokenBits]
    ) -> tuple[NDArray[np.float64], list[str]]:
        """For each pair, log2 of the odds that it is good, and what is likeliest to be wrong."""
        signals = self.gauge.of_meaning(pairs, all_bits) | self.gauge.of_form(pairs)
        scores, faults = self.mixture.judge(signals)
        return scores, [self.reasons[fault] for fault in faults]


def learn_judge(
    scorer: Scorer,
    corpus: Reader,
    allowed: NDArray[np.bool_],
    encoder: Encoder | None,
    max_pairs: int,
) -> Judge | None:
    """None where the pairs are too few, or cannot be told from mismatched ones."""
    sample = _sample(corpus, allowed, max_pairs)
    if len(sample) < MIN_PAIRS:
        return None
    all_bits = scorer.token_bits([Example(*pair) for pair in sample[:FITTED_PAIRS]])
    fitted = np.flatnonzero([bits is not None for bits in all_bits])
    if len(fitted) < MIN_PAIRS:
        return None
    parts, folds = _parts(scorer, sample), np.zeros(len(sample), np.int64)
    for part in parts:
        folds[part.places] = part.fold
    gauge, pairs = Gauge(sample, folds, encoder), [sample[place] for place in fitted]
    given = gauge.of_meaning(pairs, [*filter(None, all_bits)]) | gauge.of_form(pairs)
    spoilers = [Spoiler([sample[place] for place in part.places]) for part in parts]
    found: list[tuple[Fault, Examples]] = []
    faults = OF_TRANSLATIONS if gauge.languages else OF_ANY_CORPUS
    for number, fault in enumerate(progress_bar("spoiling", "faults", faults)):
        measured = [
            _measure(fault, gauge, part, _copies(fault, number, spoiler, part, fitted))
            for part, spoiler in zip(parts, spoilers, strict=True)
        ]
        measured = [(signals, parents) for signals, parents in measured if parents]
        parents = np.searchsorted(fitted, [place for _, own in measured for place in own])
        names = [name for name in given if name.startswith(fault.signals)]
        if names and len(parents) >= MIN_COPIES:
            signals = {k: np.concatenate([own[k] for own, _ in measured]) for k in measured[0][0]}
            found.append(
                (fault, Examples(signals, names, parents, fault.is_subtle, fault.max_share))
            )
    examples = [spoiled for _, spoiled in found]
    if not found or not (mixture := NoiseMixture.fit(given, examples)):
        return None
    reasons = [fault.reason for fault, _ in found]
    if gauge.languages:
        goodness = mixture.only(np.array(reasons) != "numbers_differ").chance_good(given)
        share = near_miss_share(given, goodness)
        if share and (threshold := float(np.quantile(mixture.judge(given)[0], share))) > 0:
            return Judge(gauge, mixture, reasons, share, threshold)
    return Judge(gauge, mixture, reasons)


def _sample(corpus: Reader, allowed: NDArray[np.bool_], max_pairs: int) -> list[Pair]:
    """One of each set of near-copies, in a random order that the rows' own does not change."""
    facts, rows = survey(corpus), np.flatnonzero(allowed)
    keys = pair_keys([facts.text_keys[side][rows] for side in ("source", "target")])
    rows = rows[np.unique(shuffle_keys(keys, 1), return_index=True)[1]][:max_pairs]
    rows = rows[np.cumsum(facts.target_characters[rows], dtype=np.int64) <= MAX_SAMPLE_CHARACTERS]
    chosen = np.zeros_like(allowed)
    chosen[rows] = True
    pairs = [(row.source, row.target) for row in compress(corpus, chosen)]
    return [pairs[place] for place in np.argsort(np.argsort(rows))]


def _parts(scorer: Scorer, sample: Sequence[Pair]) -> list[Part]:
    by_network = [(scorer, np.arange(len(sample)))]
    if isinstance(scorer, Partitioned):
        hashes = np.array([text_hash(*pair) for pair in sample], np.uint64)
        by_network = [(part, np.flatnonzero(own)) for part, own in scorer.parts(hashes)]
    count, folds = math.ceil(FOLDS / len(by_network)), cycle(range(FOLDS))
    return [
        Part(part, next(folds), places[start::count])
        for part, places in by_network
        for start in range(min(count, len(places)))
    ]


def _copies(
    fault: Fault, seed: int, spoiler: Spoiler, part: Part, fitted: NDArray[np.intp]
) -> list[Spoiled]:
    """This part's share of them, with their parents as places in the sample."""
    places = part.places
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(np.isin(places, fitted)))

    def attempts() -> Iterator[Spoiled]:
        for row, side in zip(rows.tolist(), cycle(fault.sides)):
            if made := fault.way(spoiler, row, side):
                yield Spoiled(made.pair, places[made.parent])

    return list(islice(attempts(), round(COPIES_A_FAULT * len(rows) / len(fitted))))


def _measure(
    fault: Fault, gauge: Gauge, part: Part, copies: list[Spoiled]
) -> tuple[Signals, list[int]]:
    """The signals of those that can be scored, and the pair that each was made from."""
    signals: Signals = {}
    if copies and fault.is_of_meaning:
        all_bits = part.scorer.token_bits([Example(*copy.pair) for copy in copies])
        if copies := list(compress(copies, all_bits)):
            pairs = [copy.pair for copy in copies]
            signals = gauge.of_meaning(pairs, [*filter(None, all_bits)], part.fold)
    if copies:
        signals |= gauge.of_form([copy.pair for copy in copies])
    return signals, [copy.parent for copy in copies]
