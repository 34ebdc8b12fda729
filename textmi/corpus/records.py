"""Corpora of named records: JSON Lines and Parquet."""

import json
import reprlib
import sys
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from textmi.corpus.columns import MAX_NESTING, Columns, choose_columns, flatten
from textmi.corpus.lines import MAX_LINE_BYTES, InputFile
from textmi.corpus.rows import BadRow, Corpus, ReadOptions, Row, make_row
from textmi.errors import TextmiError
from textmi.notice import Notice

PREVIEW_RECORDS = 50
ARROW_BATCH_ROWS = 128


class JsonNumber(str):
    """A number as it was typed: `1e3` must not become `1000.0`."""


class Record(NamedTuple):
    line: int
    value: Mapping[str, Any] | BadRow
    json_line: str | None = None


class RecordCorpus(Corpus):
    takes_numbers_as_text = True

    def __init__(self, name: str, options: ReadOptions, paths: Sequence[Path] = ()) -> None:
        super().__init__(name, options, paths)
        self._columns = self._choose_columns()
        if self._columns and self._columns.assumed:
            message = (
                f"{name}: took {self._columns.source!r} as the source and "
                f"{self._columns.target!r} as the target. --source-column and --target-column "
                "choose otherwise."
            )
            self.notices.append(Notice("columns_assumed", message))

    @abstractmethod
    def records(self) -> Iterator[Record]: ...

    def _flat_records(self) -> Iterator[tuple[Record, dict[str, Any]] | Row]:
        for record in self.records():
            try:
                if isinstance(record.value, BadRow):
                    raise record.value
                yield record, flatten(record.value)
            except BadRow as problem:
                yield self.bad_row(record.line, problem)

    def _choose_columns(self) -> Columns | None:
        readable = (item[1] for item in self._flat_records() if not isinstance(item, Row))
        is_text: dict[str, bool] = {}
        for flat in islice(readable, PREVIEW_RECORDS):
            is_text |= {name: is_text.get(name) or _is_text(flat[name]) for name in flat}
        if not is_text:
            return None
        text_names = [name for name in is_text if is_text[name]]
        return choose_columns(self.name, list(is_text), text_names, self.options)

    def __iter__(self) -> Iterator[Row]:
        for item in self._flat_records():
            if isinstance(item, Row):
                yield item
                continue
            record, flat = item
            try:
                yield self._row(record, flat)
            except BadRow as problem:
                yield self.bad_row(record.line, problem)

    def _row(self, record: Record, flat: Mapping[str, Any]) -> Row:
        columns = self._columns
        if columns is None or isinstance(record.value, BadRow):
            raise BadRow("the record has no fields")
        source, target = self._text(flat, columns.source), self._text(flat, columns.target)
        group = _cell_text(flat, columns.group) if columns.group in flat else None
        return make_row(source, target, record.line, record.value, group, record.json_line)

    def _text(self, flat: Mapping[str, Any], name: str) -> str:
        value = flat.get(name)
        if not (self.takes_numbers_as_text or isinstance(value, str) or _is_missing(value)):
            raise BadRow(
                f"{name!r} holds {reprlib.repr(value)} ({type(value).__name__}), not text. "
                "Convert it to a string, or choose another column"
            )
        return _cell_text(flat, name)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and not isinstance(value, JsonNumber)


def _is_missing(value: Any) -> bool:
    """None, pandas' NA, and the NaNs and NaTs, which alone differ from themselves."""
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    return not isinstance(value, Sized) and bool(value != value)


def _cell_text(flat: Mapping[str, Any], name: str | None) -> str:
    if name is None or name not in flat:
        raise BadRow(f"the record has no field {name!r}. Add it, or choose another column")
    value = flat[name]
    if isinstance(value, Sized) and not isinstance(value, str):
        raise BadRow(f"{name!r} holds a {type(value).__name__}, not text. Choose another column")
    if _is_missing(value):
        return ""
    text = json.dumps(value) if isinstance(value, bool) else str(value)
    try:
        if len(text.encode()) > MAX_LINE_BYTES:
            raise BadRow(f"{name!r} is longer than the limit of {MAX_LINE_BYTES:,} bytes")
    except UnicodeEncodeError:
        raise BadRow(f"{name!r} holds half of a surrogate pair, which is no character") from None
    return text


class JsonLinesFile(RecordCorpus):
    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        self._file = file
        super().__init__(file.name, options, [file.path])

    def records(self) -> Iterator[Record]:
        decoder = json.JSONDecoder(
            parse_int=JsonNumber,
            parse_float=JsonNumber,
            parse_constant=lambda _: None,
            strict=False,
        )
        for line in self._file.lines(self.options.encoding):
            if line.is_blank:
                continue
            try:
                value = BadRow(line.problem) if line.problem else decoder.decode(line.text)
            except json.JSONDecodeError as error:
                value = BadRow(
                    f"not valid JSON ({error.msg}, at character {error.pos + 1}). "
                    "JSON Lines has one whole object on each line"
                )
            except RecursionError:
                value = BadRow(
                    f"the record is nested deeper than the limit of {MAX_NESTING} levels"
                )
            if not isinstance(value, dict | BadRow):
                value = BadRow(
                    'not a JSON object. Write {"source": ..., "target": ...} on each line'
                )
            yield Record(line.number, value, line.text)


class ParquetFile(RecordCorpus):
    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        self._file = file
        super().__init__(file.name, options, [file.path])

    def records(self) -> Iterator[Record]:
        import pyarrow
        import pyarrow.parquet

        try:
            with self._file.open_bytes() as raw:
                table = pyarrow.parquet.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False)
                for group in map(table.metadata.row_group, range(table.num_row_groups)):
                    if group.total_byte_size > 2 * MAX_LINE_BYTES * (group.num_rows + 1):
                        raise MemoryError
                with closing(table.iter_batches(ARROW_BATCH_ROWS, use_threads=False)) as batches:
                    yield from numbered(row for batch in batches for row in batch.to_pylist())
        except MemoryError:
            raise TextmiError(
                f"{self.name} holds rows far over the limit of {MAX_LINE_BYTES:,} bytes a text. "
                "Split the texts, or drop the large columns."
            ) from None
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            raise TextmiError(
                f"{self.name} cannot be read as Parquet ({error}). Fetch or write it again."
            ) from None


def numbered(values: Iterable[Mapping[str, Any] | BadRow]) -> Iterator[Record]:
    return (Record(line, value) for line, value in enumerate(values, 1))
