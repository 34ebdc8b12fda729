"""From named columns to a pair: texts, labels and conversations."""

import json
import reprlib
import shlex
import sys
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from textmi.errors import TextmiError, is_on_command_line, option
from textmi.io import chats, nested
from textmi.io.chats import Turn
from textmi.io.columns import Columns, MissingColumn, choose_columns, flatten, preview_columns
from textmi.io.lines import MAX_LINE_BYTES
from textmi.io.nested import Flat
from textmi.io.options import ReadOptions
from textmi.io.rows import BadRow, JsonNumber, Reader, Row, joined, text_hash

PREVIEW_RECORDS = 50
ARROW_BATCH_ROWS = 128


class Record(NamedTuple):
    line: int
    value: Mapping[str, Any] | BadRow
    json_line: str | None = None
    skipped: str | None = None


class Table(Reader):
    """A corpus whose texts are in columns."""

    takes_numbers_as_text = True
    label_names: Mapping[str, Sequence[str]] = {}
    """Of each `ClassLabel` column, whose cells are places in this list."""
    _required: frozenset[str] = frozenset()

    def _use(self, columns: Columns, columns_read: tuple[str, ...]) -> None:
        self.options = replace(self.options, columns_read=columns_read)
        self._columns, self.given_name = columns, columns.given
        self.text_names = (*columns.sources, columns.target)
        self.has_targets = columns.is_chat or columns.sources != (columns.target,)
        is_joined = columns.openers or columns.is_chat or len(columns.sources) > 1
        self._is_plain = not (is_joined or self.options.labels)

    def _row(self, flat: Flat, line: int, fields: Flat, json_line: str | None = None) -> Row:
        cell = flat.get(self._columns.group or "")
        group = None if cell is None else cell_text(cell, "the group")
        try:
            source, target, turns = self._pair(flat, line)
        except chats.NotText:
            return Row("", "", line, group or None, "not_text", fields, json_line)
        row = self.make_row(source, target, line, fields, group, json_line)
        return row._replace(turns=turns) if turns and not row.skipped else row

    def _pair(self, flat: Flat, line: int) -> tuple[str, str, str | None]:
        """The source, the target, and the source's turns if it is a conversation."""
        columns = self._columns
        if self._is_plain:  # the usual record, which needs none of the rest
            first, second = flat.get(columns.sources[0]), flat.get(columns.target)
            if type(first) is str and type(second) is str:
                return _checked(first, "the source"), _checked(second, "the target"), None
        is_whole = columns.is_chat and columns.target in columns.sources
        target = self._side(flat, columns.target, line)
        if is_whole and target and isinstance(target, str):
            raise BadRow(f"{columns.target!r} holds text, and not a conversation")
        names = [name for name in columns.sources if not (is_whole and name == columns.target)]
        sides: list[Any] = [self._side(flat, name, line) for name in names]
        opening = [
            turn
            for name in columns.openers
            if not is_missing(flat.get(name))
            for turn in chats.opening_turns(name.casefold(), flat[name])
        ]
        if list not in map(type, sides):
            if isinstance(target, str) and not opening:
                return joined(sides), target, None
            sides = [joined(sides)]
        turns: list[Turn] = []
        for side in filter(None, sides):
            turns += [Turn("user", side)] if isinstance(side, str) else side
        if isinstance(target, list):
            turns, target = self._up_to_reply(turns, target, line, is_whole)
        turns = [turn for turn in opening if turn not in turns[:2]] + turns
        chats.check_marks(turns, flat)
        source = _checked(joined(turn.content for turn in turns), "the conversation")
        return source, _checked(target, "the reply"), chats.as_json(turns)

    def _up_to_reply(
        self, before: list[Turn], turns: list[Turn], line: int, is_whole: bool
    ) -> tuple[list[Turn], str]:
        """Of the target's `turns`, the last reply is the target, and the others join the source."""
        replies = [place for place, turn in enumerate(turns) if turn.role == "assistant"]
        if not replies:
            text = joined(turn.content for turn in turns)
            return (before + turns, "") if is_whole else (before, text)
        last = replies[-1]
        if last + 1 < len(turns):
            self.warn(
                "unanswered_turns",
                f"{self.name}, {self.place(line)}: turns follow the last reply. That reply is the "
                "target, so here and in any such row they are not scored.",
            )
        # A chosen reply is often stored with the whole conversation again.
        is_restated = before and before[0] in turns[:last]
        return ([] if is_restated else before) + turns[:last], turns[last].content

    def _side(self, flat: Flat, name: str, line: int) -> str | list[Turn]:
        value: Any = flat.get(name)
        if value is None and name in self._required and name not in flat:
            raise BadRow(f"the record has no field {name!r}. Add it, or choose another column")
        if not isinstance(value, str):
            if chats.is_turn(value) or chats.is_conversation(value):
                return chats.turns_of(value)
            if (names := self.label_names.get(name)) and isinstance(value, int):
                return names[value] if 0 <= value < len(names) else ""
        if name != self._columns.target:
            return cell_text(value, repr(name), self.takes_numbers_as_text)
        text = cell_text(value, repr(name), self.takes_numbers_as_text or self.options.labels)
        if chats.is_list(value) and nested.EVERY_ITEM not in name.split("."):
            self._check_is_one_text(name, value, line)
        return self.options.target_text(text)

    def _check_is_one_text(self, name: str, texts: Iterable[str], line: int) -> None:
        """They may be alternatives or sentences, and no row is skipped for that doubt."""
        if (count := len(list(filter(str.strip, texts)))) > 1:
            first, every = f"{name}.0", f"{name}.{nested.EVERY_ITEM}"
            every = shlex.quote(every) if is_on_command_line() else every
            raise TextmiError(
                f"{self.name}, {self.place(line)}: the target {name!r} is a list of {count} texts. "
                f"Which is meant? For the first, pass {option('target_column', first)}; if they "
                f"are the sentences or words of one text, {option('target_column', every)}."
            )


