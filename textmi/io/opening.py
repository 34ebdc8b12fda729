"""The one way in: whatever a user calls a corpus, as `Reader` objects."""

import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from textmi.errors import TextmiError, option
from textmi.io.columns import flatten
from textmi.io.formats import SPLIT_OF_WORD, TABLE_FORMATS, open_files, open_folder
from textmi.io.in_memory import ArrowTable, DatasetReader, PairsInMemory, PandasFrame
from textmi.io.lines import STANDARD_INPUT, printable
from textmi.io.locations import is_url, without_file_url
from textmi.io.nested import with_positions
from textmi.io.options import NO_GROUPS, ReadOptions
from textmi.io.packing import Ending, refuse_pointer
from textmi.io.records import cell_text
from textmi.io.rows import BadRow, Reader, Row, View, clean

PairsLike = Any
"""Paths, `hf:NAME`, (source, target) strings, a data frame or a `datasets` object."""

SPLITS = ("train", "valid", "test")
HUB_PREFIX = "hf:"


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
        corpus = _given_in_column(corpus)
    if options.context:
        corpus = _with_context(corpus, options.context, has_targets=base.has_targets)
    if not options.links_texts:
        corpus = _without_groups(corpus)
    if corpus is not base:
        corpus.index, corpus.frame_columns, corpus.as_read = base.index, base.frame_columns, base
        if not options.context:  # which runs on from one shard into the next
            corpus.shards = [_as_asked(shard, options) for shard in base.shards]
    return corpus


def _open_three_files(names: list[str], options: ReadOptions) -> Reader:
    if options.given_column not in ("1", "2", "3"):
        raise TextmiError(f"Of three aligned files, {option('given_column')} is 1, 2 or 3.")
    place, encodings = int(options.given_column) - 1, options.encodings
    if len(encodings) == 2:
        raise TextmiError(f"Of three aligned files, {option('encoding')} takes three values.")
    source, target = (other for other in range(3) if other != place)

    def two(*places: int) -> Reader:
        own = [encodings[p] for p in places] if len(encodings) == 3 else encodings
        return open_files([names[p] for p in places], replace(options, encoding=own))

    return _given_in_file(two(source, target), two(place, target))


def path_names(given: PairsLike) -> list[str]:
    items = given if isinstance(given, list | tuple) else [given]
    is_paths = all(isinstance(item, str | os.PathLike) for item in items)
    return [without_file_url(os.fspath(item)) for item in items] if is_paths else []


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
        return _open_paths(path_names(items), options)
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
    found = splits.get(name) or splits.get(SPLIT_OF_WORD.get(name, name))
    if found is None:
        raise TextmiError(
            f"The corpus has no split {name!r}. Choose one of {printable(', '.join(splits))} with "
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
    is_one = len(names) == 1 and not is_url(names[0])
    if is_one and names[0].startswith(HUB_PREFIX):
        return _open_hub(names[0], options)
    if is_one and (folder := Path(names[0])).is_dir():
        marks = [["dataset_dict.json"], ["state.json", "dataset_info.json"]]
        if any(all((folder / name).exists() for name in mark) for mark in marks):
            return _open_saved(folder, options)
        splits = open_folder(folder, options)
        return splits.get("") or splits
    return open_files(names, options, sources_only)


def _open_saved(folder: Path, options: ReadOptions) -> Reader | dict[str, Reader]:
    """What `save_to_disk` wrote."""
    import datasets

    for path in folder.rglob("*.arrow"):
        with path.open("rb") as stored:
            refuse_pointer(stored, str(path))
    try:
        loaded = datasets.load_from_disk(str(folder.resolve()))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise TextmiError(
            f"{folder} cannot be read as a saved dataset ({printable(str(error))}). Save it again."
        ) from None
    if isinstance(loaded, datasets.Dataset):
        corpus = DatasetReader(str(folder), loaded, options, stored=True)
        return _guarding(folder, {"": corpus})[""]
    return _guarding(folder, _dataset_splits(str(folder), loaded, options, stored=True))


def _guarding(folder: Path, splits: dict[str, Reader]) -> dict[str, Reader]:
    """Reading one split must guard the files of all."""
    every = [*filter(Path.is_file, folder.rglob("*"))]
    every += [path for corpus in splits.values() for path in corpus.paths]
    for corpus in splits.values():
        corpus.paths = tuple(dict.fromkeys([*corpus.paths, *every]))
    return splits


def _open_hub(name: str, options: ReadOptions) -> dict[str, Reader]:
    import datasets

    try:
        # Before version 4, `datasets` would offer to run a dataset's own script.
        loaded = datasets.load_dataset(
            name.removeprefix(HUB_PREFIX), options.hf_config, trust_remote_code=False
        )
    except Exception as error:  # the hub's clients raise many kinds, with no common base
        raise TextmiError(
            f"Cannot load {name}: {error} Check its name, {option('hf_config')} and your "
            "connection."
        ) from None
    local = Path(name.removeprefix(HUB_PREFIX))
    return _guarding(local, _dataset_splits(name, loaded, options, stored=True))


def _dataset_splits(
    name: str, loaded: Any, options: ReadOptions, *, stored: bool
) -> dict[str, Reader]:
    splits: dict[str, Reader] = {}
    for split, dataset in loaded.items():
        usual = SPLIT_OF_WORD.get(split, split)
        splits[split if usual in (*splits, *loaded) else usual] = DatasetReader(
            f"{name} ({split})", dataset, options, stored=stored
        )
    return splits


def _given_in_column(base: Reader) -> Reader:
    """An empty cell is a text like any other, and its row is scored."""
    name = base.given_name
    if name is None and any(not row.skipped for row in base):
        raise TextmiError(
            f"{base.name} have no columns. Give the third text as a third file, and its position "
            f"as {option('given_column', '3')}."
        )

    def rows() -> Iterator[Row]:
        for row in base:
            try:
                flat = {} if row.skipped else flatten(row.fields)
                cell = with_positions(flat, [name]).get(name) if name else None
                yield row._replace(given=clean(cell_text(cell, repr(name))))
            except BadRow as problem:
                yield base.bad_row(row.line, problem)

    return View(base, rows)


def _given_in_file(base: Reader, third: Reader) -> Reader:
    """`third` has the given texts as its sources, beside the same targets."""

    def rows() -> Iterator[Row]:
        others = iter(third)
        for row in base:
            other = next(others, None)
            if other and other.skipped == "bad_row":
                yield other
            else:
                yield row._replace(given=other.source if other else "")

    view = View(base, rows)
    view.paths, view.is_stored = (*base.paths, *third.paths), base.is_stored and third.is_stored
    return view


def _with_context(base: Reader, count: int, *, has_targets: bool) -> Reader:
    """The targets of up to `count` rows before become the source, and the source becomes Z.

    Context stops at the edge of a group, and at a row with no target, such as a blank line.
    """

    def rows() -> Iterator[Row]:
        before: deque[str] = deque(maxlen=count)
        group = None
        for row in base:
            target, given = (row.target, row.source) if has_targets else (row.source, None)
            if row.group != group:
                before.clear()
            skipped = row.skipped if has_targets or not target else None
            yield row._replace(
                source=" ".join(before),
                target=target,
                given=given,
                turns=None,
                skipped=skipped or (None if before else "no_context"),
            )
            before.append(target) if target else before.clear()
            group = row.group

    return View(base, rows)


def _without_groups(base: Reader) -> Reader:
    view = View(base, lambda: (row._replace(group=None) for row in base))
    view.options = replace(base.options, group=NO_GROUPS)
    return view
