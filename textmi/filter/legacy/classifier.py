"""The score of a saved filter of format 1."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from textmi.data.groups import text_key
from textmi.filter.classifier import Judged
from textmi.filter.detectors import Detector, NoiseMixture
from textmi.filter.encoder import CHUNK_PAIRS, Encoder
from textmi.filter.features import Features, length_features, named, network_features
from textmi.filter.legacy.text_features import language_features, overlap_features
from textmi.filter.legacy.word_table import WordTable
from textmi.scorer import Pair, TokenBits
from textmi.training.devices import full_precision


class _Fault(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    reason: str
    share: float
    knots: dict[str, list[float]]
    weights: list[float]


class LearnedOfFormat1(BaseModel):
    languages: tuple[str, str] | None
    steady_languages: list[str | None]
    usual_ratio: float
    least_share: float
    faults: list[_Fault]
    words: list[str]


class EncoderOfFormat1(Encoder):
    """It reads only a text's opening, in full precision, and matches a prompt as text."""

    def speed_up(self) -> None:
        pass

    def features(self, pairs: Sequence[Pair]) -> Features:
        names = "cosine", "source_worst_token", "target_worst_token"
        return named("encoder", names, list(self._compared(pairs)))

    def _compared(self, pairs: Sequence[Pair]) -> Iterator[tuple[float, float, float]]:
        for start in range(0, len(pairs), CHUNK_PAIRS):
            chunk = pairs[start : start + CHUNK_PAIRS]
            vectors = self.vectors(list(dict.fromkeys(text for pair in chunk for text in pair)))
            for source, target in ((vectors[y], vectors[x]) for y, x in chunk):
                with full_precision():
                    cosine, matches = source.text @ target.text, source.tokens @ target.tokens.T
                yield float(cosine), float(matches.amax(1).min()), float(matches.amax(0).min())


@dataclass(frozen=True)
class ClassifierOfFormat1:
    learned: LearnedOfFormat1
    arrays: dict[str, NDArray[Any]]
    encoder: Encoder | None
    table: WordTable
    folds: Mapping[tuple[int, int], int]
    """For each sampled pair's wording, the word table's fold."""
    mixture: NoiseMixture

    @classmethod
    def load(
        cls,
        learned: LearnedOfFormat1,
        arrays: dict[str, NDArray[Any]],
        named: tuple[str, str] | None,
        device: torch.device,
    ) -> Self:
        """`named` is its encoder's name and revision."""
        encoder = EncoderOfFormat1.load(named[0], device, named[1]) if named else None
        table = WordTable(
            ids={word: number for number, word in enumerate(learned.words)},
            keys=arrays["link_keys"],
            link_counts=arrays["link_counts"],
            word_counts=arrays["word_counts"],
        )
        folds = {(source, target): fold for source, target, fold in arrays["pair_folds"].tolist()}
        detectors = [
            Detector({name: np.array(at) for name, at in f.knots.items()}, np.array([f.weights]))
            for f in learned.faults
        ]
        shares = np.array([fault.share for fault in learned.faults])
        mixture = NoiseMixture(detectors, shares, learned.least_share)
        return cls(learned, arrays, encoder, table, folds, mixture)

    @property
    def languages(self) -> tuple[str, str] | None:
        return self.learned.languages

    @property
    def steady_languages(self) -> Sequence[str | None]:
        return self.learned.steady_languages

    def judge(self, pairs: Sequence[Pair], all_bits: Sequence[TokenBits]) -> Judged:
        folds = [self.folds.get((text_key(y), text_key(x)), 0) for y, x in pairs]
        features = network_features(pairs, all_bits) | self.table.features(pairs, np.array(folds))
        if self.encoder:
            features |= self.encoder.features(pairs)
        if self.languages:
            features |= overlap_features(pairs) | length_features(pairs, self.learned.usual_ratio)
            features |= language_features(pairs, self.steady_languages)
        scores, faults = self.mixture.log_odds(features)
        reasons = [self.learned.faults[fault].reason for fault in faults]
        return Judged(scores, reasons, is_untranslated_copy=np.zeros(len(pairs), bool))
