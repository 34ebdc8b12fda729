"""Checking a caller's arguments, and turning them into what the workflows take."""

import math
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, SupportsFloat, SupportsIndex, TypedDict

from textmi.errors import TextmiError, option
from textmi.io.lines import STANDARD_INPUT
from textmi.io.opening import (
    HUB_PREFIX,
    PairsLike,
    open_reader,
    open_sources,
    open_splits,
    path_names,
    pick_split,
)
from textmi.io.options import ReadOptions
from textmi.io.rows import Reader
from textmi.models.family import MAX_EXAMPLES, ExampleSource
from textmi.runs.recipes import Recipe


class ReadKeywords(TypedDict, total=False):
    """`ReadOptions` as the API's keyword arguments."""

    source_column: str | Sequence[str] | None
    target_column: str | None
    group: str | None
    header: bool
    encoding: str | Sequence[str] | None
    delimiter: str | None
    format: str | None
    skip_bad_rows: bool
    hf_config: str | None
    given_column: str | None
    context: int | None


PathLike = str | os.PathLike[str]
MAX_CONTEXT_ROWS = 100
Examples = SupportsIndex | PairsLike
Settings = Mapping[str, Any] | None


def whole_number(keyword: str, value: SupportsIndex, low: int, high: float = math.inf) -> int:
    return int(_checked(keyword, value, Integral, low, high))


def real_number(keyword: str, value: SupportsFloat, low: float, high: float) -> float:
    return float(_checked(keyword, value, Real, low, high))


def _checked(keyword: str, value: Any, kind: type, low: float, high: float) -> Any:
    if not (issubclass(type(value), kind) and type(value) is not bool and low <= value <= high):
        wanted = "a whole number" if kind is Integral else "a number"
        raise TextmiError(
            f"{option(keyword)} must be {wanted} between {low} and {high}, not {value!r}."
        )
    return value


def shard_numbers(shard: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", str(shard))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise TextmiError(
            f"{option('shard', shard)} is not a shard. The shards of four are 1/4 to 4/4."
        )
    return int(match[1]), int(match[2])


def path_or_none(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def recipe_from(config: PathLike, settings: Settings, **short: SupportsIndex | None) -> Recipe:
    given = {key: value for key, value in short.items() if value is not None}
    return Recipe(os.fspath(config), {**(settings or {}), **given})


def read_options(reading: ReadKeywords, labels: bool = False) -> ReadOptions:
    if unknown := reading.keys() - ReadKeywords.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    options = ReadOptions(**reading, labels=labels)
    if options.context is None:
        return options
    return replace(options, context=whole_number("context", options.context, 1, MAX_CONTEXT_ROWS))


def examples_from(given: Examples) -> int | ExampleSource | None:
    """A count; or pairs, whose columns are the corpus's own unless they are plain tuples."""
    if given is None or isinstance(given, Real):
        return None if given is None else whole_number("examples", given, 0, MAX_EXAMPLES)  # type: ignore[arg-type]
    pairs: Any = [*given] if isinstance(given, Iterator) else given
    paths = [Path(name) for name in path_names(pairs)]
    if not paths and isinstance(pairs, list | tuple):
        if not pairs:
            return 0
        if not isinstance(pairs[0], Mapping):
            return ExampleSource(lambda _: open_reader(pairs, ReadOptions(), None))
    return ExampleSource(lambda own: open_reader(pairs, replace(own, format=None), None), paths)


def training_splits(
    pairs: PairsLike, valid: PairsLike, test: PairsLike, options: ReadOptions
) -> dict[str, Reader]:
    """Those that were given, or that the corpus has."""
    opened = open_splits(pairs, options)
    splits = {"train": opened if isinstance(opened, Reader) else pick_split(opened, "train")}
    for name, heldout in (("valid", valid), ("test", test)):
        if heldout is not None:
            splits[name] = open_reader(heldout, options, usual_split=name)
        elif not isinstance(opened, Reader) and name in opened:
            splits[name] = opened[name]
    return splits


def sources_from(given: PairsLike, options: ReadOptions, split: str | None) -> Reader:
    """Strings in a sequence are the sources themselves, and one text file has one a line."""
    if isinstance(given, str | os.PathLike):
        return open_sources([os.fspath(given)], options, split)
    is_table = isinstance(given, Mapping) or hasattr(given, "columns") or hasattr(given, "features")
    if isinstance(given, Iterable) and not is_table:
        given = list(given)
        if any(isinstance(item, str) for item in given):
            given = [(text, "") for text in given]
    return open_reader(given, options, split)


def train_command(corpora: Mapping[str, PairsLike], settings: Settings, **flags: Any) -> str:
    """The call as a command line. A report is sent on, so files are named without their folders."""
    words = ["textmi", "train"]
    for name, corpus in corpora.items():
        if corpus is not None:
            names = [_file_name(path) for path in path_names(corpus) if _is_named(path)] or [
                name.upper()
            ]
            words += [f"--{name}"] * (name != "corpus") + names
    for key, value in flags.items():
        flag = f"--{key.replace('_', '-')}"
        for one in value if isinstance(value, list | tuple) else [value]:
            if one is not None and one is not False:
                words += (
                    [flag]
                    if one is True
                    else [flag, _file_name(one) if key == "config" else str(one)]
                )
    for key, value in (settings or {}).items():
        words += ["--set", f"{key}={str(value).lower() if isinstance(value, bool) else value}"]
    return shlex.join(words)


def _file_name(path: PathLike) -> str:
    return str(path) if str(path).startswith(HUB_PREFIX) else Path(path).name or str(path)


def _is_named(path: str) -> bool:
    """Strings that are texts, and not paths, must not end up in a run's manifest."""
    return path == STANDARD_INPUT or path.startswith(HUB_PREFIX) or os.path.exists(path)  # noqa: PTH110
