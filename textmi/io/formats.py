"""Which reader takes which files."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePath

from textmi.errors import Notice, TextmiError, option
from textmi.io.aligned import AlignedFiles, SourcesOnly
from textmi.io.delimited import BARS, DelimitedFile, has_columns
from textmi.io.json_files import JsonFile
from textmi.io.lines import InputFile
from textmi.io.options import ReadOptions
from textmi.io.packing import zip_members
from textmi.io.parquet import ParquetFile
from textmi.io.rows import Reader
from textmi.io.segments import MARKUP_FORMATS, SegmentFiles
from textmi.io.shards import Shards
from textmi.io.spreadsheet import Spreadsheet
from textmi.io.translations import TranslationFile, holds_both_sides

_RECORDS: dict[str, Callable[[InputFile, ReadOptions], Reader]] = {
    **dict.fromkeys(("jsonl", "ndjson", "json"), JsonFile),
    **dict.fromkeys(("tmx", "xlf", "xliff", "sdlxliff", "xml"), TranslationFile),
    "parquet": ParquetFile,
}
_TABBED, _PLAIN = ("tsv", "tab"), ("txt", "")
TABLE_FORMATS = (*_RECORDS, *_TABBED, "csv", "xlsx")
_NOT_DATA = re.compile(r"[._]|~\$|(readme|licen[cs]e)\b|dataset_infos?\.json", re.IGNORECASE)


def is_data(name: str) -> bool:
    """Not what a system, a spreadsheet or a publisher leaves beside the data."""
    return not _NOT_DATA.match(PurePath(name).name)


def in_natural_order(name: str) -> list[str | int]:
    """A key by which `part-2` comes before `part-10`."""
    return [int(run) if n % 2 else run for n, run in enumerate(re.split(r"(\d{1,30})", name))]


def open_files(names: Sequence[str], options: ReadOptions, sources_only: bool = False) -> Reader:
    """One table, shards or two aligned files; with `sources_only`, one file of text as well."""
    files = _input_files(names, options)
    if len(files) == 1:
        if sources_only and not _is_table(files[0], options, alone=True):
            return SourcesOnly(files[0], options)
        return _open_table(files[0], options)
    tables = [file for file in files if _is_table(file, options)]
    if len(files) == 2 and not tables:
        return _open_aligned(files, options) if len(names) == 2 else _open_zipped(files, options)
    if strays := [f for f in files if f not in tables and f.format not in TABLE_FORMATS]:
        raise TextmiError(
            f"A corpus is one or more tables, one folder or two line-aligned files, but of these "
            f"{len(files)} inputs {strays[0].name[:200]} is not named as a table. If all are "
            f"tables, pass {option('format')}; if they are two files of text, "
            f"{option('format', 'txt')}."
        )
    if len(names) == 1:
        files.sort(key=lambda file: in_natural_order(file.name))
    return _open_shards(files, options)


def open_tables(names: Sequence[str], options: ReadOptions) -> Reader:
    return _open_shards(_input_files(names, options), options)


def _input_files(names: Sequence[str], options: ReadOptions) -> list[InputFile]:
    given = [InputFile(name, options.format) for name in names]
    files = [file for one in given for file in _unzipped(one, options.format)]
    _name_encodings(files, options.encodings)
    return files


def _open_shards(files: Sequence[InputFile], options: ReadOptions) -> Reader:
    first, *rest = [file for file in files if not _is_empty(file)] or files[:1]
    parts = [_open_table(first, options)]
    parts += [_open_table(file, options, parts[0]) for file in rest]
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


def _name_encodings(files: Sequence[InputFile], encodings: Sequence[str]) -> None:
    if len(encodings) not in (0, 1, len(files)):
        raise TextmiError(
            f"{option('encoding')} has {len(encodings)} values for {len(files)} file(s). Give one "
            "for all, or one for each."
        )
    for place, file in enumerate(files if encodings else ()):
        file.name_encoding(encodings[place % len(encodings)])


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
    if file.format in ("xls", "ods", "numbers"):
        raise TextmiError(f"{file.name} cannot be read. Save it as .xlsx or .csv.")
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
    return (SegmentFiles if is_markup else AlignedFiles)(source, target, options)


def _open_zipped(files: Sequence[InputFile], options: ReadOptions) -> Reader:
    """An archive's order says little, so its two files are chosen as columns are."""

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
    sources = options.source_columns if chosen else ["source", "src"]
    targets = [options.target_column] if chosen else ["target", "tgt", "trg"]
    places = named(sources) | {1 - place for place in named(targets)}
    if chosen and len(places) != 1:
        raise TextmiError(
            f"Cannot tell which of {files[0].name} and {files[1].name} is the source. Give its "
            f"name or its ending as {option('source_column')}."
        )
    source, target = reversed(files) if places == {1} else files
    corpus = _open_aligned(
        [source, target], replace(options, source_column=None, target_column=None)
    )
    if len(places) != 1:
        message = (
            f"Took {source.name} as the source and {target.name} as the target. "
            "--source-column, with a file's name or ending, chooses otherwise."
        )
        corpus.notices.append(Notice("columns_assumed", message))
    return corpus
