"""Choosing the pairs to keep."""

from collections.abc import Sequence
from typing import SupportsFloat, SupportsIndex, Unpack

from textmi.api.arguments import (
    PathLike,
    Settings,
    read_options,
    real_number,
    recipe_from,
    whole_number,
)
from textmi.api.models import ModelLike, as_model
from textmi.corpus.opening import PairsLike, open_corpus
from textmi.corpus.rows import ReadKeywords
from textmi.devices import working_device
from textmi.errors import TextmiError, option
from textmi.families import seam
from textmi.filtering.outcome import Filtered
from textmi.workflows import crossfit
from textmi.workflows.filter import Rule, filter_corpus


def filter_pairs(
    pairs: PairsLike,
    *,
    model: ModelLike | None = None,
    out: PathLike | Sequence[PathLike] | None = None,
    removed: PathLike | Sequence[PathLike] | None = None,
    drop_copies: bool = False,
    keep_share: SupportsFloat | None = None,
    min_bits: SupportsFloat | None = None,
    folds: SupportsIndex = crossfit.FOLDS,
    rounds: SupportsIndex = crossfit.ROUNDS,
    train_pairs: SupportsIndex = crossfit.TRAIN_PAIRS,
    config: PathLike = crossfit.RECIPE,
    settings: Settings = None,
    epochs: SupportsIndex | None = None,
    seed: SupportsIndex | None = None,
    split: str | None = None,
    device: str | None = None,
    examples: SupportsIndex | None = None,
    **reading: Unpack[ReadKeywords],
) -> Filtered:
    """Which pairs to keep. With no `model` it trains on the corpus itself, in folds."""
    if keep_share is not None and min_bits is not None:
        raise TextmiError(f"Give {option('keep_share')} or {option('min_bits')}, not both.")
    rule = Rule(
        drop_copies=drop_copies,
        keep_share=None if keep_share is None else real_number("keep_share", keep_share, 0, 1),
        min_bits=None if min_bits is None else real_number("min_bits", min_bits, -1e9, 1e9),
    )
    if reading.get("given_column") or reading.get("context"):
        raise TextmiError("A filter takes no third text. Choose rows by the scores of `score`.")
    corpus = open_corpus(pairs, read_options(reading), split, usual_split="train")
    judge: seam.Model | crossfit.CrossFitting
    if model is None:
        settings = {"heldout_max_pairs": crossfit.HELDOUT_PAIRS, **(settings or {})}
        judge = crossfit.CrossFitting(
            recipe=recipe_from(config, settings, epochs=epochs, seed=seed),
            device=working_device(device),
            folds=whole_number("folds", folds, 2, 20),
            rounds=whole_number("rounds", rounds, 1, 10),
            max_pairs=whole_number("train_pairs", train_pairs, 100),
        )
    elif (
        settings
        or config not in ("default", crossfit.RECIPE)
        or epochs is not None
        or seed is not None
    ):
        named = ", ".join(map(option, ("config", "settings", "epochs", "seed")))
        raise TextmiError(f"With {option('model')} nothing is trained, so drop {named}.")
    else:
        judge = as_model(model, device, examples)._model
    return filter_corpus(corpus, judge, rule, out, removed)
