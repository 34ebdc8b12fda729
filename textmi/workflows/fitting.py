"""One job in one folder: store, fit, score. Called again, it picks up where it stopped."""

import platform
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from textmi.data.profile import count_skips, survey
from textmi.errors import Notice, TextmiError, option
from textmi.estimate import warnings as cautions
from textmi.estimate.difference import summarise
from textmi.estimate.familiarity import about_splits, remember
from textmi.estimate.result import Estimate
from textmi.estimate.scores import score_corpus
from textmi.estimate.unrelated import median_when_needed
from textmi.io.files import write_json
from textmi.io.writing import write_table
from textmi.models import find_family
from textmi.models.family import CHECKPOINT, MEMBERS, SCRATCH, Fitted, Job
from textmi.runs import layout
from textmi.runs.manifest import (
    Manifest,
    Provenance,
    Question,
    checksums,
    read_config,
    read_manifest,
    write_config,
)
from textmi.runs.result import Member, Trained, read_result
from textmi.runs.splits import write_split
from textmi.runs.stored import StoredRun
from textmi.scorer import ROLES, Mixing
from textmi.training.devices import full_precision, process_count, process_rank, wait_for_processes
from textmi.training.ranks import across_ranks
from textmi.training.tensors import save_tensors
from textmi.version import __version__
from textmi.workflows.folds import fit_folds
from textmi.workflows.score import scored

SMALL_TRAINING_PAIRS = 1000


def check_same_job(folder: Path, job: Job[Any]) -> None:
    manifest = read_manifest(folder)
    stored, wanted = read_config(folder).modelling_choices(), job.config.modelling_choices()
    changes = [
        f"{key} was {stored[key]!r} and is now {wanted[key]!r}"
        for key in wanted
        if stored.get(key, wanted[key]) != wanted[key]
    ]
    if manifest.question.labels != job.has_labels:
        changes.append(f"{option('labels')} was {'on' if manifest.question.labels else 'off'}")
    if manifest.folds != job.folds:
        changes.append(f"{option('folds')} was {manifest.folds} and is now {job.folds}")
    elif data := sorted({name for name, _ in manifest.data.items() ^ job.fingerprints.items()}):
        changes.append(f"the data has changed ({', '.join(data)})")
    if changes:
        raise TextmiError(
            f"Cannot resume {folder}: {'; '.join(changes)}. Restore that, or start again with "
            f"{option('overwrite', True)} or another {option('out')}."
        )


def fit(folder: Path, job: Job[Any]) -> Estimate:
    """Returns the test split's estimate."""
    started, finished = ((folder / name).exists() for name in (layout.MANIFEST, layout.RESULT))
    if started:
        check_same_job(folder, job)
    wait_for_processes()
    if finished:
        return read_result(folder).estimate
    lead = process_rank() == 0
    if lead:
        for left_by_a_kill in folder.rglob(".*tmp*"):
            left_by_a_kill.unlink()
        if not started:
            store_job(folder, job)
    wait_for_processes()
    with torch.inference_mode(False), torch.enable_grad(), full_precision():
        family = find_family(job.config.family, job.has_labels)
        fitted = fit_folds(job, folder, fit) if job.folds else family.fit(job, folder)
    if lead:
        _record(folder, job, fitted)
    wait_for_processes()
    estimate = _pooled_estimate(folder, job) if job.folds else _test_estimate(folder, job, fitted)
    members = _members(folder, job) if "members" in type(job.config).model_fields else None
    if lead:
        Trained(estimate, fitted.resumed_from_step, None, None, job.folds, members).write(folder)
        for used in (folder, *folder.glob(f"{MEMBERS}/*")):
            (used / CHECKPOINT).unlink(missing_ok=True)
            shutil.rmtree(used / SCRATCH, ignore_errors=True)
    return estimate


