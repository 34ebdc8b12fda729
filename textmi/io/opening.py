"""The one way in: whatever a user calls a corpus, as `Reader` objects."""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from textmi.errors import TextmiError, option
from textmi.io.aligned import SourcesOnly
from textmi.io.chats import CHAT_COLUMNS
from textmi.io.formats import TABLE_FORMATS, in_natural_order, is_data, open_files, open_tables
from textmi.io.in_memory import ArrowTable, DatasetReader, PairsInMemory, PandasFrame
from textmi.io.lines import STANDARD_INPUT
from textmi.io.options import NO_GROUPS, ReadOptions
from textmi.io.packing import Ending
from textmi.io.rows import Reader, View
from textmi.io.third_text import given_in_column, given_in_file, regrouped, with_context

PairsLike = Any
"""Paths, `hf:NAME`, (source, target) strings, a data frame or a `datasets` object."""

SPLITS = ("train", "valid", "test")
HUB_PREFIX = "hf:"
_SPLIT_SYNONYMS = {"validation": "valid", "dev": "valid", "val": "valid"}
_SPLIT_IN_NAME = re.compile(r"(?<![a-z])(train|validation|valid|val|dev|test)(?![a-z])")


def open_splits(given: PairsLike, options: ReadOptions) -> Reader | dict[str, Reader]:
    """A corpus, or its splits by name if it has any."""
    if isinstance(given, Reader):
        return given
    if options.context and options.given_column:
        raise TextmiError(
            f"{option('context')} makes each row's source the third text, so drop "
            f"{option('given_column')}."
        )
    reading = replace(options, group=options.group if options.links_texts else None)
    names = path_names(given)
    if len(names) == 3 and options.given_column and not any(map(_named_as_table, names)):
        return _as_asked(_open_three_files(names, reading), options)
    if options.context and len(names) == 1:
        opened = _open_paths(names, reading, sources_only=True)
    else:
        opened = _open(given, reading)
    if isinstance(opened, Reader):
        return _as_asked(opened, options)
    return {split: _as_asked(corpus, options) for split, corpus in opened.items()}


def _as_asked(base: Reader, options: ReadOptions) -> Reader:
    """With the third text and the groups that `options` ask for."""
    corpus = base
    if options.given_column and not isinstance(base, View):
        corpus = given_in_column(corpus, options.given_column)
    if options.context:
        one_column = len({*base.text_names}) == 1 and base.text_names[0] not in CHAT_COLUMNS
        has_targets = not (one_column or isinstance(base, SourcesOnly))
        corpus = with_context(corpus, options.context, has_targets=has_targets)
    if not options.links_texts:
        corpus = regrouped(corpus, NO_GROUPS)
    if corpus is not base:
        corpus.index, corpus.as_read = base.index, base
    return corpus


def _open_three_files(names: list[str], options: ReadOptions) -> Reader:
    if options.given_column not in ("1", "2", "3"):
        raise TextmiError(f"Of three aligned files, {option('given_column')} is 1, 2 or 3.")
    place, encodings = int(options.given_column) - 1, options.encodings
    source, target = (other for other in range(3) if other != place)

    def two(*places: int) -> Reader:
        own = [encodings[p] for p in places] if len(encodings) == 3 else encodings
        return open_files([names[p] for p in places], replace(options, encoding=own))

    return given_in_file(two(source, target), two(place, target))


def path_names(given: PairsLike) -> list[str]:
    items = given if isinstance(given, list | tuple) else [given]
    is_paths = all(isinstance(item, str | os.PathLike) for item in items)
    return [os.fspath(item) for item in items] if is_paths else []


def _named_as_table(name: str) -> bool:
    return Ending.of(Path(name)).format in TABLE_FORMATS


def _open(given: PairsLike, options: ReadOptions) -> Reader | dict[str, Reader]:
    if _is_a(given, "datasets", "Dataset"):
        return DatasetReader("the dataset given", given, options, stored=False)
    if _is_a(given, "datasets", "DatasetDict"):
        return _dataset_splits("the dataset given", given, options, stored=False)
    if _is_a(given, "pandas", "DataFrame"):
        return PandasFrame(given, options)
    if _is_a(given, "pandas", "Series"):
        return PairsInMemory(list(given), options, given.index)
    if _is_a(given, "polars", "DataFrame"):
        return ArrowTable(given.to_arrow(), options)
    if _is_a(given, "pyarrow", "Table"):
        return ArrowTable(given, options)
    if isinstance(given, str | os.PathLike):
        given = [given]
    if not isinstance(given, Iterable) or isinstance(given, Mapping) or hasattr(given, "schema"):
        raise TextmiError(
            f"A {type(given).__name__} is not a corpus. Give paths, (source, target) strings, "
            "a data frame or a datasets.Dataset."
        )
    items = list(given)
    if items and all(isinstance(item, str | os.PathLike) for item in items):
        return _open_paths([os.fspath(item) for item in items], options)
    return PairsInMemory(items, options)


