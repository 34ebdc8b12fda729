"""The jobs that are not one model's own."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import SupportsIndex, Unpack

from textmi.api.arguments import (
    Examples,
    PathLike,
    ReadKeywords,
    Settings,
    path_or_none,
    read_options,
    real_number,
    recipe_from,
    sources_from,
    train_command,
    training_splits,
    whole_number,
)
from textmi.api.models import Model, ModelLike, Run, as_model
from textmi.errors import TextmiError, option
from textmi.estimate.comparison import Comparison
from textmi.estimate.sanity import Sanity
from textmi.io.opening import HUB_PREFIX, PairsLike, open_reader, path_names
from textmi.io.options import ReadOptions
from textmi.presentation.gaussian import save_plot
from textmi.presentation.plots import check_plot_output, runs_figure, save_figure
from textmi.presentation.table import FORMATS, Table
from textmi.runs.layout import is_run
from textmi.synthetic import ESTIMATORS, PAPER_RHOS
from textmi.training.devices import working_device
from textmi.workflows import compare as comparing
from textmi.workflows import demo as demonstrating
from textmi.workflows import gaussian as sampling
from textmi.workflows import table as tabling
from textmi.workflows import train as training
from textmi.workflows.sanity import check_by_retraining, check_on_corpus


def train(
    pairs: PairsLike,
    *,
    valid: PairsLike = None,
    test: PairsLike = None,
    config: PathLike = "default",
    settings: Settings = None,
    out: PathLike | None = None,
    epochs: SupportsIndex | None = None,
    seed: SupportsIndex | None = None,
    device: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    seeds: SupportsIndex = 1,
    both_directions: bool = False,
    folds: SupportsIndex | None = None,
    extra_targets: PairsLike = None,
    labels: bool = False,
    **reading: Unpack[ReadKeywords],
) -> Run:
    """Fit q(X) and q(X|Y), and estimate on the test split.

    `pairs`, `valid` and `test` are each paths, `hf:NAME`, (source, target) strings, a DataFrame
    or a `datasets.Dataset`. `config` is a recipe's name or file, or `hf:NAME` to fine-tune a
    pretrained model, and `settings` overrides its keys.
    """
    recipe = recipe_from(config, settings, epochs=epochs, seed=seed)
    seeds = whole_number("seeds", seeds, 1, 100)
    folds = None if folds is None else whole_number("folds", folds, 2, 20)
    if folds and not (valid is None and test is None):
        raise TextmiError(
            f"{option('folds')} scores every pair of the corpus, so drop {option('valid')} and "
            f"{option('test')}."
        )
    if labels and (both_directions or extra_targets is not None):
        other = "both_directions" if both_directions else "extra_targets"
        raise TextmiError(f"{option(other)} is for free text. Drop it or {option('labels', True)}.")
    extra = None if extra_targets is None else sources_from(extra_targets, ReadOptions(), None)
    splits = training_splits(pairs, valid, test, read_options(reading, bool(labels)))
    job = training.plan_job(
        splits, recipe, working_device(device), path_or_none(out) if resume else None, folds, extra
    )
    corpora = {"corpus": pairs, "valid": valid, "test": test, "extra-targets": extra_targets}
    command = train_command(
        corpora,
        settings,
        **reading,
        config=config,
        epochs=epochs,
        seed=seed,
        folds=folds,
        labels=labels,
    )
    folder = training.train(
        replace(job, command=command),
        path_or_none(out),
        resume=resume,
        overwrite=overwrite,
        seeds=seeds,
        both_directions=both_directions,
    )
    return Run(folder, device)


def sanity(
    model: ModelLike,
    pairs: PairsLike = None,
    *,
    dose: bool = False,
    curve: bool = False,
    split: str | None = None,
    device: str | None = None,
    examples: Examples = None,
    template: str | None = None,
    **reading: Unpack[ReadKeywords],
) -> Sanity:
    """The shuffled-pair checks: by retraining on a run's own splits, or else on `pairs`."""
    opened = as_model(model, device, examples, template)
    if pairs is None:
        return check_by_retraining(opened._own_run(), dose=dose, curve=curve)
    if dose or curve:
        raise TextmiError(
            f"{option('dose' if dose else 'curve')} retrains on the run's own splits, so drop "
            f"{option('pairs')}."
        )
    return check_on_corpus(opened._model, open_reader(pairs, opened._reading(reading), split))


