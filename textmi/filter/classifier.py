"""The filter's score, learned from a corpus and from corrupted copies of its own pairs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, cycle, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmi.data.corpus import Corpus, marking
from textmi.data.groups import pair_keys
from textmi.data.splitting import shuffle_keys
from textmi.filter.alignment import FOLDS
from textmi.filter.corruptions import OF_ANY_CORPUS, OF_TRANSLATIONS, Corrupted, Corrupter, Fault
from textmi.filter.detectors import Negatives, NoiseMixture
from textmi.filter.encoder import Encoder
from textmi.filter.features import FeatureExtractor, translated_languages
from textmi.filter.text_features import Features
from textmi.filter.threshold import mismatched_bar, translation_threshold
from textmi.io.rows import text_hash
from textmi.progress import progress_bar
from textmi.scorer import Example, Pair, Scorer, TokenBits, parts_of

MIN_PAIRS = 200
FITTED_PAIRS = 8000
"""Of the sample, those that the weights are fitted to. The word table learns from all of it."""
NEGATIVES_PER_FAULT, ENCODED_NEGATIVES, MIN_NEGATIVES = 1000, 300, 20
MAX_SAMPLE_CHARACTERS = 20_000_000
LEAST_FAULT_SHARE = 0.02
"""Of a translation corpus. A crawl's noise is milder than any corrupted copy, so the fit counts
little of it."""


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

    @property
    def unrelated_share(self) -> float:
        """Of the corpus, the pairs whose texts do not belong together."""
        return float(self.mixture.shares[np.isin(self.reasons, ("low_pmi", "near_miss"))].sum())

    def log_odds(
        self, pairs: Sequence[Pair], all_bits: Sequence[TokenBits]
    ) -> tuple[NDArray[np.float64], list[str]]:
        """For each pair, log2 of the odds that it is good, and what is likeliest to be wrong."""
        features = self.extractor.of_meaning(pairs, all_bits) | self.extractor.of_form(pairs)
        scores, faults = self.mixture.log_odds(features)
        return scores, [self.reasons[fault] for fault in faults]


class Fit(NamedTuple):
    classifier: Classifier
    threshold: float
    mismatched_bar: float
    known_bits: dict[Example, TokenBits | None]


def is_translation(corpus: Corpus, max_pairs: int, min_pairs: int = 1) -> bool:
    sample = _sample(corpus, max_pairs)
    return len(sample) >= min_pairs and bool(translated_languages(sample))


def fit_classifier(
    scorer: Scorer, corpus: Corpus, encoder: Encoder | None, max_pairs: int
) -> Fit | None:
    """None where the pairs are too few, or cannot be told from mismatched ones."""
    sample = _sample(corpus, max_pairs)
    if len(sample) < MIN_PAIRS:
        return None
    examples = [Example(*pair) for pair in sample[:FITTED_PAIRS]]
    all_bits = scorer.token_bits(examples)
    scored = np.flatnonzero([bits is not None for bits in all_bits])
    if len(scored) < MIN_PAIRS:
        return None
    parts, table_folds = _parts(scorer, sample), np.zeros(len(sample), np.int64)
    for part in parts:
        table_folds[part.places] = part.fold
    extractor, pairs = FeatureExtractor.fit(sample, table_folds), [sample[row] for row in scored]
    faults = OF_TRANSLATIONS if extractor.languages else OF_ANY_CORPUS
    copies = _corrupted_copies(faults, sample, parts, scored, bool(encoder))
    if encoder:
        read = [c for f in faults if f.is_of_meaning for own in copies[f] for c in own]
        read = sorted(
            [*map(Corrupted, pairs, scored.tolist()), *read], key=lambda each: each.parent
        )
        extractor = replace(extractor, encoder=encoder.knowing([each.pair for each in read]))
    real = extractor.of_meaning(pairs, [*filter(None, all_bits)]) | extractor.of_form(pairs)
    negatives = dict(_negatives(extractor, copies, parts, scored, [*real]))
    if not negatives or not (mixture := NoiseMixture.fit(real, [*negatives.values()])):
        return None
    reasons, threshold = [fault.reason for fault in negatives], 0.0
    if extractor.languages:
        mixture = replace(mixture, least_share=LEAST_FAULT_SHARE)
        # Right translations may differ in their numbers, so those say nothing of the other rows.
        but_numbers = mixture.of_faults([reason != "numbers_differ" for reason in reasons])
        threshold = translation_threshold(but_numbers.log_odds(real)[0])
    mismatched = mixture.log_odds(next(iter(negatives.values())).features)[0]
    return Fit(
        Classifier(extractor, mixture, reasons),
        threshold,
        mismatched_bar(mismatched),
        dict(zip(examples, all_bits, strict=True)),
    )


def _corrupted_copies(
    faults: Sequence[Fault],
    sample: Sequence[Pair],
    parts: Sequence[Part],
    scored: NDArray[np.intp],
    has_encoder: bool,
) -> dict[Fault, list[list[Corrupted]]]:
    """Of scored pairs, for each fault and part, with their parents as places in the sample."""
    copies: dict[Fault, list[list[Corrupted]]] = {fault: [] for fault in faults}
    for places in (part.places for part in parts):
        corrupter = Corrupter([sample[row] for row in places])
        rows = np.flatnonzero(np.isin(places, scored))
        for seed, fault in enumerate(faults):
            is_slow = has_encoder and fault.is_of_meaning
            count = (
                (ENCODED_NEGATIVES if is_slow else NEGATIVES_PER_FAULT) * len(rows) / len(scored)
            )
            turns = zip(np.random.default_rng(seed).permutation(rows).tolist(), cycle(fault.sides))
            made = filter(None, (fault.way(corrupter, row, side) for row, side in turns))
            own = [Corrupted(pair, places[parent]) for pair, parent in islice(made, round(count))]
            copies[fault].append(own)
    return copies


def _negatives(
    extractor: FeatureExtractor,
    copies: Mapping[Fault, Sequence[list[Corrupted]]],
    parts: Sequence[Part],
    scored: NDArray[np.intp],
    feature_names: Sequence[str],
) -> Iterator[tuple[Fault, Negatives]]:
    """For each fault that this corpus can show, the features of its copies."""
    for fault in progress_bar("corrupting", "faults", copies):
        measured = [*map(partial(_measure, fault, extractor), parts, copies[fault])]
        measured = [(features, parents) for features, parents in measured if parents]
        parents = np.searchsorted(scored, [row for _, own in measured for row in own])
        names = [*filter(fault.reads, feature_names)]
        if names and len(parents) >= MIN_NEGATIVES:
            features = {k: np.concatenate([own[k] for own, _ in measured]) for k in measured[0][0]}
            yield fault, Negatives(features, names, parents, fault.is_subtle, fault.max_share)


def _sample(corpus: Corpus, max_pairs: int) -> list[Pair]:
    """One of each set of near-copies, in a random order that the rows' own does not change."""
    profile, rows = corpus.profile, np.flatnonzero(corpus.profile.usable)
    keys = pair_keys([profile.text_keys[side][rows] for side in ("source", "target")])
    rows = rows[np.unique(shuffle_keys(keys, 1), return_index=True)[1]][:max_pairs]
    rows = rows[np.cumsum(profile.target_characters[rows], dtype=np.int64) <= MAX_SAMPLE_CHARACTERS]
    pairs = [example[:2] for example in corpus.subset(marking(rows, len(corpus))).examples()]
    return [pairs[place] for place in np.argsort(np.argsort(rows))]


def _parts(scorer: Scorer, sample: Sequence[Pair]) -> list[Part]:
    hashes = np.array([text_hash(*pair) for pair in sample], np.uint64)
    by_network = [(part, np.flatnonzero(own)) for part, own in parts_of(scorer, hashes)]
    count, folds = math.ceil(FOLDS / len(by_network)), cycle(range(FOLDS))
    return [
        Part(part, next(folds), places[start::count])
        for part, places in by_network
        for start in range(min(count, len(places)))
    ]


def _measure(
    fault: Fault, extractor: FeatureExtractor, part: Part, negatives: list[Corrupted]
) -> tuple[Features, list[int]]:
    """The features of those that can be scored, and the pair that each was made from."""
    features: Features = {}
    if negatives and fault.is_of_meaning:
        all_bits = part.scorer.token_bits([Example(*each.pair) for each in negatives])
        if negatives := list(compress(negatives, all_bits)):
            pairs = [each.pair for each in negatives]
            features = extractor.of_meaning(pairs, [*filter(None, all_bits)], part.fold)
    if negatives:
        features |= extractor.of_form([each.pair for each in negatives])
    return features, [each.parent for each in negatives]
