"""The one way in: whatever a user calls a corpus, as `Corpus` objects."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from textmi.corpus.aligned import AlignedFiles, SourcesOnly
from textmi.corpus.delimited import DelimitedFile
from textmi.corpus.in_memory import ArrowTable, DatasetCorpus, PairsInMemory, PandasFrame
from textmi.corpus.lines import STANDARD_INPUT, InputFile
from textmi.corpus.records import JsonLinesFile, ParquetFile
from textmi.corpus.rows import Corpus, ReadOptions
from textmi.errors import TextmiError, option

PairsLike = Any
"""One or two paths, `hf:NAME`, (source, target) strings, a data frame or a `datasets` object."""

SPLITS = ("train", "valid", "test")
HUB_PREFIX = "hf:"
_SPLIT_SYNONYMS = {"validation": "valid", "dev": "valid", "val": "valid"}
_TABLES: dict[str, Callable[[InputFile, ReadOptions], Corpus]] = {
    "tsv": DelimitedFile,
    "tab": DelimitedFile,
    "txt": DelimitedFile,
    "": DelimitedFile,
    "csv": DelimitedFile,
    "jsonl": JsonLinesFile,
    "ndjson": JsonLinesFile,
    "json": JsonLinesFile,
    "parquet": ParquetFile,
}


def open_splits(given: PairsLike, options: ReadOptions) -> Corpus | dict[str, Corpus]:
    """A corpus, or its splits by name if it has any."""
    if isinstance(given, Corpus):
        return given
    if _is_a(given, "datasets", "Dataset"):
        return DatasetCorpus("the dataset given", given, options, stored=False)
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


def open_corpus(
    given: PairsLike, options: ReadOptions, split: str | None = None, usual_split: str = "test"
) -> Corpus:
    """One corpus. Of one that has splits, `split`, or else `usual_split`."""
    opened = open_splits(given, options)
    if isinstance(opened, Corpus):
        if split:
            raise TextmiError(f"{opened.name} has no splits, so drop {option('split')}.")
        return opened
    return pick_split(opened, split or usual_split)


def open_sources(names: list[str], options: ReadOptions, split: str | None) -> Corpus:
    """As `open_corpus`, except that one file of plain text is sources alone."""
    if len(names) > 1 or names[0].startswith(HUB_PREFIX) or Path(names[0]).is_dir():
        return open_corpus(names, options, split)
    file = InputFile(names[0], options.format)
    is_table = file.format in _TABLES and file.format not in ("", "txt")
    return _TABLES[file.format](file, options) if is_table else SourcesOnly(file, options)


def pick_split(splits: Mapping[str, Corpus], name: str) -> Corpus:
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


def _open_paths(names: list[str], options: ReadOptions) -> Corpus | dict[str, Corpus]:
    if len(names) > 2 or names.count(STANDARD_INPUT) > 1:
        raise TextmiError(
            f"A corpus is one table, one folder or two line-aligned files, not {len(names)} "
            f"inputs ({', '.join(name[:60] for name in names[:4])})."
        )
    if len(names) == 2:
        source, target = (InputFile(name, options.format) for name in names)
        if not options.format and {source.format, target.format} & {"jsonl", "parquet", "csv"}:
            raise TextmiError(
                f"{source.name} and {target.name} would be read as line-aligned text, but are "
                f"named as tables. Give one table, or pass {option('format', 'txt')} if they are "
                "text."
            )
        return AlignedFiles(source, target, options)
    if names[0].startswith(HUB_PREFIX):
        return _open_hub(names[0], options)
    if Path(names[0]).is_dir():
        return _open_folder(Path(names[0]), options)
    return _open_table(names[0], options)


def _open_table(name: str, options: ReadOptions) -> Corpus:
    file = InputFile(name, options.format)
    if file.format not in _TABLES:
        raise TextmiError(
            f"{name}: cannot tell its format from its name. Give two line-aligned files (source, "
            f"then target), or pass {option('format')} with tsv, csv, jsonl or parquet."
        )
    return _TABLES[file.format](file, options)


def _open_folder(folder: Path, options: ReadOptions) -> dict[str, Corpus]:
    paths = {split: folder / f"{split}.jsonl" for split in SPLITS}
    options = replace(options, format=None)
    found = {
        split: _open_table(str(path), options) for split, path in paths.items() if path.exists()
    }
    if not found:
        raise TextmiError(
            f"{folder} is not a prepared corpus: it has no train.jsonl, valid.jsonl or "
            "test.jsonl. Name the files themselves."
        )
    return found


def _open_hub(name: str, options: ReadOptions) -> dict[str, Corpus]:
    import datasets

    try:
        loaded = datasets.load_dataset(name.removeprefix(HUB_PREFIX), options.hf_config)
    except Exception as error:  # the hub's clients raise many kinds, with no common base
        raise TextmiError(
            f"Cannot load {name}: {error} Check its name, {option('hf_config')} and your "
            "connection."
        ) from None
    return _dataset_splits(name, loaded, options, stored=True)


def _dataset_splits(
    name: str, loaded: Any, options: ReadOptions, *, stored: bool
) -> dict[str, Corpus]:
    splits: dict[str, Corpus] = {}
    for split, dataset in loaded.items():
        usual = _SPLIT_SYNONYMS.get(split, split)
        splits[split if usual in splits else usual] = DatasetCorpus(
            f"{name} ({split})", dataset, options, stored=stored
        )
    return splits
