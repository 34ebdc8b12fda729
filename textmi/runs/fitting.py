"""Carrying out a plan in a folder. Called again, it picks up where it stopped."""

import platform
import shutil
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from textmi.data.leaks import training_hashes
from textmi.data.profile import count_skips
from textmi.errors import Notice, TextmiError, option
from textmi.estimate.difference import estimate_corpus, summarise
from textmi.estimate.familiarity import about_splits, source_spelling
from textmi.estimate.result import Estimate
from textmi.estimate.scores import ScoredRows, per_pair_batches, score_corpus
from textmi.estimate.unrelated import median_when_needed
from textmi.estimate.warnings import about_skips
from textmi.io.files import write_json
from textmi.io.options import NO_GROUPS
from textmi.io.rows import CHUNK_ROWS
from textmi.models import find_family
from textmi.models.combined import Folds, deal_folds, fold_folder, table_path, write_folds
from textmi.models.family import CHECKPOINT, MEMBERS, SCRATCH, Fitted, Plan
from textmi.runs import migrate, staging
from textmi.runs.folder import (
    HISTORY,
    MANIFEST,
    PAIRS,
    RESULT,
    SANITY,
    SEEN,
    Manifest,
    Provenance,
    Question,
    checksums,
    read_config,
    read_manifest,
    read_split,
    seed_folder,
    settings_hash,
    write_config,
    write_split,
)
from textmi.runs.outline import Outline
from textmi.runs.outputs import write_scores
from textmi.runs.plan import make_splits, thinned
from textmi.runs.result import Seeds, Trained, read_result
from textmi.runs.stored import StoredRun
from textmi.scorer import parts_of
from textmi.training.devices import full_precision
from textmi.training.ranks import process_count
from textmi.training.tensors import save_tensors
from textmi.version import __version__

SMALL_TRAINING_PAIRS = 1000
_ABOUT_ONE_SEED = ("negative_estimate", "many_unrelated", "unlike_training")


def fit(folder: Path, plan: Plan[Any], by_fold: dict[Path, ScoredRows] | None = None) -> Estimate:
    """Store the plan, train the models, and score the test split.

    A fold's run leaves its scores in `by_fold`, so that no pair is scored twice.
    """
    if (folder / MANIFEST).exists():
        _check_same_plan(folder, plan)
        if (folder / RESULT).exists():
            return read_result(folder).estimate
    else:
        store_plan(folder, plan)
    for left_by_a_kill in folder.rglob(".*tmp*"):
        left_by_a_kill.unlink()
    with torch.inference_mode(False), torch.enable_grad(), full_precision():
        family = find_family(plan.config.family, plan.has_labels)
        scored: dict[Path, ScoredRows] = {}
        fitted = _fit_folds(plan, folder, scored) if plan.folds else family.fit(plan, folder)
    _record(folder, plan, fitted)
    run = StoredRun(folder, plan.device)
    if plan.folds:
        whole = replace(plan.splits["test"], notices=plan.notices)
        estimate = estimate_corpus(run.scorer, whole, _test_rows(run, plan, scored))
    else:
        estimate = _test_estimate(run, plan, fitted, by_fold)
    Trained(estimate, fitted.resumed_from_step, folds=plan.folds).write(folder)
    for used in (folder, *folder.glob(f"{MEMBERS}/*")):
        (used / CHECKPOINT).unlink(missing_ok=True)
        shutil.rmtree(used / SCRATCH, ignore_errors=True)
    return estimate


def _check_same_plan(folder: Path, plan: Plan[Any]) -> None:
    manifest = read_manifest(folder)
    stored, wanted = read_config(folder).modelling_choices(), plan.config.modelling_choices()
    changes = [
        f"{key} was {stored[key]!r} and is now {wanted[key]!r}"
        for key in wanted
        if stored.get(key, wanted[key]) != wanted[key]
    ]
    before, options = manifest.question, plan.splits["test"].profile.options
    if before.labels != options.labels:
        changes.append(f"{option('labels')} was {'on' if before.labels else 'off'}")
    if options.group == NO_GROUPS != before.group:
        changes.append(f"{option('group')} was {before.group or 'not given'}")
    if manifest.folds != plan.folds:
        changes.append(f"{option('folds')} was {manifest.folds} and is now {plan.folds}")
    elif data := sorted({name for name, _ in manifest.data.items() ^ plan.fingerprints.items()}):
        changes.append(f"the data has changed ({', '.join(data)})")
    if changes:
        raise TextmiError(
            f"Cannot resume {folder}: {'; '.join(changes)}. Restore that, or start again with "
            f"{option('overwrite', True)} or another {option('out')}."
        )