def compare(
    model: ModelLike,
    pairs: PairsLike = None,
    *,
    other_model: ModelLike | None = None,
    other_corpus: PairsLike = None,
    split: str | None = None,
    device: str | None = None,
    examples: Examples = None,
    template: str | None = None,
    **reading: Unpack[ReadKeywords],
) -> Comparison:
    """Two models, two corpora, or each model on its own corpus. Two runs alone use their own."""

    def opened(side: ModelLike) -> Model:
        is_prompted = isinstance(side, str) and side.startswith(HUB_PREFIX)
        return as_model(side, device, *((examples, template) if is_prompted else (None,)))

    if other_model is None and other_corpus is None and _is_run(pairs):
        pairs, other_model = None, pairs[0] if isinstance(pairs, list) else pairs
    first, second = opened(model), None if other_model is None else opened(other_model)
    corpus, other = (
        None if given is None else open_reader(given, side._reading(reading), split)
        for given, side in ((pairs, first), (other_corpus, second or first))
    )
    if corpus is None:
        corpus = first._own_run().split(split or "test")
        if second and other is None:
            other = second._own_run().split(split or "test")
    return comparing.compare(first._model, corpus, second._model if second else None, other)


def _is_run(given: PairsLike) -> bool:
    names = path_names(given)
    return isinstance(given, Run) or (len(names) == 1 and is_run(Path(names[0])))


def table(
    runs: Run | PathLike | Iterable[Run | PathLike],
    *,
    format: str = "text",
    paper: bool = False,
    plot: PathLike | None = None,
) -> Table:
    """Runs in the form of the paper's Table 2: text, markdown, latex, csv or json."""
    if format not in FORMATS:
        raise TextmiError(f"{option('format')} must be one of {', '.join(FORMATS)}.")
    listed = [runs] if isinstance(runs, Run | str | os.PathLike) else runs
    folders = [run.path if isinstance(run, Run) else Path(run) for run in listed]
    if plot is not None:
        check_plot_output(Path(plot))
    found = tabling.table(folders, paper=paper)
    if plot is not None:
        save_figure(runs_figure(found.rows), Path(plot))
    return Table.of(found, format)


def demo(
    *,
    out: PathLike | None = None,
    config: PathLike = "demo",
    settings: Settings = None,
    epochs: SupportsIndex | None = None,
    seed: SupportsIndex | None = None,
    device: str | None = None,
) -> demonstrating.Demo:
    """Train on generated pairs, for the estimate beside the true value and the control."""
    recipe = recipe_from(config, settings, epochs=epochs, seed=seed)
    return demonstrating.demo(recipe, path_or_none(out), working_device(device))


def gaussian(
    *,
    rho: float | Sequence[float] = PAPER_RHOS,
    estimators: Sequence[str] = ESTIMATORS,
    steps: SupportsIndex = 3000,
    seed: SupportsIndex = 0,
    plot: PathLike | None = None,
) -> sampling.Gaussians:
    """The paper's Table 1, and with `plot` its Figure 2."""
    if plot is not None:
        check_plot_output(Path(plot))
    rhos = [rho] if isinstance(rho, Real | float | int) else rho
    result = sampling.gaussian(
        [real_number("rho", value, -0.9999, 0.9999) for value in rhos],
        [estimators] if isinstance(estimators, str) else estimators,
        whole_number("steps", steps, 1),
        whole_number("seed", seed, 0, 2**32 - 1),
    )
    if plot is not None:
        save_plot(result, Path(plot))
    return result
