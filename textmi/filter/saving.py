"""What a filter has learned, as JSON and arrays. Its models are kept apart."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from textmi.filter.alignment import WordTable
from textmi.filter.classifier import Classifier
from textmi.filter.detectors import Detector, NoiseMixture
from textmi.filter.encoder import Encoder
from textmi.filter.features import FeatureExtractor

Arrays = dict[str, NDArray[Any]]


class _Fault(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    reason: str
    share: float
    knots: dict[str, list[float]]
    weights: list[float]


class Learned(BaseModel):
    languages: tuple[str, str] | None
    steady_languages: list[str | None]
    usual_ratio: float
    least_share: float
    faults: list[_Fault]
    words: list[str]


def take_apart(classifier: Classifier) -> tuple[Learned, Arrays]:
    own, mixture = classifier.extractor, classifier.mixture
    faults = [
        _Fault(
            reason=reason,
            share=share,
            knots={name: knots.tolist() for name, knots in detector.knots.items()},
            weights=detector.weights.tolist(),
        )
        for reason, share, detector in zip(
            classifier.reasons, mixture.shares, mixture.detectors, strict=True
        )
    ]
    learned = Learned(
        languages=own.languages,
        steady_languages=[*own.steady_languages],
        usual_ratio=own.usual_ratio,
        least_share=mixture.least_share,
        faults=faults,
        words=[*own.table.ids],
    )
    return learned, {
        "link_keys": own.table.keys,
        "link_counts": own.table.link_counts,
        "word_counts": own.table.word_counts,
        "pair_folds": np.array([(*key, fold) for key, fold in own.folds.items()], np.uint64),
    }


def put_together(learned: Learned, arrays: Arrays, encoder: Encoder | None) -> Classifier:
    table = WordTable(
        {word: number for number, word in enumerate(learned.words)},
        *(arrays[name] for name in ("link_keys", "link_counts", "word_counts")),
    )
    folds = {(source, target): fold for source, target, fold in arrays["pair_folds"].tolist()}
    extractor = FeatureExtractor(
        learned.languages, learned.steady_languages, learned.usual_ratio, table, folds, encoder
    )
    detectors = [
        Detector(
            {name: np.array(own) for name, own in fault.knots.items()}, np.array(fault.weights)
        )
        for fault in learned.faults
    ]
    shares = np.array([fault.share for fault in learned.faults])
    mixture = NoiseMixture(detectors, shares, learned.least_share)
    return Classifier(extractor, mixture, [fault.reason for fault in learned.faults])
