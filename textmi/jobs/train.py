"""From a corpus and a recipe to a finished run folder."""

import os
import shlex
import sys
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from textmi.data.corpus import Corpus
from textmi.errors import TextmiError, option
from textmi.estimate.result import Estimate
from textmi.io.lines import STANDARD_INPUT
from textmi.io.opening import HUB_PREFIX, open_reader, open_splits, path_names, pick_split
from textmi.io.options import ReadOptions
from textmi.io.rows import Reader
from textmi.jobs.inputs import open_recipe, open_texts
from textmi.jobs.options import TrainOptions
from textmi.models import find_family
from textmi.models.family import Plan, Planner
from textmi.runs import staging
from textmi.runs.fitting import fit, fit_other_seeds
from textmi.runs.folder import REPEATS
from textmi.runs.outline import Outline
from textmi.runs.plan import plan_training
from textmi.runs.result import read_result
from textmi.training.devices import choose_device

_CORPORA = ("pairs", "valid", "test", "extra_targets")
_LEAVE_THE_MODEL_ALONE = ("out", "device", "resume", "overwrite", "both_directions")
_FOR_FREE_TEXT = ("both_directions", "extra_targets", "no_labels")


def train(options: TrainOptions) -> Path | Outline:
    _check(options)
    recipe, out = open_recipe(options), None if options.out is None else Path(options.out)
    extra = options.extra_targets
    plan = plan_training(
        _read_splits(options),
        recipe,
        choose_device(options.device),
        folds=options.folds,
        may_be_labels=not options.non_default(*_FOR_FREE_TEXT, "context", "labels"),
        extra=None if extra is None else open_texts(extra, ReadOptions()),
        resumed=out if options.resume else None,
    )
    if options.dry_run:
        return Outline.of(plan)
    plan = replace(plan, command=_as_command(options))
    out = out or staging.new_folder_name(plan.config.recipe)
    with staging.building(out, plan, resume=options.resume, overwrite=options.overwrite) as folder:
        if isinstance(find_family(plan.config.family), Planner):
            print(Outline.of(plan), file=sys.stderr)
        fit(folder, plan)
        if options.seeds > 1:
            fit_other_seeds(folder, plan, options.seeds)
        if options.both_directions:
            reverse = _other_direction(folder / REPEATS, plan)
            replace(read_result(folder), reverse=reverse).write(folder)
    return out


def _check(options: TrainOptions) -> None:
    if _has_folds(options) and not (options.valid is None and options.test is None):
        raise TextmiError(
            f"{option('folds')} scores every pair of the corpus, so drop {option('valid')} and "
            f"{option('test')}."
        )
    for other in options.non_default(*_FOR_FREE_TEXT) if options.labels else ():
        raise TextmiError(f"{option(other)} is for free text. Drop it or {option('labels', True)}.")
    if options.resume and options.out is None:
        raise TextmiError(
            f"Name the run's folder with {option('out')}, so that it can be found again."
        )
    if options.resume and options.overwrite:
        raise TextmiError(
            f"{option('resume')} continues a run and {option('overwrite')} replaces it. Choose one."
        )


def _has_folds(options: TrainOptions) -> bool:
    return (options.folds or 1) > 1


def _read_splits(options: TrainOptions) -> dict[str, Corpus]:
    """Those that were given, or that the corpus has."""
    reading = options.reading(bool(options.labels))
    opened = open_splits(options.pairs, reading)
    own = {"train": opened} if isinstance(opened, Reader) else opened
    readers = {"train": pick_split(own, "train")}
    for name, heldout in (("valid", options.valid), ("test", options.test)):
        if heldout is not None:
            readers[name] = open_reader(heldout, reading, usual_split=name)
        elif name in own and not _has_folds(options):
            readers[name] = own[name]
    return {name: Corpus.read(reader) for name, reader in readers.items()}


def _other_direction(folder: Path, plan: Plan[Any]) -> Estimate:
    """The same config serves both directions, so that the gap between them is fair."""
    splits = {name: corpus.reversed() for name, corpus in plan.splits.items() if name != "extra"}
    return fit(folder / "reverse", replace(plan, splits=splits, label="reverse"))


def _as_command(options: TrainOptions) -> str:
    """For a report's methods. A report is sent on, so files are named without their folders."""
    words = ["textmi", "train"]
    for each in sorted(fields(options), key=lambda each: each.name not in _CORPORA):
        value, flag = getattr(options, each.name), f"--{each.name.replace('_', '-')}"
        if value is None or each.name in _LEAVE_THE_MODEL_ALONE:
            continue
        if each.name in _CORPORA:
            names = [_file_name(path) for path in path_names(value) if _is_path(path)]
            words += [flag] * (each.name != "pairs") + (names or ["CORPUS"])
        elif each.name == "settings":
            for key, own in dict(value).items():
                words += ["--set", f"{key}={str(own).lower() if isinstance(own, bool) else own}"]
        elif value != each.default:
            for one in value if isinstance(value, list | tuple) else [value]:
                shown = _file_name(str(one)) if each.name == "config" else str(one)
                words += [flag] if one is True else [flag, shown]
    return shlex.join(words)


def _file_name(path: str) -> str:
    return path if path.startswith(HUB_PREFIX) else Path(path).name or path


def _is_path(name: str) -> bool:
    """Strings that are texts must not end up in a run's manifest."""
    return name == STANDARD_INPUT or name.startswith(HUB_PREFIX) or os.path.exists(name)  # noqa: PTH110