def store_plan(folder: Path, plan: Plan[Any]) -> None:
    """The manifest is written last, and marks this as done."""
    for name, corpus in plan.splits.items():
        write_split(folder, name, corpus)
    seen = {}
    if not plan.folds:
        train, valid = plan.splits["train"], plan.splits["valid"]
        seen = training_hashes(train.profile) | source_spelling(train, valid)
    save_tensors(folder / SEEN, {key: torch.from_numpy(seen[key]) for key in seen})
    write_config(folder, plan.config)
    profile = plan.splits["test"].profile
    Manifest(
        data=plan.fingerprints,
        settings_hash=settings_hash(plan.config.model_dump()),
        choices=plan.choices,
        plan=Outline.of(plan),
        title=plan.splits["test"].title,
        text_names=[*plan.splits["test"].text_names],
        folds=plan.folds,
        given=profile.given,
        question=Question.model_validate(profile.options, from_attributes=True),
    ).write(folder)


def _fit_folds(plan: Plan[Any], folder: Path, scored: dict[Path, ScoredRows]) -> Fitted:
    """A run for each fold, with validation pairs from the others. `test` is the whole corpus."""
    assert plan.folds
    corpus = plan.splits["test"]
    fold_of = _fold_of_each_row(plan, folder)
    if len({*fold_of[corpus.profile.usable].tolist()}) < plan.folds:
        raise TextmiError(
            f"{corpus.name} has too few pairs or groups for {plan.folds} folds. Lower "
            f"{option('folds')}."
        )
    for fold in range(plan.folds):
        own = {"train": corpus.subset(fold_of != fold), "test": corpus.subset(fold_of == fold)}
        splits = make_splits({**plan.splits, **own}, plan.config, fold_folder(folder, fold))
        if plan.train_percent < 100:
            splits["train"] = thinned(splits["train"], plan.train_percent, plan.config.split_seed)
        label = f"{plan.label}, fold {fold + 1} of {plan.folds}"
        its_plan = replace(plan, splits=splits, folds=None, control_of=None, label=label)
        fit(fold_folder(folder, fold), its_plan, scored)
    write_folds(folder, Folds.over(corpus.profile.pair_hashes, fold_of, plan.folds))
    first = read_manifest(fold_folder(folder, 0))
    made = first.provenance.model_dump(include={"description", "path"}) if first.provenance else {}
    return Fitted([table_path(folder)], notices=first.notices, **made)


def _fold_of_each_row(plan: Plan[Any], folder: Path) -> NDArray[np.intp]:
    assert plan.folds
    if plan.fold_of is not None:
        return plan.fold_of
    manifest, profile = read_manifest(folder), plan.splits["test"].profile
    folders = [fold_folder(folder, fold) for fold in range(plan.folds)]
    begun = (
        read_split(own, "test", manifest.question) for own in folders if (own / MANIFEST).exists()
    )
    fold_of = deal_folds(profile, plan.folds)
    return migrate.folds(manifest.format_version, fold_of, plan.folds, profile.pair_hashes, begun)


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
        device=torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        path=fitted.path,
        processes=process_count(),
        threads=torch.get_num_threads(),
    )
    manifest.write(folder)


def _about_size(plan: Plan[Any]) -> Iterator[Notice]:
    if 0 < (pairs := plan.usable_pairs("train")) < SMALL_TRAINING_PAIRS:
        yield Notice(
            "small_sample",
            f"The training sample is small ({pairs} pairs), so the models may miss much of the "
            "dependence, or take the cost of an unfamiliar style for some. Report the size.",
        )


