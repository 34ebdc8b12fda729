"""Cross-validation: a run for each fold, so that no pair is scored by models that saw it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from textmi.data.corpus import subset
from textmi.data.profile import survey
from textmi.data.splitting import complete_splits
from textmi.errors import TextmiError, option
from textmi.models.family import Fitted, Job
from textmi.models.folds import Folds, fold_folder, table_path, write_folds
from textmi.runs.manifest import read_manifest
from textmi.training.devices import process_rank


def fit_folds(job: Job[Any], folder: Path, fit: Callable[[Path, Job[Any]], object]) -> Fitted:
    """`job`'s test split is the whole corpus. Each fold's validation pairs come from the others."""
    assert job.folds
    corpus, facts = job.splits["test"], survey(job.splits["test"])
    folds = Folds.over(facts, job.folds)
    fold_of = folds.of(facts.pair_hashes)
    if len({*fold_of[facts.usable].tolist()}) < job.folds:
        raise TextmiError(
            f"{corpus.name} has too few pairs or groups for {job.folds} folds. Lower "
            f"{option('folds')}."
        )
    for fold in range(job.folds):
        own = {"train": subset(corpus, fold_of != fold), "test": subset(corpus, fold_of == fold)}
        splits = complete_splits({**job.splits, **own}, job.config)
        label = f"{job.label}, fold {fold + 1} of {job.folds}"
        fit(
            fold_folder(folder, fold),
            replace(job, splits=splits, folds=None, control_of=None, label=label),
        )
    if process_rank() == 0:
        write_folds(folder, folds)
    first = read_manifest(fold_folder(folder, 0))
    made = first.provenance.model_dump(include={"description", "path"}) if first.provenance else {}
    return Fitted([table_path(folder)], notices=first.notices, **made)
