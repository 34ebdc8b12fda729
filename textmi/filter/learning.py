"""Learning the filter's score from a corpus, and from corrupted copies of its own pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmi.data.corpus import Corpus, marking
from textmi.data.folds import Folds, deal_folds
from textmi.data.groups import pair_keys
from textmi.data.splitting import shuffle_keys
from textmi.filter.classifier import Classifier, Signals, Stage, passes
from textmi.filter.corruptions import OF_ANY_CORPUS, OF_TRANSLATIONS, Corrupted, Corrupter, Fault
from textmi.filter.detectors import Negatives, NoiseMixture
from textmi.filter.encoder import Encoder
from textmi.filter.features import Features
from textmi.filter.languages import translated_languages
from textmi.filter.markup import without_markup
from textmi.filter.threshold import choose_threshold, mismatched_bar
from textmi.filter.translation import Form, Translation
from textmi.filter.untranslated import is_copy
from textmi.filter.word_model import MAX_CELLS, WordModel, is_within_limit, pair_hashes
from textmi.models.combined import OnePass
from textmi.progress import progress_bar
from textmi.scorer import Example, Pair, Scorer, TokenBits, parts_of

MIN_PAIRS = 200
FITTED_PAIRS, ENCODED_PAIRS = 4000, 1000
"""Of the sample, those that the weights are fitted to, and those that the encoder reads for it."""
NEGATIVES_PER_FAULT, ENCODED_NEGATIVES, MIN_NEGATIVES = 1000, 300, 20
MAX_SAMPLE_CHARACTERS = 20_000_000
FOLDS, FOLDS_OF_A_LARGE_SAMPLE = 5, 2
"""Half of a large sample is all that an aligner can learn from."""
LEAST_FAULT_SHARE = 0.02
"""Of a translation corpus. A crawl's noise is milder than any corrupted copy, so the fit counts
little of it."""


class Fit(NamedTuple):
    classifier: Classifier
    threshold: float
    mismatched_bar: float
    mismatched_kept: float
    known_bits: dict[Example, TokenBits | None]


class Part(NamedTuple):
    """Pairs that one model and one fold's aligners have not seen. Only such texts are mixed."""

    scorer: Scorer
    fold: int
    places: NDArray[np.intp]
    """In the sample."""


@dataclass(frozen=True)
class Measured:
    """Real pairs, or one fault's corrupted copies."""

    pairs: Sequence[Pair]
    parents: NDArray[np.intp]
    """For each, the place in the sample of the pair that it is, or was made from."""
    form: Form

    def select(self, rows: NDArray[np.intp]) -> "Measured":
        features = {name: values[rows] for name, values in self.form.features.items()}
        failures = {reason: fails[rows] for reason, fails in self.form.failures.items()}
        pairs = [self.pairs[row] for row in rows]
        return Measured(pairs, self.parents[rows], Form(features, failures))

    def with_features(self, more: Features) -> "Measured":
        return replace(self, form=Form(self.form.features | more, self.form.failures))


def draw_sample(corpus: Corpus, max_pairs: int) -> list[Pair]:
    """Take one of each set of near-copies, in a random order that the rows' own does not change."""
    profile, rows = corpus.profile, np.flatnonzero(corpus.profile.usable)
    keys = pair_keys([profile.text_keys[side][rows] for side in ("source", "target")])
    rows = rows[np.unique(shuffle_keys(keys, 1), return_index=True)[1]][:max_pairs]
    rows = rows[np.cumsum(profile.target_characters[rows], dtype=np.int64) <= MAX_SAMPLE_CHARACTERS]
    pairs = [example[:2] for example in corpus.subset(marking(rows, len(corpus))).examples()]
    shuffled = (pairs[place] for place in np.argsort(np.argsort(rows)))
    return [pair for pair in shuffled if is_within_limit(pair)]


def is_translation(corpus: Corpus, max_pairs: int, min_pairs: int = 1) -> bool:
    sample = draw_sample(corpus, max_pairs)
    return len(sample) >= min_pairs and bool(translated_languages(sample))