def open_reader(
    given: PairsLike, options: ReadOptions, split: str | None = None, usual_split: str = "test"
) -> Reader:
    """One corpus. Of one that has splits, `split`, or else `usual_split`."""
    opened = open_splits(given, options)
    if isinstance(opened, Reader):
        if split:
            raise TextmiError(f"{opened.name} has no splits, so drop {option('split')}.")
        return opened
    return pick_split(opened, split or usual_split)


def open_sources(names: list[str], options: ReadOptions, split: str | None) -> Reader:
    """As `open_reader`, except that one file of plain text is sources alone."""
    is_file = len(names) == 1 and not (names[0].startswith(HUB_PREFIX) or Path(names[0]).is_dir())
    if not is_file or options.given_column or options.context:
        return open_reader(names, options, split)
    return open_files(names, options, sources_only=True)


def pick_split(splits: Mapping[str, Reader], name: str) -> Reader:
    found = splits.get(name) or splits.get(_SPLIT_SYNONYMS.get(name, name))
    if found is None:
        raise TextmiError(
            f"The corpus has no split {name!r}. Choose one of {', '.join(splits)} with "
            f"{option('split')}."
        )
    return found


def _is_a(given: object, module: str, kind: str) -> bool:
    """Without importing the module: whoever holds one of its objects has done that."""
    return module in sys.modules and isinstance(given, getattr(sys.modules[module], kind))


def _open_paths(
    names: list[str], options: ReadOptions, sources_only: bool = False
) -> Reader | dict[str, Reader]:
    if names.count(STANDARD_INPUT) > 1:
        raise TextmiError("Standard input can be only one of a corpus's files.")
    if len(names) == 1 and names[0].startswith(HUB_PREFIX):
        return _open_hub(names[0], options)
    if len(names) == 1 and Path(names[0]).is_dir():
        return _open_folder(Path(names[0]), options)
    return open_files(names, options, sources_only)


def _open_folder(folder: Path, options: ReadOptions) -> Reader | dict[str, Reader]:
    prepared = {split: folder / f"{split}.jsonl" for split in SPLITS}
    if found := {split: path for split, path in prepared.items() if path.exists()}:
        options = replace(options, format=None)
        splits = {split: open_files([str(path)], options) for split, path in found.items()}
        return _sharing_paths(splits, prepared.values())
    tables = _tables_in(folder, options)
    by_split: dict[str, list[str]] = {}
    for path in tables:
        named = _SPLIT_IN_NAME.search(path.name.lower())
        split = _SPLIT_SYNONYMS.get(named[0], named[0]) if named else ""
        by_split.setdefault(split, []).append(str(path))
    if "" in by_split and len(by_split) > 1:
        raise TextmiError(
            f"{folder} has files that are named for a split, but {by_split[''][0]} is not. Move "
            "it, or name the files themselves."
        )
    splits = {split: open_tables(names, options) for split, names in by_split.items()}
    # The folder counts too: an output in it would be read as a shard the next time.
    _sharing_paths(splits, [*tables, folder])
    return splits.get("") or splits


def _tables_in(folder: Path, options: ReadOptions) -> list[Path]:
    files = [path for path in folder.iterdir() if path.is_file() and is_data(path.name)]
    tables = [path for path in files if options.format or Ending.of(path).format in TABLE_FORMATS]
    formats = sorted({Ending.of(path).format for path in tables})
    if not tables or (len(formats) > 1 and not options.format):
        held = f"tables of several formats ({', '.join(formats)})" if tables else "no tables"
        raise TextmiError(
            f"{folder} is not a prepared corpus or a folder of shards: it has no train.jsonl, "
            f"valid.jsonl or test.jsonl, and {held}. Name the files themselves."
        )
    return sorted(tables, key=lambda path: in_natural_order(path.name))


def _sharing_paths(splits: dict[str, Reader], paths: Iterable[Path]) -> dict[str, Reader]:
    """Reading one split must guard the files of all."""
    every = [*paths, *(path for corpus in splits.values() for path in corpus.paths)]
    for corpus in splits.values():
        corpus.paths = tuple(dict.fromkeys([*corpus.paths, *every]))
    return splits


def _open_hub(name: str, options: ReadOptions) -> dict[str, Reader]:
    import datasets

    try:
        loaded = datasets.load_dataset(name.removeprefix(HUB_PREFIX), options.hf_config)
    except Exception as error:  # the hub's clients raise many kinds, with no common base
        raise TextmiError(
            f"Cannot load {name}: {error} Check its name, {option('hf_config')} and your "
            "connection."
        ) from None
    splits = _dataset_splits(name, loaded, options, stored=True)
    local = Path(name.removeprefix(HUB_PREFIX))
    return _sharing_paths(splits, filter(Path.is_file, local.rglob("*")))


def _dataset_splits(
    name: str, loaded: Any, options: ReadOptions, *, stored: bool
) -> dict[str, Reader]:
    splits: dict[str, Reader] = {}
    for split, dataset in loaded.items():
        usual = _SPLIT_SYNONYMS.get(split, split)
        splits[split if usual in splits else usual] = DatasetReader(
            f"{name} ({split})", dataset, options, stored=stored
        )
    return splits