def store_job(folder: Path, job: Job[Any]) -> None:
    """The manifest is written last, and marks this as done."""
    for name, corpus in job.splits.items():
        write_split(folder, name, corpus)
    memory = {} if job.folds else remember(job.splits["train"], job.splits["valid"])
    save_tensors(folder / layout.SEEN, {key: torch.from_numpy(memory[key]) for key in memory})
    write_config(folder, job.config)
    facts = survey(job.splits["test"])
    Manifest(
        data=job.fingerprints,
        settings_hash=job.config.settings_hash(),
        choices=job.choices,
        folds=job.folds,
        given=facts.given,
        question=Question.model_validate(facts.options, from_attributes=True),
    ).write(folder)


def _record(folder: Path, job: Job[Any], fitted: Fitted) -> None:
    write_json(folder / layout.HISTORY, fitted.history)
    manifest = read_manifest(folder)
    manifest.notices = [*_about_size(job), *fitted.notices]
    manifest.sha256 = checksums(folder, [*fitted.files, folder / layout.SEEN])
    manifest.provenance = Provenance(
        command=job.command,
        description=fitted.description,
        pairs={name: job.usable_pairs(name) for name in job.splits},
        versions={
            "textmi": __version__,
            "Python": platform.python_version(),
            "torch": torch.__version__,
        },
        device=torch.cuda.get_device_name(job.device)
        if job.device.type == "cuda"
        else job.device.type,
        path=fitted.path,
        processes=process_count(),
        threads=torch.get_num_threads(),
    )
    manifest.write(folder)


def _test_estimate(folder: Path, job: Job[Any], fitted: Fitted) -> Estimate:
    """The validation split is scored first, to learn what text of the run's own kind costs."""
    run, train = StoredRun(folder, job.device), survey(job.splits["train"])
    valid = score_corpus(run.scorer, job.splits["valid"])
    run.manifest.familiar_bits_per_character = valid.without_skips().bits_per_character
    del run.scorer  # it is made again with that figure
    wait_for_processes()
    if process_rank() == 0:
        run.manifest.write(folder)
    notices = [notice for corpus in job.splits.values() for notice in corpus.notices]
    notices += [*job.notices, *about_splits(job.splits)]
    too_long = Counter(too_long=fitted.too_long_training_pairs)
    in_train = Counter(count_skips(train.skip_codes)) + too_long
    in_valid = Counter(count_skips(valid.records["skip_code"]))
    notices += cautions.about_skips(in_train, len(train), "the pairs of the train split")
    notices += cautions.about_skips(in_valid, len(valid.records), "the pairs of the valid split")
    scores = score_corpus(run.scorer, job.splits["test"])
    median = median_when_needed(run.scorer, job.splits["test"], scores)
    return summarise(scores, run.scorer.info, notices, in_train + in_valid, median)


def _members(folder: Path, job: Job[Any]) -> list[Member] | None:
    mixed = StoredRun(folder, job.device).models
    if not isinstance(mixed, Mixing):  # folds and labels have figures only as a whole
        return None
    members = []
    for place, (scorer, config) in enumerate(zip(mixed.members, job.config.members, strict=True)):
        alone = summarise(score_corpus(across_ranks(scorer), job.splits["test"]), scorer.info)
        bits = alone.h_x_bits, alone.h_x_given_y_bits, alone.mi_bits
        marginal, conditional = (mixed.shares[role][place] for role in ROLES)
        members.append(Member(config["recipe"], *bits, marginal, conditional))
    return members


def _pooled_estimate(folder: Path, job: Job[Any]) -> Estimate:
    _, _, scores, estimate = scored(StoredRun(folder, job.device), job.splits["test"])
    if process_rank() == 0:
        write_table(folder / layout.PAIRS, scores.columns, scores.rows())
    return estimate


def _about_size(job: Job[Any]) -> Iterator[Notice]:
    if 0 < (pairs := job.usable_pairs("train")) < SMALL_TRAINING_PAIRS:
        yield Notice(
            "small_sample",
            f"The training sample is small ({pairs} pairs), so the models miss much of the "
            "dependence. Use thousands of pairs. With fewer, hf:NAME does best.",
        )
