"""The filter's score, learned from a corpus and from corrupted copies of its own pairs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, cycle, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmi.data.corpus import Corpus, marking
from textmi.data.groups import pair_keys
from textmi.data.splitting import shuffle_keys
from textmi.filter.alignment import FOLDS
from textmi.filter.corruptions import OF_ANY_CORPUS, OF_TRANSLATIONS, Corrupted, Corrupter, Fault
from textmi.filter.detectors import Copies, NoiseMixture
from textmi.filter.encoder import Encoder
from textmi.filter.features import FeatureExtractor
from textmi.filter.text_features import Features
from textmi.io.rows import text_hash
from textmi.progress import progress_bar
from textmi.scorer import Example, Pair, Partitioned, Scorer, TokenBits

MIN_PAIRS = 200
FITTED_PAIRS = 8000
"""Of the sample, those that the weights are fitted to. The word table learns from all of it."""
COPIES_A_FAULT, MIN_COPIES = 1000, 20
MAX_SAMPLE_CHARACTERS = 20_000_000
USUAL_CONFLICT_SHARE = 0.05
"""Good translations convert units and dates: 4% of TICO-19's numbered pairs, and 5% of TED's."""
TELLING_SHARE = 0.5
"""Of near misses with numbers, those taken to show a conflict. Tuned on ParaCrawl's release 3."""
PRIOR_PAIRS = 100
MAX_SHARE = 0.5


class Part(NamedTuple):
    """Pairs that one network and one word table have not seen. Only such texts are mixed."""

    scorer: Scorer
    fold: int
    places: NDArray[np.intp]
    """In the sample."""


@dataclass(frozen=True)
class Classifier:
    extractor: FeatureExtractor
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

    def log_odds(
        self, pairs: Sequence[Pair], all_bits: Sequence[TokenBits]
    ) -> tuple[NDArray[np.float64], list[str]]:
        """For each pair, log2 of the odds that it is good, and what is likeliest to be wrong."""
        features = self.extractor.of_meaning(pairs, all_bits) | self.extractor.of_form(pairs)
        scores, faults = self.mixture.log_odds(features)
        return scores, [self.reasons[fault] for fault in faults]


def fit_classifier(
    scorer: Scorer,
    corpus: Corpus,
    encoder: Encoder | None,
    max_pairs: int,
) -> Classifier | None:
    """None where the pairs are too few, or cannot be told from mismatched ones."""
    sample = _sample(corpus, max_pairs)
    if len(sample) < MIN_PAIRS:
        return None
    all_bits = scorer.token_bits([Example(*pair) for pair in sample[:FITTED_PAIRS]])
    fitted = np.flatnonzero([bits is not None for bits in all_bits])
    if len(fitted) < MIN_PAIRS:
        return None
    parts, folds = _parts(scorer, sample), np.zeros(len(sample), np.int64)
    for part in parts:
        folds[part.places] = part.fold
    extractor, pairs = FeatureExtractor(sample, folds, encoder), [sample[place] for place in fitted]
    given = extractor.of_meaning(pairs, [*filter(None, all_bits)]) | extractor.of_form(pairs)
    corrupters = [Corrupter([sample[place] for place in part.places]) for part in parts]
    found: list[tuple[Fault, Copies]] = []
    faults = OF_TRANSLATIONS if extractor.languages else OF_ANY_CORPUS
    for number, fault in enumerate(progress_bar("corrupting", "faults", faults)):
        measured = [
            _measure(fault, extractor, part, _copies(fault, number, corrupter, part, fitted))
            for part, corrupter in zip(parts, corrupters, strict=True)
        ]
        measured = [(features, parents) for features, parents in measured if parents]
        parents = np.searchsorted(fitted, [place for _, own in measured for place in own])
        names = [name for name in given if name.startswith(fault.features)]
        if names and len(parents) >= MIN_COPIES:
            features = {k: np.concatenate([own[k] for own, _ in measured]) for k in measured[0][0]}
            found.append(
                (fault, Copies(features, names, parents, fault.is_subtle, fault.max_share))
            )
    examples = [corrupted for _, corrupted in found]
    if not found or not (mixture := NoiseMixture.fit(given, examples)):
        return None
    reasons = [fault.reason for fault, _ in found]
    if extractor.languages:
        goodness = mixture.only(np.array(reasons) != "numbers_differ").chance_good(given)
        share = near_miss_share(given, goodness)
        if share and (threshold := float(np.quantile(mixture.log_odds(given)[0], share))) > 0:
            return Classifier(extractor, mixture, reasons, share, threshold)
    return Classifier(extractor, mixture, reasons)


def _sample(corpus: Corpus, max_pairs: int) -> list[Pair]:
    """One of each set of near-copies, in a random order that the rows' own does not change."""
    profile, rows = corpus.profile, np.flatnonzero(corpus.profile.usable)
    keys = pair_keys([profile.text_keys[side][rows] for side in ("source", "target")])
    rows = rows[np.unique(shuffle_keys(keys, 1), return_index=True)[1]][:max_pairs]
    rows = rows[np.cumsum(profile.target_characters[rows], dtype=np.int64) <= MAX_SAMPLE_CHARACTERS]
    pairs = [example[:2] for example in corpus.subset(marking(rows, len(corpus))).examples()]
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
    fault: Fault, seed: int, corrupter: Corrupter, part: Part, fitted: NDArray[np.intp]
) -> list[Corrupted]:
    """This part's share of them, with their parents as places in the sample."""
    places = part.places
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(np.isin(places, fitted)))

    def attempts() -> Iterator[Corrupted]:
        for row, side in zip(rows.tolist(), cycle(fault.sides)):
            if made := fault.way(corrupter, row, side):
                yield Corrupted(made.pair, places[made.parent])

    return list(islice(attempts(), round(COPIES_A_FAULT * len(rows) / len(fitted))))


def _measure(
    fault: Fault, extractor: FeatureExtractor, part: Part, copies: list[Corrupted]
) -> tuple[Features, list[int]]:
    """The features of those that can be scored, and the pair that each was made from."""
    features: Features = {}
    if copies and fault.is_of_meaning:
        all_bits = part.scorer.token_bits([Example(*copy.pair) for copy in copies])
        if copies := list(compress(copies, all_bits)):
            pairs = [copy.pair for copy in copies]
            features = extractor.of_meaning(pairs, [*filter(None, all_bits)], part.fold)
    if copies:
        features |= extractor.of_form([copy.pair for copy in copies])
    return features, [copy.parent for copy in copies]


def near_miss_share(given: Features, goodness: NDArray[np.float64]) -> float:
    """By the pairs whose numbers give them away. `goodness` is each one's chance otherwise.

    A crawl has been through other filters, so the noise that is left is milder than any corrupted
    copy. The mixture ranks it well, and counts almost none of it.
    """
    numbered = goodness @ given["has_numbers"]
    conflicts = goodness @ (given["numbers.conflicts"] < 0) / (numbered + PRIOR_PAIRS)
    return float(np.clip((conflicts - USUAL_CONFLICT_SHARE) / TELLING_SHARE, 0, MAX_SHARE))
