"""What a filter has learned, as JSON and arrays. A model that the user chose is kept apart."""

from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from textmi.data.folds import Folds
from textmi.filter.classifier import Classifier, Judge, Signals, Stage
from textmi.filter.detectors import Detector, NoiseMixture
from textmi.filter.encoder import Encoder
from textmi.filter.languages import SideLanguage
from textmi.filter.legacy.classifier import ClassifierOfFormat1, LearnedOfFormat1
from textmi.filter.translation import Translation
from textmi.filter.untranslated import SharedWords
from textmi.filter.word_model import Direction, WordModel

Arrays = dict[str, NDArray[Any]]
_SIDES = ("source", "target")


class _Fault(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    reason: str
    share: float
    knots: dict[str, list[float]]
    weights: list[list[float]]


class _Stage(BaseModel):
    least_share: float
    faults: list[_Fault]


class _Translation(BaseModel):
    languages: tuple[str, str]
    sides: list[SideLanguage | None]
    usual_ratio: float
    is_escaped: bool


class Learned(BaseModel):
    translation: _Translation | None
    reads_bits: bool
    threshold: float
    cheap: _Stage
    encoded: _Stage | None


def take_apart(classifier: Judge) -> tuple[Learned | LearnedOfFormat1, Arrays]:
    if isinstance(classifier, ClassifierOfFormat1):
        return classifier.learned, classifier.arrays
    assert isinstance(classifier, Classifier)
    signals, translation = classifier.signals, None
    arrays = arrays_of_words(signals.words)
    if signals.translation:
        translation = _Translation.model_validate(signals.translation, from_attributes=True)
        arrays |= _arrays_of(signals.translation.shared_words, "shared_words")
    learned = Learned(
        translation=translation,
        reads_bits=signals.reads_bits,
        threshold=classifier.threshold,
        cheap=_stored_stage(classifier.cheap),
        encoded=_stored_stage(classifier.encoded) if classifier.encoded else None,
    )
    return learned, arrays


def put_together(
    learned: Learned, arrays: Arrays, words: WordModel, encoder: Encoder | None
) -> Classifier:
    translation = None
    if learned.translation:
        shared_words = SharedWords(**_fields_of(SharedWords, arrays, "shared_words"))
        translation = Translation(**dict(learned.translation), shared_words=shared_words)
    return Classifier(
        signals=Signals(words, translation, learned.reads_bits),
        threshold=learned.threshold,
        cheap=_stage(learned.cheap),
        encoder=encoder,
        encoded=_stage(learned.encoded) if learned.encoded else None,
    )


def _stored_stage(stage: Stage) -> _Stage:
    mixture = stage.mixture
    faults = [
        _Fault(
            reason=reason,
            share=share,
            knots={name: knots.tolist() for name, knots in detector.knots.items()},
            weights=detector.weights.tolist(),
        )
        for reason, share, detector in zip(
            stage.reasons, mixture.shares, mixture.detectors, strict=True
        )
    ]
    return _Stage(least_share=mixture.least_share, faults=faults)


def _stage(stored: _Stage) -> Stage:
    detectors = [
        Detector({name: np.array(at) for name, at in fault.knots.items()}, np.array(fault.weights))
        for fault in stored.faults
    ]
    shares = np.array([fault.share for fault in stored.faults])
    reasons = [fault.reason for fault in stored.faults]
    return Stage(NoiseMixture(detectors, shares, stored.least_share), reasons)


def arrays_of_words(words: WordModel) -> Arrays:
    arrays = _arrays_of(words.folds, "folds")
    for fold, directions in enumerate(words.directions):
        for side, direction in zip(_SIDES, directions, strict=True):
            arrays[f"{fold}/{side}/stems"] = direction.stems
            arrays[f"{fold}/{side}/frequencies"] = direction.frequencies
            arrays |= _arrays_of(direction.aligner, f"{fold}/{side}/aligner")
    return arrays


def words_of_arrays(arrays: Arrays) -> WordModel:
    from textmi.models.counts.aligner import Aligner

    def direction(name: str) -> Direction:
        aligner = Aligner(**_fields_of(Aligner, arrays, f"{name}/aligner"))
        return Direction(arrays[f"{name}/stems"], arrays[f"{name}/frequencies"], aligner)

    folds = Folds(int(arrays["folds/count"]), arrays["folds/pair_hashes"], arrays["folds/keys"])
    by_fold = [(direction(f"{n}/source"), direction(f"{n}/target")) for n in range(folds.count)]
    return WordModel(folds, by_fold)


def _arrays_of(record: Any, name: str) -> Arrays:
    return {f"{name}/{each.name}": np.array(getattr(record, each.name)) for each in fields(record)}


def _fields_of(kind: Any, arrays: Arrays, name: str) -> Arrays:
    return {each.name: arrays[f"{name}/{each.name}"] for each in fields(kind)}