def fit_word_model(corpus: Corpus, sample: Sequence[Pair], folds: int | None = None) -> WordModel:
    """The corpus is dealt into folds as a run's is, so near-copies do not vouch for each other."""
    if folds is None:
        cells = sum(len(source.split()) * len(target.split()) for source, target in sample)
        folds = FOLDS_OF_A_LARGE_SAMPLE if cells > MAX_CELLS else FOLDS
    # A copy would teach that its words translate to themselves.
    learned = [pair for pair in sample if not is_copy(*pair)] or sample
    return WordModel.fit(learned, _folds_of(corpus, folds))


def _folds_of(corpus: Corpus, count: int) -> Folds:
    """Pairs that differ only in their markup share a fold too, since the aligner sees none."""
    profile = corpus.profile
    fold_of = deal_folds(profile, count)
    by_prose: dict[int, int] = {}
    rows = np.flatnonzero(profile.usable)
    for row, (source, target, *_) in zip(rows.tolist(), corpus.examples(), strict=True):
        prose = without_markup(source).strip(), without_markup(target).strip()
        fold_of[row] = by_prose.setdefault(hash(prose), fold_of[row])
    return Folds.over(profile.pair_hashes, fold_of, count)


def fit_classifier(
    scorer: Scorer, corpus: Corpus, encoder: Encoder | None, max_pairs: int
) -> Fit | None:
    """Return None where the pairs are too few, or cannot be told from mismatched ones."""
    sample = draw_sample(corpus, max_pairs)
    if len(sample) < MIN_PAIRS:
        return None
    words = scorer if isinstance(scorer, WordModel) else fit_word_model(corpus, sample)
    translation, sample = Translation.fit(sample), sample[:FITTED_PAIRS]
    parts = _parts(scorer, words, sample)
    # A one-pass run has learned from its own pairs, so their corrupted copies would score too well.
    unseen = [part for part in parts if not isinstance(part.scorer, OnePass)]
    reads_bits = scorer is not words and sum(len(part.places) for part in unseen) >= MIN_PAIRS
    signals = Signals(words, translation, reads_bits)
    examples = [Example(*pair) for pair in sample]
    all_bits = scorer.token_bits(examples)
    scored = np.flatnonzero([bool(bits) for bits in all_bits])
    if len(scored) < MIN_PAIRS:
        return None
    pairs = [sample[row] for row in scored]
    real = Measured(pairs, scored, signals.measure(pairs, [bits for bits in all_bits if bits]))
    faults = OF_TRANSLATIONS if translation else OF_ANY_CORPUS
    copies = _corrupted(faults, signals, sample, unseen if reads_bits else parts, real)
    fit = fit_stages(signals, real, copies, encoder)
    if fit and scorer is not words:
        return fit._replace(known_bits=dict(zip(examples, all_bits, strict=True)))
    return fit


def fit_stages(
    signals: Signals, real: Measured, copies: Mapping[Fault, Measured], encoder: Encoder | None
) -> Fit | None:
    """The first of the faults is that of mismatched pairs."""
    if not (cheap := _fit_stage(real, copies, bool(signals.translation))):
        return None
    threshold = choose_threshold(cheap, real.form) if signals.translation else 0.0
    classifier, last_real, last_copies = Classifier(signals, threshold, cheap), real, copies
    if encoder:
        encoder, encoded_real, encoded_copies = _encoded(encoder, real, copies)
        if encoded := _fit_stage(encoded_real, encoded_copies, bool(signals.translation)):
            classifier = replace(classifier, encoder=encoder, encoded=encoded)
            last_real, last_copies = encoded_real, encoded_copies
    mismatched, mixture = next(iter(last_copies.values())), (classifier.encoded or cheap).mixture
    if not mixture.tells_apart(last_real.form.features, mismatched.form.features):
        return None
    mismatched_scores = classifier.judge_measured(mismatched.pairs, mismatched.form).scores
    return Fit(
        classifier=classifier,
        threshold=threshold,
        mismatched_bar=mismatched_bar(mismatched_scores),
        mismatched_kept=float(np.mean(mismatched_scores >= threshold)),
        known_bits={},
    )


