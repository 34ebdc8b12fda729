"""The filter's score: cheap signals first, and the encoder where those leave doubt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from textmi.filter.detectors import NoiseMixture
from textmi.filter.encoder import Encoder
from textmi.filter.features import SIZE, Features, network_features
from textmi.filter.translation import Failures, Form, Translation
from textmi.filter.word_model import WordModel
from textmi.scorer import Pair, TokenBits

Scores = NDArray[np.float64]
"""For each pair, log2 of the odds that it is good."""
FAILED_MARGIN = 0.1
SURELY_BAD_SCORE = -6.0
SURELY_GOOD_SCORES = {0.0: 4.5, 1.5: 7.0}
"""By the threshold, which is higher where noise is mild. Beyond these scores, the encoder would
hardly change a decision."""
ALWAYS_READ_WORDS = 100
"""In a text so long, the cheap signals of a bad part are lost among the rest."""


class Judged(NamedTuple):
    scores: Scores
    reasons: Sequence[str]
    """For each pair, what is likeliest to be wrong with it."""
    is_untranslated_copy: NDArray[np.bool_]


class Judge(Protocol):
    """A classifier of this format, or of an earlier one."""

    @property
    def languages(self) -> tuple[str, str] | None:
        """Those of the sources and of the targets, in a corpus of translations."""
        ...

    @property
    def steady_languages(self) -> Sequence[str | None]:
        """The same, with None for a side over which the identifier wavers."""
        ...

    @property
    def encoder(self) -> Encoder | None: ...

    def judge(self, pairs: Sequence[Pair], all_bits: Sequence[TokenBits]) -> Judged: ...


@dataclass(frozen=True)
class Signals:
    """Gives every feature of a pair but the encoder's."""

    words: WordModel
    translation: Translation | None
    reads_bits: bool
    """Whether the bits of a model that the user chose are among them."""

    def measure(
        self,
        pairs: Sequence[Pair],
        all_bits: Sequence[TokenBits],
        fold_of: NDArray[np.intp] | None = None,
    ) -> Form:
        aligned = self.words.align(pairs, fold_of)
        source, target = aligned.sides
        features = aligned.features()
        features[SIZE] = np.maximum(source.plain.lengths, target.plain.lengths).astype(float)
        if self.reads_bits:
            features |= network_features(pairs, all_bits)
        if not self.translation:
            return Form(features, {})
        form = self.translation.form_of(pairs, aligned.sides)
        return Form(features | form.features, form.failures)


@dataclass(frozen=True)
class Stage:
    mixture: NoiseMixture
    reasons: Sequence[str]
    """One for each of the mixture's faults."""

    def judge(self, features: Features) -> tuple[Scores, NDArray[np.object_]]:
        scores, faults = self.mixture.log_odds(features)
        reasons = np.array(self.reasons, object)[faults]
        # A near miss can look like a mismatch, the first fault. That is then the plainer cause.
        mismatch, share = self.mixture.detectors[0], self.mixture.shares[0]
        is_mismatched = mismatch.nats(features) > np.log((1 - share) / share)
        reasons[(reasons == "near_miss") & is_mismatched] = self.reasons[0]
        return scores, reasons


@dataclass(frozen=True)
class Classifier:
    signals: Signals
    threshold: float
    cheap: Stage
    encoder: Encoder | None = None
    encoded: Stage | None = None
    """With the encoder's features too."""

    @property
    def languages(self) -> tuple[str, str] | None:
        return self.signals.translation.languages if self.signals.translation else None

    @property
    def steady_languages(self) -> Sequence[str | None]:
        sides = self.signals.translation.sides if self.signals.translation else (None, None)
        return [side.name if side else None for side in sides]

    def judge(self, pairs: Sequence[Pair], all_bits: Sequence[TokenBits]) -> Judged:
        return self.judge_measured(pairs, self.signals.measure(pairs, all_bits))

    def judge_measured(self, pairs: Sequence[Pair], form: Form) -> Judged:
        scores, reasons = self.cheap.judge(form.features)
        is_sound = passes(form.failures, len(pairs))
        if self.encoder and self.encoded:
            thresholds, highs = zip(*SURELY_GOOD_SCORES.items(), strict=True)
            surely_good = np.interp(self.threshold, thresholds, highs)
            is_doubtful = (scores > SURELY_BAD_SCORE) & (scores < surely_good)
            is_doubtful |= form.features[SIZE] >= ALWAYS_READ_WORDS
            rows = np.flatnonzero(is_doubtful & is_sound)
            features = {name: values[rows] for name, values in form.features.items()}
            features |= self.encoder.features([pairs[row] for row in rows.tolist()])
            scores[rows], reasons[rows] = self.encoded.judge(features)
        is_unrelated = (reasons == "low_pmi") & (scores < 0)
        for reason, fails in reversed(form.failures.items()):
            # Texts that have nothing to do with each other differ in everything.
            reasons[fails & ~(is_unrelated & reason.endswith("_differ"))] = reason
        # A pair that fails a check goes. If nothing else is wrong, it is the best of those that do.
        ceiling = self.threshold - FAILED_MARGIN
        scores[~is_sound] = -np.logaddexp2(-scores[~is_sound], -ceiling)
        return Judged(scores, reasons.tolist(), reasons == "copy")


def passes(failures: Failures, count: int) -> NDArray[np.bool_]:
    """Mark those of `count` pairs that fail no check."""
    return ~np.any([np.zeros(count, bool), *failures.values()], axis=0)
