"""A plan in folds, as one plain plan for each fold."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmi.data.folds import deal_folds
from textmi.data.groups import Rows
from textmi.errors import TextmiError, option
from textmi.models.family import Plan
from textmi.runs.controls import can_reuse_marginal
from textmi.runs.folder import MANIFEST, SPLITS, fold_folder, read_manifest, read_split
from textmi.runs.legacy.folders import keep_begun_folds, stores_other_groups
from textmi.runs.plan import make_splits, thinned


class FoldPlan(NamedTuple):
    folder: Path
    plan: Plan[Any]
    held_out: Rows
    """The rows of the whole corpus that are its test split."""


def fold_of_each_row(folder: Path, plan: Plan[Any]) -> NDArray[np.intp]:
    """Deals the rows. Those of a run that was begun keep the folds that they had."""
    assert plan.folds
    if plan.fold_of is not None:
        return plan.fold_of
    corpus, manifest = plan.splits["test"], read_manifest(folder)
    if stores_other_groups(manifest.format_version) and (folder / SPLITS).is_dir():
        corpus = read_split(folder, "test", manifest.question)
    folders = [fold_folder(folder, fold) for fold in range(plan.folds)]
    begun = [path for path in folders if (path / MANIFEST).exists() and (path / SPLITS).is_dir()]
    tests = (read_split(path, "test", manifest.question) for path in begun)
    fold_of = deal_folds(corpus.profile, plan.folds)
    fold_of = keep_begun_folds(
        manifest.format_version, fold_of, plan.folds, corpus.profile.pair_hashes, tests
    )
    if len(np.unique(fold_of[corpus.profile.usable])) < plan.folds:
        raise TextmiError(
            f"{corpus.name} has too few pairs or groups for {plan.folds} folds. Lower "
            f"{option('folds')}."
        )
    return fold_of


def plan_folds(folder: Path, plan: Plan[Any], fold_of: NDArray[np.intp]) -> Iterator[FoldPlan]:
    """Each fold is tested on its own rows, and takes its validation pairs from the others."""
    assert plan.folds
    corpus = plan.splits["test"]
    for fold in range(plan.folds):
        held_out, its_folder = fold_of == fold, fold_folder(folder, fold)
        given = {**plan.splits, "train": corpus.subset(~held_out), "test": corpus.subset(held_out)}
        splits = make_splits(given, plan.config, its_folder)
        if plan.train_percent < 100:
            splits["train"] = thinned(splits["train"], plan.train_percent, plan.config.split_seed)
        label = f"{plan.label}, fold {fold + 1} of {plan.folds}"
        its_plan = replace(plan, splits=splits, folds=None, control_of=None, label=label)
        if plan.control_of:
            its_plan = _as_control_of(fold_folder(plan.control_of, fold), its_plan)
        yield FoldPlan(its_folder, its_plan, held_out)


def _as_control_of(real_fold: Path, plan: Plan[Any]) -> Plan[Any]:
    """A fold keeps something of the real run's only if the two have split the rows alike."""
    if not (real_fold / SPLITS).is_dir():
        return plan
    question = read_manifest(real_fold).question
    real = {name: read_split(real_fold, name, question) for name in plan.splits}
    if not can_reuse_marginal(real, plan.splits):
        return plan
    return replace(plan, control_of=real_fold, reuses_marginal=True)
