"""From a corpus and a recipe to a finished run folder."""

import shutil
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from textmi.data.corpus import reversed_pairs, with_options
from textmi.data.profile import survey
from textmi.data.splitting import complete_splits
from textmi.data.unpaired import extra_targets
from textmi.errors import Interrupted, Notice, TextmiError, option
from textmi.estimate.result import Estimate
from textmi.io.options import NO_GROUPS
from textmi.io.rows import Reader
from textmi.models.family import CHECKPOINT, Job
from textmi.models.labels import count_labels
from textmi.runs import destination, layout, staging
from textmi.runs.manifest import read_config, read_manifest
from textmi.runs.recipes import Recipe
from textmi.runs.result import Seeds, read_result
from textmi.training.devices import process_count, process_rank, wait_for_processes
from textmi.workflows.fitting import check_same_job, fit

FEW_TEST_PAIRS = 200
FEW_TARGETS = 20
_TRY_FOLDS = Notice(
    "try_folds",
    f"The test split has under {FEW_TEST_PAIRS} pairs. --folds 5 would score every pair, for five "
    "trainings.",
)


def plan_job(
    given: Mapping[str, Reader],
    recipe: Recipe,
    device: torch.device,
    resumed: Path | None = None,
    folds: int | None = None,
    extra: Reader | None = None,
) -> Job[Any]:
    """Reads and checks all of the input, and settles the splits and the config.

    A run that was begun at `resumed` is spared what textmi has added since.
    """
    folders = (staging.partial_folder(resumed), resumed) if resumed else ()
    if begun := next((folder for folder in folders if (folder / layout.MANIFEST).exists()), None):
        manifest = read_manifest(begun)
        recipe = recipe.as_begun(read_config(begun), manifest.choices)
        if manifest.format_version == 1:
            given = {name: with_options(corpus, group=NO_GROUPS) for name, corpus in given.items()}
    if len({survey(corpus).given is None for corpus in given.values()}) > 1:
        raise TextmiError("Only some of the splits have a third text. Give all in the same form.")
    notices = [*_about_labels(given["train"])]
    if folds:
        splits = {"test": given["train"]}
    else:
        splits = complete_splits(given, recipe.config_for(0))
        if "test" not in given and survey(splits["test"]).usable.sum() < FEW_TEST_PAIRS:
            notices.append(_TRY_FOLDS)
    train = splits["test" if folds else "train"]
    characters, source_characters = _distinct_characters(train)
    if extra is not None:
        splits["extra"] = extra_targets(extra, splits)
        characters += _distinct_characters(splits["extra"])[0]
    config = recipe.config_for(characters, source_characters, labels=train.options.labels).pinned()
    return Job(splits, config, device, folds=folds, notices=(*notices,), choices=recipe.choices)


def _about_labels(corpus: Reader) -> Iterator[Notice]:
    facts = survey(corpus)
    values = len(np.unique(facts.text_keys["target"][facts.usable]))
    if corpus.options.labels:
        count_labels(corpus)  # for its refusal, before any work
    elif 1 < values <= min(FEW_TARGETS, facts.usable.sum() / FEW_TARGETS):
        yield Notice(
            "try_labels",
            f"The targets have only {values} values. If they are labels, --labels gives a closer "
            "estimate, and the accuracy.",
        )


def _distinct_characters(corpus: Reader) -> tuple[int, int]:
    """Of its targets, and of what is read. Copies teach nothing new, so they add no size."""
    facts = survey(corpus)
    targets = int(facts.target_characters[facts.usable].sum(dtype=np.int64))
    return round(targets / facts.copies_a_pair), round(facts.read_characters / facts.copies_a_pair)


def train(
    job: Job[Any],
    out: Path | None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    seeds: int = 1,
    both_directions: bool = False,
) -> Path:
    if out is None and (resume or process_count() > 1):
        raise TextmiError(
            f"Name the run's folder with {option('out')}, so that it can be found again."
        )
    if resume and overwrite:
        raise TextmiError(
            f"{option('resume')} continues a run and {option('overwrite')} replaces it. Choose one."
        )
    out = out or destination.new_folder_name(job.config.recipe)
    inputs = [path for corpus in job.splits.values() for path in corpus.paths]
    with staging.locked(out):
        destination.check_destination(out, inputs, resume=resume, overwrite=overwrite)
        folder = staging.partial_folder(out)
        if resume and layout.is_run(out) and not folder.exists():
            check_same_job(out, job)
            _fit_with_repeats(out, job, seeds, both_directions)
            return out
        if not (resume and (folder / layout.MANIFEST).exists()):
            staging.discard(folder)
        try:
            _fit_with_repeats(folder, job, seeds, both_directions)
        except Interrupted as stop:
            again = f"{option('resume', True)} {option('out', str(out))}"
            raise Interrupted(f"{stop} To continue, add {again}") from None
        except TextmiError:
            if not (resume or any(folder.rglob(CHECKPOINT)) or (folder / layout.RESULT).exists()):
                shutil.rmtree(folder, ignore_errors=True)  # nothing in it is worth keeping
            raise
        destination.publish(out)
    return out


def _fit_with_repeats(folder: Path, job: Job[Any], seeds: int, both_directions: bool) -> None:
    """The repeats show the model error that no interval covers."""
    estimate = fit(folder, job)
    repeats: dict[str, Any] = {}
    if seeds > 1:
        repeats["seeds"] = _other_seeds(folder / layout.REPEATS, job, estimate, seeds)
    if both_directions:
        # The same config serves both directions, so that the gap between them is fair.
        splits = {name: reversed_pairs(job.splits[name]) for name in job.splits if name != "extra"}
        reverse = replace(job, splits=splits, label="reverse")
        repeats["reverse"] = fit(folder / layout.REPEATS / "reverse", reverse)
    if repeats and process_rank() == 0:
        replace(read_result(folder), **repeats).write(folder)
    wait_for_processes()


def _other_seeds(folder: Path, job: Job[Any], first: Estimate, count: int) -> Seeds:
    seeds = [(job.config.seed + step) % 2**32 for step in range(count)]
    bits = [first.mi_bits]
    for seed in seeds[1:]:
        config = job.config.model_copy(update={"seed": seed})
        repeat = replace(job, config=config, label=f"seed {seed}")
        bits.append(fit(folder / f"seed-{seed}", repeat).mi_bits)
    return Seeds(seeds, bits, statistics.fmean(bits), statistics.stdev(bits))
