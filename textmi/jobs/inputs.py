"""Opening what a job's options name: a model, a corpus, a recipe."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from textmi.data.corpus import Corpus
from textmi.errors import TextmiError, option
from textmi.io.opening import HUB_PREFIX, open_reader, open_sources, path_names
from textmi.io.options import ReadOptions
from textmi.io.rows import Reader
from textmi.jobs.options import ModelFlags, ModelLike, Pairs, PrecisionFlag, RecipeFlags, SplitFlags
from textmi.jobs.stored_filter import MANIFEST, StoredFilter
from textmi.models import open_pretrained
from textmi.models.family import MAX_EXAMPLES, ExampleSource, Model, Rounding
from textmi.options import Flag, checked_number
from textmi.runs.recipes import Recipe
from textmi.runs.stored import StoredRun
from textmi.training.devices import choose_device


@runtime_checkable
class Promptable(Protocol):
    """What jobs ask of a pretrained model that is only prompted."""

    def load_now(self) -> None:
        """Otherwise it is loaded at its first use."""

    def for_every_row(self, by_word: bool) -> Model:
        """Gives one that scores its examples too, and if asked charges each word for its end."""


def for_every_row(model: Model, by_word: bool = False) -> Model:
    return model.for_every_row(by_word) if isinstance(model, Promptable) else model


def open_model(given: ModelLike, flags: ModelFlags) -> Model:
    return in_precision(_open_model(given, flags), flags)


def in_precision(model: Model, flags: PrecisionFlag) -> Model:
    if flags.precision == "auto":
        return model
    if not isinstance(model, Rounding):
        raise TextmiError(
            f"{model.name} is a filter, whose threshold holds for the scores that it was fitted "
            f"on. Drop {option('precision')}."
        )
    return model.in_fp32()


def _open_model(given: ModelLike, flags: ModelFlags) -> Model:
    if not isinstance(given, str | os.PathLike):
        return given._model
    name, device = os.fspath(given), choose_device(flags.device)
    if name.startswith(HUB_PREFIX):
        examples = _examples(flags.examples)
        languages = flags.source_language or "", flags.target_language or ""
        name = name.removeprefix(HUB_PREFIX)
        return open_pretrained(name, device, examples, flags.template, languages)
    for keyword in ("examples", "template", "source_language", "target_language"):
        if getattr(flags, keyword) is not None:
            raise TextmiError(
                f"{option(keyword)} is for pretrained models, and {name} is a run or a "
                "filter. Drop it."
            )
    kind = StoredFilter if Path(name, MANIFEST).exists() else StoredRun
    return kind(Path(name), device)


def _examples(given: Any) -> int | ExampleSource | None:
    """A count; or pairs, whose columns are the corpus's own unless they are plain tuples."""
    if given is None or isinstance(given, Real):
        count = Flag("", parse=int, between=(0, MAX_EXAMPLES))
        return None if given is None else checked_number("examples", given, count)
    pairs = [*given] if isinstance(given, Iterator) else given
    paths = [Path(name) for name in path_names(pairs)]
    if not paths and isinstance(pairs, list | tuple):
        if not pairs:
            return 0
        if not isinstance(pairs[0], Mapping):
            return ExampleSource(lambda _: open_reader(pairs, ReadOptions()))
    return ExampleSource(lambda own: open_reader(pairs, replace(own, format=None)), paths)


def as_run(model: Model) -> StoredRun:
    if not isinstance(model, StoredRun):
        raise TextmiError(f"{model.name} has no splits of its own. Give {option('pairs')}.")
    return model


def has_labels(model: Model | None) -> bool:
    return isinstance(model, StoredRun | StoredFilter) and model.has_labels


def reading_for(model: Model | None, flags: SplitFlags) -> ReadOptions:
    return flags.reading(labels=has_labels(model))


def read_corpus(pairs: Pairs, model: Model, flags: SplitFlags) -> Corpus:
    """With no `pairs`, the run's own test split."""
    if pairs is None:
        return as_run(model).split(flags.split or "test")
    return Corpus.read(open_reader(pairs, reading_for(model, flags), flags.split))


def open_texts(given: Pairs, options: ReadOptions, split: str | None = None) -> Reader:
    """Strings in a sequence are the texts themselves, and one text file has one a line."""
    is_table = isinstance(given, Mapping) or hasattr(given, "columns") or hasattr(given, "features")
    if isinstance(given, Iterable) and not (is_table or isinstance(given, str)):
        given = list(given)
        if any(isinstance(item, str) for item in given):
            given = [(text, "") for text in given]
    if len(names := path_names(given)) == 1:
        return open_sources(names, options, split)
    return open_reader(given, options, split)


def open_recipe(flags: RecipeFlags, **usual: Any) -> Recipe:
    short = {
        key: getattr(flags, key) for key in ("epochs", "seed") if getattr(flags, key) is not None
    }
    return Recipe(os.fspath(flags.config), usual | dict(flags.settings or {}) | short)