def _fit_stage(
    real: Measured, copies: Mapping[Fault, Measured], is_of_translations: bool
) -> Stage | None:
    negatives, reasons = [], []
    for fault, measured in copies.items():
        names = [name for name in real.form.features if fault.reads(name)]
        if names and len(measured.pairs) >= MIN_NEGATIVES:
            parents = np.searchsorted(real.parents, measured.parents)
            features = measured.form.features
            negatives.append(Negatives(features, names, parents, fault.is_subtle, fault.max_share))
            reasons.append(fault.reason)
    if not negatives:
        return None
    is_sound = passes(real.form.failures, len(real.pairs))
    mixture = NoiseMixture.fit(real.form.features, negatives, is_sound)
    least_share = LEAST_FAULT_SHARE if is_of_translations else 0.0
    return Stage(replace(mixture, least_share=least_share), reasons)


def _encoded(
    encoder: Encoder, real: Measured, copies: Mapping[Fault, Measured]
) -> tuple[Encoder, Measured, dict[Fault, Measured]]:
    """Have the encoder read the first real pairs, and some of the copies made of those."""
    real = real.select(np.arange(min(ENCODED_PAIRS, len(real.pairs))))
    chosen = {}
    for fault, measured in copies.items():
        rows = np.flatnonzero(measured.parents <= real.parents[-1])
        rows = rows[np.argsort(shuffle_keys(pair_hashes(measured.pairs)[rows], 0))]
        chosen[fault] = measured.select(rows[:ENCODED_NEGATIVES] if fault.is_of_meaning else rows)
    read = [real, *(measured for fault, measured in chosen.items() if fault.is_of_meaning)]
    by_parent = sorted(each for m in read for each in zip(m.parents.tolist(), m.pairs, strict=True))
    encoder = encoder.knowing([pair for _, pair in by_parent])
    for fault, measured in chosen.items():
        if fault.is_of_meaning:
            chosen[fault] = measured.with_features(encoder.features(measured.pairs))
    return encoder, real.with_features(encoder.features(real.pairs)), chosen


def _parts(scorer: Scorer, words: WordModel, sample: Sequence[Pair]) -> list[Part]:
    hashes = pair_hashes(sample)
    fold_of = words.folds.of(hashes)
    return [
        Part(part, fold, np.flatnonzero(rows & (fold_of == fold)))
        for part, rows in parts_of(scorer, hashes)
        for fold in np.unique(fold_of[rows]).tolist()
    ]


def _corrupted(
    faults: Sequence[Fault],
    signals: Signals,
    sample: Sequence[Pair],
    parts: Sequence[Part],
    real: Measured,
) -> dict[Fault, Measured]:
    """Corrupt scored pairs in each way, and measure the copies that can be scored too."""
    corrupters = [Corrupter([sample[row] for row in part.places]) for part in parts]
    total, by_fault = sum(len(part.places) for part in parts), {}
    for seed, fault in enumerate(progress_bar("corrupting", "faults", faults)):
        reads_bits = signals.reads_bits and fault.is_of_meaning
        copies, folds, all_bits = [], [], []
        for part, corrupter in zip(parts, corrupters, strict=True):
            rows = np.flatnonzero(np.isin(part.places, real.parents))
            count = round(NEGATIVES_PER_FAULT * len(part.places) / total)
            made = _copies(fault, corrupter, np.random.default_rng(seed).permutation(rows), count)
            if reads_bits and made:
                its_bits = part.scorer.token_bits([Example(*each.pair) for each in made])
                made = [each for each, bits in zip(made, its_bits, strict=True) if bits]
                all_bits += [bits for bits in its_bits if bits]
            copies += [Corrupted(pair, part.places[row]) for pair, row in made]
            folds += [part.fold] * len(made)
        if copies:
            pairs = [each.pair for each in copies]
            form = replace(signals, reads_bits=reads_bits).measure(pairs, all_bits, np.array(folds))
            by_fault[fault] = Measured(pairs, np.array([each.parent for each in copies]), form)
    return by_fault


def _copies(
    fault: Fault, corrupter: Corrupter, rows: NDArray[np.intp], count: int
) -> list[Corrupted]:
    made = (fault.way(corrupter, row, side) for row, side in zip(rows.tolist(), cycle(fault.sides)))
    return list(islice(filter(None, made), count))