def _test_estimate(
    run: StoredRun, plan: Plan[Any], fitted: Fitted, by_fold: dict[Path, ScoredRows] | None
) -> Estimate:
    """The validation split is scored first, to learn what text of the run's own kind costs."""
    valid, familiar = plan.splits["valid"], fitted.valid_bits_per_character
    skip_codes = valid.profile.skip_codes
    if familiar is None:
        scored = score_corpus(run.scorer, valid)
        familiar, skip_codes = scored.without_skips.bits_per_character, scored["skip_code"]
        del run.scorer  # it is made again with that figure
    run.manifest.familiar_bits_per_character = familiar
    run.manifest.write(run.folder)
    train, test = plan.splits["train"], plan.splits["test"]
    too_long = Counter(too_long=fitted.too_long_training_pairs)
    in_train = Counter(count_skips(train.profile.skip_codes)) + too_long
    in_valid = Counter(count_skips(skip_codes))
    notices = [*plan.notices, *about_splits(plan.splits)]
    notices += about_skips(in_train, len(train), "the pairs of the train split")
    notices += about_skips(in_valid, len(valid), "the pairs of the valid split")
    rows = _test_rows(run, plan)
    if by_fold is None:
        median = median_when_needed(run.scorer, test, rows)
        found = summarise(rows, run.scorer.info, median, notices)
    else:  # mismatched pairs are scored once, for all folds
        by_fold[run.folder], found = rows, summarise(rows, run.scorer.info, notices=notices)
    return replace(found, skipped=dict(Counter(found.skipped) + in_train + in_valid))


def _test_rows(
    run: StoredRun, plan: Plan[Any], scored: Mapping[Path, ScoredRows] | None = None
) -> ScoredRows:
    """With folds, each row by its own fold's models; and then they are written to the run."""
    scorer, corpus = run.scorer_for(plan.splits["test"])
    if not plan.folds:
        return score_corpus(scorer, corpus)
    fold_of = _fold_of_each_row(plan, run.folder)
    by_fold = [
        (scored or {}).get(fold_folder(run.folder, fold))
        or score_corpus(part, corpus.subset(fold_of == fold))
        for fold, (part, _) in enumerate(parts_of(scorer, corpus.profile.pair_hashes))
    ]
    rows = ScoredRows.joined(by_fold).select(fold_of.argsort(kind="stable").argsort())
    write_scores(run.folder / PAIRS, per_pair_batches(rows.table.to_batches(CHUNK_ROWS)))
    return rows


def fit_other_seeds(folder: Path, plan: Plan[Any], count: int) -> None:
    """The finished run in `folder` then stands for the mean of all, wherever it scores."""
    result = read_result(folder)
    if result.seeds and len(result.seeds.seeds) >= count:
        return
    seeds = [(plan.config.seed + step) % 2**32 for step in range(count)]
    if plan.folds:
        plan = replace(plan, fold_of=_fold_of_each_row(plan, folder))
    for seed in seeds[1:]:
        config = plan.config.model_copy(update={"seed": seed})
        fit(seed_folder(folder, seed), replace(plan, config=config, label=f"seed {seed}"))
    run = StoredRun(folder, plan.device)
    run.manifest.other_seeds = seeds[1:]
    if run.manifest.provenance:
        run.manifest.provenance.command = plan.command
    rows, test = _test_rows(run, plan), plan.splits["test"]
    notices = [notice for notice in result.warnings if notice.code not in _ABOUT_ONE_SEED]
    found = summarise(rows, run.scorer.info, median_when_needed(run.scorer, test, rows), notices)
    bits = np.subtract(*rows.counted.mean_bits("by_seed").T).tolist()
    spread = Seeds(seeds, bits, statistics.fmean(bits), statistics.stdev(bits))
    (folder / SANITY).unlink(missing_ok=True)  # it judged another figure; its controls are kept
    run.manifest.write(folder)
    estimate = replace(found, skipped=result.estimate.skipped)
    replace(result, estimate=estimate, seeds=spread).write(folder)


def fit_run(out: Path, plan: Plan[Any], resume: bool = False) -> StoredRun:
    with staging.building(out, plan, resume=resume) as folder:
        fit(folder, plan)
    return StoredRun(out, plan.device)
