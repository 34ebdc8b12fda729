"""From a corpus and a recipe to a finished run folder."""

import os
import shlex
import sys
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from textmi.data.corpus import Corpus
from textmi.display import as_text
from textmi.errors import TextmiError, option
from textmi.estimate.result import Estimate
from textmi.io.lines import STANDARD_INPUT
from textmi.io.opening import HUB_PREFIX, open_reader, open_splits, path_names, pick_split
from textmi.io.options import ReadOptions
from textmi.io.own_columns import own_columns
from textmi.io.rows import Reader
from textmi.jobs.inputs import open_recipe, open_texts
from textmi.jobs.options import Pairs, TrainOptions
from textmi.jobs.stages import READING, training_stages
from textmi.models import find_family
from textmi.models.family import Plan, Planner
from textmi.models.kept import keeping_models
from textmi.progress import announce, begin_next_stage, begin_stage, plan_stages
from textmi.runs import staging
from textmi.runs.fitting import fit, fit_other_seeds
from textmi.runs.folder import REPEATS, write_own_columns
from textmi.runs.outline import Outline
from textmi.runs.plan import plan_training
from textmi.runs.result import read_result
from textmi.training.devices import choose_device

_OTHER_CORPORA = ("valid", "test", "extra_targets")
_LEAVE_THE_MODEL_ALONE = ("out", "device", "resume", "overwrite", "both_directions")
_NOT_SETTINGS = ("pairs", *_OTHER_CORPORA, *_LEAVE_THE_MODEL_ALONE)
_FOR_FREE_TEXT = ("both_directions", "extra_targets", "no_labels")


@keeping_models()
def train(options: TrainOptions) -> Path | Outline:
    """Gives the finished run's folder, or for a dry run the plan's outline."""
    _check(options)
    recipe, out = open_recipe(options), None if options.out is None else Path(options.out)
    begin_stage(READING)
    readers = _open_splits(options)
    corpora = {name: Corpus.read(reader) for name, reader in readers.items()}
    extra = options.extra_targets
    if out and not options.dry_run:  # planning may load a model, so this comes first
        inputs = [path for reader in readers.values() for path in reader.paths]
        staging.check_destination(out, inputs, resume=options.resume, overwrite=options.overwrite)
    begin_stage("planning")
    plan = plan_training(
        corpora,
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
    test = plan.splits["test"]
    rows = zip(*map(test.column, ("line", "source", "target")), strict=True)
    columns = own_columns(readers.get("test", readers["train"]), rows, test.profile.options)
    with staging.building(out, plan, resume=options.resume, overwrite=options.overwrite) as folder:
        if isinstance(find_family(plan.config.family), Planner):
            announce(f"{as_text(Outline.of(plan), sys.stderr)}\n")
        plan_stages(*training_stages(plan) * (options.seeds + options.both_directions))
        fit(folder, plan)
        if columns is not None:
            write_own_columns(folder, columns)
        if options.seeds > 1:
            begin_next_stage()
            fit_other_seeds(folder, plan, options.seeds)
        if options.both_directions:
            plan_stages(*training_stages(plan))
            reverse = _other_direction(folder / REPEATS, plan)
            replace(read_result(folder), reverse=reverse).write(folder)
    return out


def _check(options: TrainOptions) -> None:
    if _has_folds(options) and not (options.valid is None and options.test is None):
        raise TextmiError(
            f"{option('folds')} scores every pair of the corpus, so drop {option('valid')} and "
            f"{option('test')}."
        )
    if options.labels and (clashes := options.non_default(*_FOR_FREE_TEXT)):
        raise TextmiError(
            f"{option(clashes[0])} is for free text. Drop it or {option('labels', True)}."
        )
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


def _open_splits(options: TrainOptions) -> dict[str, Reader]:
    """Opens the splits that were given, and any others that the corpus has."""
    reading = options.reading(bool(options.labels))
    opened = open_splits(options.pairs, reading)
    in_corpus = {"train": opened} if isinstance(opened, Reader) else opened
    readers = {"train": pick_split(in_corpus, "train")}
    for name, heldout in (("valid", options.valid), ("test", options.test)):
        if heldout is not None:
            readers[name] = open_reader(heldout, reading, usual_split=name)
        elif name in in_corpus and not _has_folds(options):
            readers[name] = in_corpus[name]
    return readers


def _other_direction(folder: Path, plan: Plan[Any]) -> Estimate:
    """The same config serves both directions, so that the gap between them is fair."""
    splits = {name: corpus.reversed() for name, corpus in plan.splits.items() if name != "extra"}
    return fit(folder / "reverse", replace(plan, splits=splits, label="training, sides swapped"))


def _as_command(options: TrainOptions) -> str:
    """Gives the command for a report's methods. A report is sent on, so it names no folders."""
    words = ["textmi", "train", *_corpus_words(options.pairs)]
    for name in _OTHER_CORPORA:
        if (corpus := getattr(options, name)) is not None:
            words += [_flag(name), *_corpus_words(corpus)]
    for field in fields(options):
        value = getattr(options, field.name)
        if field.name in _NOT_SETTINGS or value is None:
            continue
        if field.name == "settings":
            for key, setting in dict(value).items():
                shown = str(setting).lower() if isinstance(setting, bool) else setting
                words += ["--set", f"{key}={shown}"]
        elif value != field.default:
            words += _flag_words(field.name, value)
    return shlex.join(words)


def _corpus_words(corpus: Pairs) -> list[str]:
    return [_file_name(path) for path in path_names(corpus) if _is_path(path)] or ["CORPUS"]


def _flag_words(name: str, value: object) -> list[str]:
    if value is True:
        return [_flag(name)]
    if name == "config":
        return [_flag(name), _file_name(str(value))]
    values = value if isinstance(value, list | tuple) else [value]
    return [word for each in values for word in (_flag(name), str(each))]


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _file_name(path: str) -> str:
    return path if path.startswith(HUB_PREFIX) else Path(path).name or path


def _is_path(name: str) -> bool:
    """Strings that are texts must not end up in a run's manifest."""
    return name == STANDARD_INPUT or name.startswith(HUB_PREFIX) or os.path.exists(name)  # noqa: PTH110