class RecordReader(Table):
    _lists: Sequence[str] = ()
    """The lists, one inside another, whose items are the rows."""
    _positions: Sequence[str] = ()
    """The chosen columns that name one item of a list."""

    def __init__(self, name: str, options: ReadOptions, paths: Sequence[Path] = ()) -> None:
        super().__init__(name, options, paths)
        readable = (item[1] for item in self._flat_records() if not isinstance(item, Row))
        first = list(islice(readable, PREVIEW_RECORDS))
        if not any(first):
            return
        try:
            self._choose_columns(first)
        except MissingColumn:
            if self.is_arrow:
                raise
            self._choose_columns(first + list(islice(_with_new_fields(readable), 1000)))
        # A field that the first record lacks is one that records leave out where it is empty.
        self._required = frozenset({self.text_names[0], self.text_names[-1]} & first[0].keys())
        if self._lists:
            self.has_inner_rows, self.is_arrow = True, False

    @abstractmethod
    def records(self) -> Iterator[Record]: ...

    def text_columns(self) -> Sequence[str] | None:
        """Those that may be a source or a target, if the format says."""
        return None

    def column_options(self) -> ReadOptions:
        """The user's choice of columns, with what the file itself says of them."""
        return self.options

    def _choose_columns(self, records: Sequence[Flat]) -> None:
        options = self.column_options()
        self._lists = nested.lists_on_the_way(self.name, options.named_columns, records)
        self._positions = list(filter(nested.has_position, options.named_columns))
        if self._lists:
            inner = nested.inner_records(records, self._lists)
            records = [*islice(inner, PREVIEW_RECORDS), *_with_new_fields(inner)]
        preview = preview_columns(map(self._cells, records))
        columns = choose_columns(self.name, preview, options, self.text_columns())
        self._use(columns, columns.among(preview))

    def _cells(self, flat: Flat) -> Flat:
        return nested.with_positions(flat, self._positions) if self._positions else flat

    def _flat_records(self) -> Iterator[tuple[Record, Flat] | Row]:
        for record in self.records():
            try:
                if isinstance(record.value, BadRow):
                    raise record.value
                yield record, flatten(record.value)
            except BadRow as problem:
                yield self.bad_row(record.line, problem, raw=record.json_line or record.value)

    def __iter__(self) -> Iterator[Row]:
        for line, value, json_line, skipped in self.records():
            try:
                if isinstance(value, BadRow):
                    raise value
                if not self.text_names:
                    raise BadRow("the record has no fields")
                if self._lists:
                    yield from self._inner_rows(flatten(value), line, is_json=bool(json_line))
                    continue
                row = self._row(self._cells(flatten(value)), line, value, json_line)
            except BadRow as problem:
                row = self.bad_row(line, problem, raw=json_line or value)
            yield row._replace(skipped=skipped) if skipped and not row.skipped else row

    def _inner_rows(self, outer: Flat, line: int, is_json: bool) -> list[Row]:
        """A row for each innermost record. They are one group, unless a column names theirs."""
        rows = []
        for flat in nested.inner_records([outer], self._lists):
            json_line = _as_typed(flat) if is_json else None
            try:
                rows.append(self._row(self._cells(flat), line, flat, json_line))
            except BadRow as problem:
                rows.append(self.bad_row(line, problem, raw=json_line or flat))
        # Named by its texts, a group is the same in any file, and no two files share one by chance.
        group = f"record {text_hash(*(text for row in rows for text in row[:2])):016x}"
        return [row._replace(group=row.group or group) for row in rows]


