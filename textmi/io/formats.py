"""Which reader takes which files, and which files of a folder are its splits."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePath
from typing import IO, Any

from textmi.errors import TextmiError, option
from textmi.io.aligned import MARKUP_FORMATS, AlignedFiles, SegmentFiles, SourcesOnly
from textmi.io.columns import listed
from textmi.io.json_files import JsonFile
from textmi.io.lines import InputFile, name_encodings
from textmi.io.locations import Place, file_name, locate
from textmi.io.options import ReadOptions
from textmi.io.packing import Ending, zip_members
from textmi.io.parquet import ParquetFile
from textmi.io.part_folders import check_folder_is_whole, check_parts_are_whole
from textmi.io.rows import Reader, Row
from textmi.io.spreadsheet import Spreadsheet
from textmi.io.tables import BARS, DelimitedFile, has_columns
from textmi.io.translations import TranslationFile, holds_both_sides

MAX_FOLDER_DEPTH = 3
SPLIT_OF_WORD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "validation", "dev", "val"), "valid"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
"""The words by which `datasets` knows a split."""
_HUB_SHARD = re.compile(r"data/([^/]+)-\d{5}-of-\d{5}[^/]*")
_RECORDS: dict[str, Callable[[InputFile, ReadOptions], Reader]] = {
    **dict.fromkeys(("jsonl", "ndjson", "json"), JsonFile),
    **dict.fromkeys(("tmx", "xlf", "xliff", "sdlxliff", "xml"), TranslationFile),
    "parquet": ParquetFile,
}
_TABBED, _PLAIN = ("tsv", "tab"), ("txt", "")
TABLE_FORMATS = (*_RECORDS, *_TABBED, "csv", "xlsx")
_UNREAD_FORMATS = ("xls", "ods", "numbers", "arrow", "feather")
_NOT_DATA = re.compile(r"[._]|~\$|(readme|licen[cs]e)\b|(dataset_infos?|config)\.json", re.I)


class Shards(Reader):
    """Several tables as one corpus, in order."""

    def __init__(self, parts: Sequence[Reader]) -> None:
        first, more = parts[0], len(parts) - 1
        name = f"{first.name} and {parts[1].name if more == 1 else f'{more} more shards'}"
        super().__init__(name, first.options)
        self.shards: Sequence[Any] = parts
        self.is_stored = all(part.is_stored for part in parts)
        self.is_arrow = all(part.is_arrow for part in parts)
        self.has_inner_rows = any(part.has_inner_rows for part in parts)
        first = next((part for part in parts if part.text_names), first)
        self.text_names, self.given_name = first.text_names, first.given_name
        self.has_targets, self.options = first.has_targets, first.options
        for part in parts:
            part.notices = self.notices
            names = [[*map(str.casefold, each.text_names)] for each in (first, part)]
            if part.text_names and names[0] != names[1]:
                raise TextmiError(
                    f"The texts of {first.name} are in {listed(first.text_names)}, but those of "
                    f"{part.name} in {listed(part.text_names)}. Shards must have the same "
                    f"columns; {option('source_column')} and {option('target_column')} choose them."
                )

    def __iter__(self) -> Iterator[Row]:
        return chain.from_iterable(self.shards)

    def arrow_tables(self) -> Iterator[Any]:
        return chain.from_iterable(part.arrow_tables() for part in self.shards)

    def can_copy_to(self, formats: Sequence[str]) -> bool:
        return all(
            isinstance(part, DelimitedFile)
            and part.can_copy_to(formats)
            and part.layout == self.shards[0].layout
            for part in self.shards
        )

    def copy_rows(self, chosen: Iterable[bool], outs: Sequence[IO[bytes]]) -> None:
        self.shards[0].copy_shards(self.shards, chosen, outs[0])


def is_data(name: str) -> bool:
    """Not what a system, a spreadsheet or a publisher leaves beside the data."""
    return not _NOT_DATA.match(PurePath(name).name)


def in_natural_order(name: str) -> list[str | int]:
    """A key by which `part-2` comes before `part-10`."""
    return [int(run) if n % 2 else run for n, run in enumerate(re.split(r"(\d{1,30})", name))]


def _expanded(name: str) -> list[Place]:
    places = sorted(locate(name), key=lambda place: in_natural_order(file_name(place)))
    return [place for place in places if is_data(file_name(place))] or places


def open_files(names: Sequence[str], options: ReadOptions, sources_only: bool = False) -> Reader:
    """One table, shards or two aligned files; with `sources_only`, one file of text as well."""
    places = [place for name in names for place in _expanded(name)]
    files = _input_files(places, options)
    is_glob = len(names) == 1 and len(places) > 1 and files[0].format in TABLE_FORMATS
    name_encodings(
        files, options.encodings * (len(files) if is_glob and len(options.encodings) == 1 else 1)
    )
    if len(files) == 1:
        if sources_only and not _is_table(files[0], options, alone=True):
            return SourcesOnly(files[0], options)
        return _open_shards(files, options)
    tables = [file for file in files if _is_table(file, options)]
    if len(files) == 2 and not tables:
        return _open_aligned(files, options) if len(places) == 2 else _open_zipped(files, options)
    if strays := [f for f in files if f not in tables and f.format not in TABLE_FORMATS]:
        raise TextmiError(
            f"A corpus is one or more tables, one folder or two line-aligned files, but of these "
            f"{len(files)} inputs {strays[0].name[:200]} is not named as a table. If all are "
            f"tables, pass {option('format')}; if they are two files of text, "
            f"{option('format', 'txt')}."
        )
    if len(places) == 1:
        files.sort(key=lambda file: in_natural_order(file.name))
    return _open_shards(files, options)


def open_folder(folder: Path, options: ReadOptions) -> dict[str, Reader]:
    """Its splits by name, or under "" its tables as shards. Any others are warned of."""
    names = sorted(_data_names(folder), key=in_natural_order)
    tables = [name for name in names if options.format or Ending.of(name).format in TABLE_FORMATS]
    by_split: dict[str, list[str]] = {}
    for name in tables:
        by_split.setdefault(_split_of(folder, name), []).append(name)
    if len(by_split) > 1:
        by_split.pop("", None)
    if not by_split:
        raise TextmiError(
            f"{folder} is not a prepared corpus or a folder of shards: it has no train.jsonl, "
            "valid.jsonl or test.jsonl, and no other tables. Name the files themselves."
        )
    shards = {split: _shards_among(folder, found) for split, found in by_split.items()}
    read = {name for found in shards.values() for name in found}
    is_like_table = (name for name in names if _is_like_table(name))
    unread = sorted({*tables, *is_like_table} - read)
    # Reading one split guards the files of all. An output beside shards would become one.
    guarded = [folder / name for name in (*tables, *(f"{word}.jsonl" for word in SPLIT_OF_WORD))]
    guarded += {(folder / name).parent for name in read if name[:-6] not in SPLIT_OF_WORD}
    splits = {}
    for split, found in shards.items():
        files = _input_files([folder / name for name in found], options)
        is_one = len(options.encodings) == 1  # a folder is one input, whatever it holds
        name_encodings(files, options.encodings * (len(files) if is_one else 1))
        splits[split] = corpus = _open_shards(files, options)
        corpus.paths = tuple(dict.fromkeys([*corpus.paths, *guarded]))
        if unread:
            message = f"{folder}: not read, as no part of its splits or shards: {listed(unread)}."
            corpus.warn("unread_files", f"{message} To read them, name them.")
    return splits


def _data_names(folder: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(folder, followlinks=True):
        within = Path(parent).relative_to(folder)
        if not within.parts or _split_words(within.as_posix()):  # it may have no part yet
            check_folder_is_whole(Path(parent))
        folders[:] = filter(is_data, folders) if len(within.parts) < MAX_FOLDER_DEPTH else ()
        yield from ((within / name).as_posix() for name in files if is_data(name))


def _split_words(part: str) -> set[str]:
    return {SPLIT_OF_WORD[w] for w in re.split(r"[^a-z]+", part.lower()) if w in SPLIT_OF_WORD}


def _split_of(folder: Path, name: str) -> str:
    """From the name of a folder on the way to the file, or else from its own."""
    if (shard := _HUB_SHARD.fullmatch(name)) and _split_words(shard[1]):
        return SPLIT_OF_WORD.get(shard[1], shard[1])
    splits = next(filter(None, map(_split_words, name.split("/"))), {""})
    if len(splits) > 1:
        raise TextmiError(
            f"In {folder}, {name!r} is named for two splits. Rename it, or name the files."
        )
    return splits.pop()


def _shards_among(folder: Path, names: Sequence[str]) -> list[str]:
    """Those that lie least deep, which must be of one kind."""
    depth = min(name.count("/") for name in names)
    shards = [name for name in names if name.count("/") == depth]
    kinds = {(PurePath(name).parent, Ending.of(name).format): name for name in shards}
    if len(kinds) > 1:
        raise TextmiError(
            f"{folder} has tables of several formats, or in several folders, such as "
            f"{listed(kinds.values())}. Name one folder of shards, or the files themselves."
        )
    return shards


def _is_like_table(name: str) -> bool:
    ending = Ending.of(name)
    is_text = ending.format == "txt" and _split_words(name)
    return bool(is_text) or ending.format in _UNREAD_FORMATS or ending.packing == "zip"


def _input_files(places: Sequence[Place], options: ReadOptions) -> list[InputFile]:
    check_parts_are_whole(places)
    given = [InputFile(place, options.format) for place in places]
    return [file for one in given for file in _unzipped(one, options.format)]


def _open_shards(files: Sequence[InputFile], options: ReadOptions) -> Reader:
    first, *rest = [file for file in files if not _is_empty(file)] or files[:1]
    parts = [_open_table(first, options)]
    parts += [_open_table(file, options, parts[0]) for file in rest]
    for part, file in zip(parts, (first, *rest), strict=True):
        part.is_stored, part.ending = file.is_stored, f"{file.format}.{file.packing}".rstrip(".")
        part.table_file = file
    corpus = Shards(parts) if rest else parts[0]
    corpus.paths = tuple(path for file in files for path in file.paths)
    return corpus


def _unzipped(file: InputFile, ending: str | None) -> list[InputFile]:
    if file.packing != "zip":
        return [file]
    members = [member for member in zip_members(file.path, file.name) if is_data(member)]
    # OPUS packs its two texts with a file of sentence ids.
    texts = [member for member in members if not member.endswith((".ids", ".xml", ".scores"))]
    if not members:
        raise TextmiError(f"{file.name} holds no data. Check that this is the right file.")
    return [file.inside(member, ending) for member in (texts if len(texts) == 2 else members)]


def _is_empty(file: InputFile) -> bool:
    with file.open_bytes() as raw:
        return not raw.read(1)


def _is_table(file: InputFile, options: ReadOptions, alone: bool = False) -> bool:
    if file.format in _TABBED and not alone:
        delimiters = {(options.delimiter or "\t").replace("\\t", "\t"), BARS}
        return any(has_columns(file, delimiter) for delimiter in delimiters)
    return holds_both_sides(file) if file.format == "xml" else file.format in TABLE_FORMATS


def _open_table(file: InputFile, options: ReadOptions, first_shard: Reader | None = None) -> Reader:
    if file.format in _RECORDS:
        return _RECORDS[file.format](file, options)
    if file.format == "xlsx":
        return Spreadsheet(file, options, first_shard)
    if file.format in MARKUP_FORMATS:
        raise TextmiError(f"{file.name} holds one side. Give the source's file, then the target's.")
    if file.format in _UNREAD_FORMATS:
        raise TextmiError(f"{file.name} cannot be read. Save it as .xlsx, .csv or .parquet.")
    if file.format in (*_TABBED, *_PLAIN, "csv") or _has_bars(file):
        return DelimitedFile(file, options, first_shard)
    raise TextmiError(
        f"{file.name}: cannot tell its format from its name. Give two line-aligned files (source, "
        f"then target), or pass {option('format')} with an ending such as tsv, csv, jsonl or tmx."
    )


def _has_bars(file: InputFile) -> bool:
    try:
        return has_columns(file, BARS)
    except TextmiError:  # not text at all, so its name is the thing to speak of
        return False


def _open_aligned(files: Sequence[InputFile], options: ReadOptions) -> Reader:
    source, target = files
    is_markup = any(file.format in MARKUP_FORMATS for file in files)
    corpus = (SegmentFiles if is_markup else AlignedFiles)(source, target, options)
    corpus.is_stored = source.is_stored and target.is_stored
    return corpus


def _open_zipped(files: Sequence[InputFile], options: ReadOptions) -> Reader:
    """Its two files are chosen as columns are: by a flag, by their names, or else in order."""

    def named(wanted: Sequence[str | None]) -> set[int]:
        """The place of the one file that has such a name, start or ending."""
        names = [PurePath(file.name.lower()).name.split(".") for file in files]
        found = {
            place
            for place, parts in enumerate(names)
            for word in filter(None, wanted)
            if word.lower() in (".".join(parts), str(place + 1), *{*parts} - {*names[1 - place]})
        }
        return found if len(found) == 1 else set()

    chosen = bool(options.source_column or options.target_column)
    direction = re.findall(r"\b([a-z]{2,3})-[a-z]{2,3}\b", PurePath(files[0].name.lower()).name)
    sources = options.source_columns if chosen else ["source", "src", *direction]
    targets = [options.target_column] if chosen else ["target", "tgt", "trg"]
    places = named(sources) | {1 - place for place in named(targets)}
    if chosen and len(places) != 1:
        raise TextmiError(
            f"Cannot tell which of {files[0].name} and {files[1].name} is the source. Give its "
            f"name or its ending as {option('source_column')}."
        )
    source, target = reversed(files) if places == {1} else files
    return _open_aligned([source, target], replace(options, source_column=None, target_column=None))
