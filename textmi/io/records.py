"""From named columns to a pair: texts, labels and conversations."""

import json
import reprlib
import sys
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from textmi.io import chats
from textmi.io.chats import Turn
from textmi.io.columns import Columns, MissingColumn, choose_columns, flatten
from textmi.io.lines import MAX_LINE_BYTES
from textmi.io.options import ReadOptions
from textmi.io.rows import BadRow, JsonNumber, Reader, Row, joined

PREVIEW_RECORDS = 50
ARROW_BATCH_ROWS = 128

Flat = Mapping[str, Any]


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

    def _use(self, columns: Columns) -> None:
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
        target = self._side(flat, columns.target)
        if is_whole and target and isinstance(target, str):
            raise BadRow(f"{columns.target!r} holds text, and not a conversation")
        names = [name for name in columns.sources if not (is_whole and name == columns.target)]
        sides: list[Any] = [self._side(flat, name) for name in names]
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

    def _side(self, flat: Flat, name: str) -> str | list[Turn]:
        value = flat.get(name)
        if value is None and name in self._required and name not in flat:
            raise BadRow(f"the record has no field {name!r}. Add it, or choose another column")
        if not isinstance(value, str):
            if chats.is_turn(value) or chats.is_conversation(value):
                return chats.turns_of(value)
            if (names := self.label_names.get(name)) and isinstance(value, int):
                return names[value] if 0 <= value < len(names) else ""
        if self.options.labels and name == self._columns.target:
            return self.options.target_text(cell_text(value, repr(name)))
        return cell_text(value, repr(name), self.takes_numbers_as_text)


class RecordReader(Table):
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

    @abstractmethod
    def records(self) -> Iterator[Record]: ...

    def text_columns(self) -> Sequence[str] | None:
        """Those that may be a source or a target, if the format says."""
        return None

    def column_options(self) -> ReadOptions:
        """The user's choice of columns, with what the file itself says of them."""
        return self.options

    def _choose_columns(self, records: Sequence[Flat]) -> None:
        preview: dict[str, list[Any]] = {}
        for flat in records:
            for name, value in flat.items():
                preview.setdefault(name, []).append(value)
        self._use(choose_columns(self.name, preview, self.column_options(), self.text_columns()))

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
                row = self._row(flatten(value), line, value, json_line)
            except BadRow as problem:
                row = self.bad_row(line, problem, raw=json_line or value)
            yield row._replace(skipped=skipped) if skipped and not row.skipped else row


def _with_new_fields(records: Iterable[Flat]) -> Iterator[Flat]:
    seen: set[str] = set()
    for flat in records:
        if filled := {name for name in flat if flat[name] is not None} - seen:
            seen |= filled
            yield flat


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
