"""Carrying out a plan in a folder. Called again, it picks up where it stopped."""

import platform
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from textmi.data.corpus import Corpus
from textmi.data.folds import Folds
from textmi.data.groups import Rows
from textmi.errors import Notice
from textmi.estimate.result import Estimate, Figures
from textmi.estimate.score_table import ScoreTable
from textmi.io.files import write_json
from textmi.models import find_family
from textmi.models.family import CHECKPOINT, MEMBERS, SCRATCH, Fitted, HeldOutScores, Plan
from textmi.models.scoring import mismatched_sample, score_corpus, score_table, spread
from textmi.runs import staging
from textmi.runs.beginning import check_same_plan, store_plan
from textmi.runs.folder import (
    FOLD_TABLE,
    HISTORY,
    MANIFEST,
    RESULT,
    SANITY,
    SEEN,
    ModelsInfo,
    Provenance,
    checksums,
    read_manifest,
    seed_folder,
    write_folds,
    write_score_table,
)
from textmi.runs.folds import fold_of_each_row, plan_folds
from textmi.runs.result import Trained, read_result
from textmi.runs.stored import StoredRun, marking_leaks
from textmi.runs.summing import sum_up_corpus, sum_up_seeds, sum_up_test_split, with_halfway
from textmi.runs.training import Training
from textmi.training.devices import device_name, few_threads_beside, full_precision
from textmi.training.ranks import process_count
from textmi.version import __version__

SMALL_TRAINING_PAIRS = 1000


def fit_run(out: Path, plan: Plan[Any], resume: bool = False) -> StoredRun:
    with staging.building(out, plan, resume=resume) as folder:
        fit(folder, plan)
    return StoredRun(out, plan.device)


def fit(folder: Path, plan: Plan[Any], sample: Rows | None = None) -> Estimate:
    """Stores the plan, trains the models, and stores the held-out scores and their result.

    `sample` marks the test rows to mismatch, where those are not the usual ones.
    """
    if (folder / MANIFEST).exists():
        check_same_plan(folder, plan)
        if (folder / RESULT).exists():
            return read_result(folder).estimate
    else:
        store_plan(folder, plan)
    for left_by_a_kill in folder.rglob(".*tmp*"):
        left_by_a_kill.unlink()
    if sample is None:
        sample = mismatched_sample(plan.splits["test"])
    if plan.one_pass:
        result = _fit_in_one_pass(folder, plan)
    elif plan.folds:
        result = _fit_in_folds(folder, plan, sample)
    else:
        result = _fit_on_splits(folder, plan, sample)
    result.write(folder)
    for worked_in in (folder, *folder.glob(f"{MEMBERS}/*")):
        (worked_in / CHECKPOINT).unlink(missing_ok=True)
        shutil.rmtree(worked_in / SCRATCH, ignore_errors=True)
    return result.estimate


def _fit_on_splits(folder: Path, plan: Plan[Any], sample: Rows) -> Trained:
    """Trains on one split, and scores the test split."""
    fitted, training = _train(folder, plan)
    familiar_cost = fitted.valid_bits_per_character
    valid_skip_codes = plan.splits["valid"].profile.skip_codes
    if plan.control_of and plan.reuses_marginal:
        familiar_cost = read_manifest(plan.control_of).familiar_bits_per_character
    if familiar_cost is None:
        valid_rows = score_corpus(training, plan.splits["valid"])
        familiar_cost = valid_rows.without_skips.bits_per_character
        valid_skip_codes = valid_rows["skip_code"]
    _record_familiar_cost(training, familiar_cost)
    scores = score_table(training, marking_leaks(training, plan.splits["test"]), sample)
    write_score_table(folder, scores)
    estimate = sum_up_test_split(
        plan, scores, training.info, fitted.too_long_training_pairs, valid_skip_codes
    )
    return Trained(estimate, fitted.resumed_from_step)


def _fit_in_folds(folder: Path, plan: Plan[Any], sample: Rows) -> Trained:
    """Fits a run for each fold, and merges their scores."""
    assert plan.folds
    fold_of = fold_of_each_row(folder, plan)
    tables, held_out = [], []
    for fold in plan_folds(folder, plan, fold_of):
        its_sample = sample[fold.held_out]
        fit(fold.folder, fold.plan, its_sample)
        fold_run = StoredRun(fold.folder, plan.device)
        tables.append(fold_run.test_scores(fold.plan.splits["test"], its_sample))
        held_out.append(fold.held_out)
    write_folds(folder, Folds.over(plan.splits["test"].profile.pair_hashes, fold_of, plan.folds))
    first = StoredRun(folder, plan.device).trainings[0].manifest
    fitted = Fitted([folder / FOLD_TABLE], notices=first.notices)
    if provenance := first.provenance:
        fitted = replace(fitted, description=provenance.description, path=provenance.path)
    _record(folder, plan, fitted)
    scores = ScoreTable.merged(tables, held_out)
    write_score_table(folder, scores)
    estimate = sum_up_corpus(folder, plan, scores, StoredRun(folder, plan.device).scorer.info)
    return Trained(estimate, folds=plan.folds)