def _as_typed(value: Any) -> str:
    """JSON in which numbers stay as they were typed."""
    if isinstance(value, dict):
        fields = (f"{_as_typed(name)}: {_as_typed(inner)}" for name, inner in value.items())
        return f"{{{', '.join(fields)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_typed, value))}]"
    if isinstance(value, JsonNumber):
        return value
    # Half of a surrogate pair can be written only as the escape that it was read from.
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _with_new_fields(records: Iterable[Flat]) -> Iterator[Flat]:
    seen: set[str] = set()
    for flat in records:
        filled = {name for name, value in flat.items() if not _is_nothing(value)}
        if filled - seen:
            seen |= filled
            yield flat


def _is_nothing(value: Any) -> bool:
    return value is None or (type(value) is list and not value)


def numbered(values: Iterable[Mapping[str, Any] | BadRow]) -> Iterator[Record]:
    return (Record(line, value) for line, value in enumerate(values, 1))


def is_missing(value: Any) -> bool:
    """None, pandas' NA, and the NaNs and NaTs, which alone differ from themselves."""
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    return not isinstance(value, Sized) and bool(value != value)


def cell_text(value: Any, what: str, takes_numbers: bool = True) -> str:
    if isinstance(value, str):
        return _checked(str(value), what)
    if is_missing(value):
        return ""
    if chats.is_list(value) and all(
        isinstance(item, str) and not isinstance(item, JsonNumber) for item in value
    ):
        return _checked(" ".join(filter(None, map(str.strip, value))), what)
    if isinstance(value, Sized) or not takes_numbers:
        raise BadRow(
            f"{what} holds {reprlib.repr(value)} ({type(value).__name__}), not text. Convert it "
            "to a string, or choose another column"
        )
    return json.dumps(value) if isinstance(value, bool) else str(value)


def _checked(text: str, what: str) -> str:
    try:
        if len(text.encode()) > MAX_LINE_BYTES:
            raise BadRow(f"{what} is longer than the limit of {MAX_LINE_BYTES:,} bytes")
    except UnicodeEncodeError:
        raise BadRow(f"{what} holds half of a surrogate pair, which is no character") from None
    return text
