"""What the corpora of named records share: choosing their columns, and taking their texts."""

import json
import reprlib
import sys
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from textmi.errors import Notice
from textmi.io.chats import CHAT_COLUMNS, chat_pair, is_chat
from textmi.io.columns import (
    Columns,
    choose_columns,
    find_name,
    flatten,
    joined,
    likely_texts,
    pick_column,
    unlikely_texts,
)
from textmi.io.lines import MAX_LINE_BYTES
from textmi.io.options import ReadOptions
from textmi.io.rows import BadRow, Reader, Row, make_row

PREVIEW_RECORDS = 50
ARROW_BATCH_ROWS = 128


class JsonNumber(str):
    """A number as it was typed: `1e3` must not become `1000.0`."""


class Record(NamedTuple):
    line: int
    value: Mapping[str, Any] | BadRow
    json_line: str | None = None


class RecordReader(Reader):
    takes_numbers_as_text = True

    def __init__(self, name: str, options: ReadOptions, paths: Sequence[Path] = ()) -> None:
        super().__init__(name, options, paths)
        readable = (item[1] for item in self._flat_records() if not isinstance(item, Row))
        preview = list(islice(readable, PREVIEW_RECORDS))
        self._columns = self._choose_columns(preview) if any(preview) else None
        if self._columns:
            self.text_names = (*self._columns.sources, self._columns.target)

    @abstractmethod
    def records(self) -> Iterator[Record]: ...

    def text_columns(self, names: Sequence[str]) -> Sequence[str]:
        """Of the columns that hold strings, those that may be a source or a target."""
        return likely_texts(names)

    def column_options(self) -> ReadOptions:
        """The user's choice of columns, with what the file itself says of them."""
        return self.options

    def _flat_records(self) -> Iterator[tuple[Record, dict[str, Any]] | Row]:
        for record in self.records():
            try:
                if isinstance(record.value, BadRow):
                    raise record.value
                yield record, flatten(record.value)
            except BadRow as problem:
                yield self._bad_record(record, problem)

    def _bad_record(self, record: Record, problem: BadRow) -> Row:
        return self.bad_row(record.line, problem, raw=record.json_line or record.value)

    def _choose_columns(self, preview: Sequence[Mapping[str, Any]]) -> Columns:
        options = self.column_options()
        names = list(dict.fromkeys(name for flat in preview for name in flat))
        chats = [name for name in CHAT_COLUMNS if any(is_chat(flat.get(name)) for flat in preview)]
        has_usual = find_name("source", names) and find_name("target", names)
        if chats and not (options.source_column or options.target_column or has_usual):
            group = pick_column(self.name, names, options.group, "group")
            return Columns((chats[0],), chats[0], group or find_name("group", names), False)
        texts = [name for name in names if any(_is_text(flat.get(name)) for flat in preview)]
        columns = choose_columns(self.name, names, self.text_columns(texts), options)
        if columns.assumed:
            message = (
                f"{self.name}: took {columns.sources[0]!r} as the source and {columns.target!r} "
                "as the target. --source-column and --target-column choose otherwise."
            )
            self.notices.append(Notice("columns_assumed", message))
        cells = {name: [str(flat.get(name, "")) for flat in preview] for name in texts}
        self.notices += unlikely_texts(self.name, columns, cells, options)
        return columns

    def __iter__(self) -> Iterator[Row]:
        for item in self._flat_records():
            if isinstance(item, Row):
                yield item
                continue
            record, flat = item
            try:
                yield self._row(record, flat)
            except BadRow as problem:
                yield self._bad_record(record, problem)

    def _row(self, record: Record, flat: Mapping[str, Any]) -> Row:
        columns = self._columns
        if columns is None or isinstance(record.value, BadRow):
            raise BadRow("the record has no fields")
        first, *others = columns.sources
        if first == columns.target and first in CHAT_COLUMNS:
            source, target = (_checked(text, first) for text in chat_pair(flat.get(first)))
        else:
            read_target = self._label if self.options.labels else self._text
            source, target = self._text(flat, first), read_target(flat, columns.target)
        if others:
            source = joined([source, *(self._text(flat, name) for name in others if name in flat)])
        group = cell_text(flat, columns.group) if columns.group in flat else None
        return make_row(source, target, record.line, record.value, group, record.json_line)

    def _label(self, flat: Mapping[str, Any], name: str) -> str:
        return self.options.target_text(cell_text(flat, name))

    def _text(self, flat: Mapping[str, Any], name: str) -> str:
        value = flat.get(name)
        if not (self.takes_numbers_as_text or isinstance(value, str) or is_missing(value)):
            raise BadRow(
                f"{name!r} holds {reprlib.repr(value)} ({type(value).__name__}), not text. "
                "Convert it to a string, or choose another column"
            )
        return cell_text(flat, name)


def is_missing(value: Any) -> bool:
    """None, pandas' NA, and the NaNs and NaTs, which alone differ from themselves."""
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    return not isinstance(value, Sized) and bool(value != value)


def numbered(values: Iterable[Mapping[str, Any] | BadRow]) -> Iterator[Record]:
    return (Record(line, value) for line, value in enumerate(values, 1))


def _is_text(value: object) -> bool:
    return isinstance(value, str) and not isinstance(value, JsonNumber)


def cell_text(flat: Mapping[str, Any], name: str | None) -> str:
    if name is None or name not in flat:
        raise BadRow(f"the record has no field {name!r}. Add it, or choose another column")
    value = flat[name]
    if isinstance(value, str):
        return _checked(str(value), name)
    if isinstance(value, Sized):
        raise BadRow(f"{name!r} holds a {type(value).__name__}, not text. Choose another column")
    if is_missing(value):
        return ""
    return json.dumps(value) if isinstance(value, bool) else str(value)


def _checked(text: str, name: str) -> str:
    try:
        if len(text.encode()) > MAX_LINE_BYTES:
            raise BadRow(f"{name!r} is longer than the limit of {MAX_LINE_BYTES:,} bytes")
    except UnicodeEncodeError:
        raise BadRow(f"{name!r} holds half of a surrogate pair, which is no character") from None
    return text