def _fit_in_one_pass(folder: Path, plan: Plan[Any]) -> Trained:
    """Trains on the whole corpus. The family has scored each row before it learned from it."""
    fitted, training = _train(folder, plan)
    assert fitted.held_out, "a family that is given a plan for one pass returns its scores"
    corpus = plan.splits["test"]
    scores = _as_table(fitted.held_out, corpus)
    scored_rows = scores.real_rows(corpus, training.info).without_skips
    if len(scored_rows):
        _record_familiar_cost(training, scored_rows.bits_per_character)
    write_score_table(folder, scores)
    estimate = sum_up_corpus(folder, plan, scores, StoredRun(folder, plan.device).scorer.info)
    result = Trained(estimate, fitted.resumed_from_step, one_pass=True)
    if halfway := fitted.held_out.halfway:
        result = with_halfway(result, Figures.of(*halfway))
    return result


def _as_table(held_out: HeldOutScores, corpus: Corpus) -> ScoreTable:
    usable = corpus.profile.usable
    target_rows = (target_row for _, target_row in held_out.mismatched_rows)
    by_target_row = dict(zip(target_rows, held_out.mismatched, strict=True))
    mismatched = [by_target_row.get(row) for row in range(len(held_out.real))]
    return ScoreTable.of(
        corpus.profile.pair_hashes,
        leaked=np.zeros(len(corpus), bool),
        real=spread(held_out.real, usable),
        mismatched=spread(mismatched, usable),
    )


def _train(folder: Path, plan: Plan[Any]) -> tuple[Fitted, Training]:
    """Has the family train both roles, and records what it made."""
    family = find_family(plan.config.family, plan.has_labels)
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        full_precision(),
        few_threads_beside(plan.device),
    ):
        fitted = family.fit(plan, folder)
    _record(folder, plan, fitted)
    training = Training(folder, plan.device)
    info = (fitted.held_out and fitted.held_out.info) or training.models.info
    training.manifest.models = ModelsInfo.model_validate(info, from_attributes=True)
    training.manifest.write(folder)
    return fitted, training


def _record(folder: Path, plan: Plan[Any], fitted: Fitted) -> None:
    write_json(folder / HISTORY, fitted.history)
    manifest, device = read_manifest(folder), plan.device
    manifest.notices = [*_about_size(plan), *fitted.notices]
    manifest.sha256 = checksums(folder, [*fitted.files, folder / SEEN])
    manifest.provenance = Provenance(
        command=plan.command,
        description=fitted.description,
        pairs={name: plan.usable_pairs(name) for name in plan.splits},
        versions={
            "textmi": __version__,
            "Python": platform.python_version(),
            "torch": torch.__version__,
        },
        device=device_name(device),
        path=fitted.path,
        processes=process_count(),
        threads=torch.get_num_threads(),
    )
    manifest.write(folder)


def _record_familiar_cost(training: Training, bits_per_character: float) -> None:
    """What held-out text of the run's own kind costs shows later whether a corpus is unlike it."""
    training.manifest.familiar_bits_per_character = bits_per_character
    training.manifest.write(training.folder)


def _about_size(plan: Plan[Any]) -> Iterator[Notice]:
    pairs = plan.usable_pairs("test" if plan.one_pass else "train")
    if 0 < pairs < SMALL_TRAINING_PAIRS:
        yield Notice(
            "small_sample",
            f"The training sample is small ({pairs} pairs), so the estimate is likely too low if "
            "the sources must be translated, and too high if the targets copy them. Report the "
            "size.",
        )


def fit_other_seeds(folder: Path, plan: Plan[Any], count: int) -> None:
    """Trains until the finished run has `count` seeds. It then stands for their mean."""
    result = read_result(folder)
    if result.seeds and len(result.seeds.seeds) >= count:
        return
    if plan.folds:
        plan = replace(plan, fold_of=fold_of_each_row(folder, plan))
    other_seeds = [(plan.config.seed + step) % 2**32 for step in range(1, count)]
    results = {plan.config.seed: result}
    for seed in other_seeds:
        config = plan.config.model_copy(update={"seed": seed})
        fit(seed_folder(folder, seed), replace(plan, config=config, label=f"seed {seed}"))
        results[seed] = read_result(seed_folder(folder, seed))
    run = StoredRun(folder, plan.device)
    run.manifest.other_seeds = other_seeds
    if run.manifest.provenance:
        run.manifest.provenance.command = plan.command
    scores = run.test_scores(plan.splits["test"])
    result = sum_up_seeds(folder, plan, scores, run.scorer.info, results)
    (folder / SANITY).unlink(missing_ok=True)  # it judged another figure; its controls are kept
    run.manifest.write(folder)
    result.write(folder)
