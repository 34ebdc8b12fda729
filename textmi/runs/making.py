"""From a corpus and a recipe to a finished run folder."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from textmi.corpus.rows import Corpus
from textmi.corpus.splitting import complete_splits
from textmi.corpus.survey import survey
from textmi.devices import (
    choose_device,
    join_processes,
    process_count,
    process_rank,
    wait_for_processes,
)
from textmi.errors import Interrupted, TextmiError
from textmi.files import read_json, write_json
from textmi.recipes import Recipe
from textmi.runs import manifest as layout
from textmi.runs import repeats, staging
from textmi.runs.building import Job, build, check_same_job


def plan_job(given: Mapping[str, Corpus], recipe: Recipe, device: str | None) -> Job:
    """Reads and checks all of the input, and settles the splits and the config."""
    for corpus in given.values():
        survey(corpus)
    splits = complete_splits(given, recipe.config_for(0))
    facts = survey(splits["train"])
    characters = int(facts.target_characters[facts.usable].sum(dtype=np.int64))
    # Copies teach a model nothing new, so a corpus's size is that of its distinct pairs.
    distinct_share = len(np.unique(facts.pair_hashes[facts.usable])) / facts.usable.sum()
    return Job(splits, recipe.config_for(round(characters * distinct_share)), choose_device(device))


def make_run(
    job: Job,
    out: Path | None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    seeds: int = 1,
    both_directions: bool = False,
) -> Path:
    join_processes(job.device)
    if out is None and (resume or process_count() > 1):
        raise TextmiError("Name the run's folder with --out, so that it can be found again.")
    if resume and overwrite:
        raise TextmiError("--resume continues a run and --overwrite replaces it. Choose one.")
    out = out or staging.new_folder_name(job.config.recipe)
    inputs = [path for corpus in job.splits.values() for path in corpus.paths]
    with staging.locked(out):
        staging.check_destination(out, inputs, resume=resume, overwrite=overwrite)
        folder = staging.partial_folder(out)
        if resume and staging.is_run(out) and not folder.exists():
            check_same_job(out, job)
            _build_all(out, job, seeds, both_directions)
            return out
        if not (resume and (folder / layout.MANIFEST).exists()):
            staging.discard(folder)
        try:
            _build_all(folder, job, seeds, both_directions)
        except Interrupted as stop:
            raise Interrupted(f"{stop} To continue, add --resume --out {out}") from None
        except TextmiError:
            if (
                not resume
                and not any(folder.rglob(staging.CHECKPOINT))
                and not (folder / layout.RESULT).exists()
            ):
                shutil.rmtree(folder, ignore_errors=True)  # nothing in it is worth keeping
            raise
        staging.publish(out)
    return out


def _build_all(folder: Path, job: Job, seeds: int, both_directions: bool) -> None:
    estimate = build(folder, job)
    extras: dict[str, object] = {}
    if seeds > 1:
        extras |= repeats.other_seeds(folder, job, estimate, seeds)
    if both_directions:
        extras |= repeats.other_direction(folder, job, estimate)
    if extras and process_rank() == 0:
        write_json(folder / layout.RESULT, read_json(folder / layout.RESULT) | extras)
    wait_for_processes()
