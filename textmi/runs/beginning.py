"""Storing a plan in a new folder, and checking it against the one that a begun folder holds."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from textmi.data.leaks import training_hashes
from textmi.errors import TextmiError, option
from textmi.estimate.familiarity import source_spelling
from textmi.io.options import NO_GROUPS
from textmi.models.family import Plan
from textmi.runs.folder import (
    SEEN,
    Manifest,
    Question,
    read_config,
    read_manifest,
    settings_hash,
    write_config,
    write_split,
)
from textmi.runs.outline import Outline
from textmi.training.tensors import save_tensors


def store_plan(folder: Path, plan: Plan[Any]) -> None:
    """Writes the splits and the settings. The manifest comes last, and marks this as done."""
    for name, corpus in plan.splits.items():
        write_split(folder, name, corpus)
    seen = {name: torch.from_numpy(values) for name, values in _seen_in_training(plan).items()}
    save_tensors(folder / SEEN, seen)
    write_config(folder, plan.config)
    test = plan.splits["test"]
    Manifest(
        data=plan.fingerprints,
        settings_hash=settings_hash(plan.config.model_dump()),
        choices=plan.choices,
        plan=Outline.of(plan),
        title=test.title,
        text_names=list(test.text_names),
        folds=plan.folds,
        one_pass=plan.one_pass,
        given=test.profile.given,
        question=Question.of(test.profile.options),
    ).write(folder)


def _seen_in_training(plan: Plan[Any]) -> dict[str, NDArray[Any]]:
    if plan.folds:
        return {}  # each fold's run has its own
    if not plan.one_pass:
        train, valid = plan.splits["train"], plan.splits["valid"]
        return training_hashes(train.profile) | source_spelling(train, valid)
    corpus = plan.splits["test"]
    seen = training_hashes(corpus.profile)
    if corpus.profile.usable_pairs > 1:
        # What new sources usually cost is measured on the rows that the counts leave out.
        is_counted = np.cumsum(corpus.profile.usable) % 2 == 0
        seen |= source_spelling(corpus.subset(is_counted), corpus.subset(~is_counted))
    return seen


def check_same_plan(folder: Path, plan: Plan[Any]) -> None:
    if changes := list(_changes(folder, plan)):
        raise TextmiError(
            f"Cannot resume {folder}: {'; '.join(changes)}. Restore that, or start again with "
            f"{option('overwrite', True)} or another {option('out')}."
        )


def _changes(folder: Path, plan: Plan[Any]) -> Iterator[str]:
    stored = read_config(folder).modelling_choices()
    for key, wanted in plan.config.modelling_choices().items():
        if stored.get(key, wanted) != wanted:
            yield f"{key} was {stored[key]!r} and is now {wanted!r}"
    manifest = read_manifest(folder)
    before, now = manifest.question, plan.splits["test"].profile.options
    if before.labels != now.labels:
        yield f"{option('labels')} was {'on' if before.labels else 'off'}"
    if now.group == NO_GROUPS and before.group != NO_GROUPS:
        yield f"{option('group')} was {before.group or 'not given'}"
    if manifest.one_pass and not plan.one_pass:
        yield f"it was begun in one pass, with no {option('folds')} and no splits given"
    elif plan.one_pass and not manifest.one_pass:
        yield "it was not begun in one pass"
    elif manifest.folds != plan.folds:
        yield f"{option('folds')} was {manifest.folds} and is now {plan.folds}"
    elif splits := sorted({name for name, _ in manifest.data.items() ^ plan.fingerprints.items()}):
        yield f"the data has changed ({', '.join(splits)})"
