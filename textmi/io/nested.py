"""Columns that lie inside a record's lists: `lines.de` of each item, and `answers.0` of one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from textmi.errors import TextmiError
from textmi.io.chats import holds_records, is_list
from textmi.io.columns import find_name, flatten, listed

EVERY_ITEM = "*"
"""In place of a position, it stands for the list's texts, joined."""
Flat = Mapping[str, Any]


def lists_on_the_way(where: str, columns: Sequence[str], records: Sequence[Flat]) -> list[str]:
    """The lists of records that those columns lie in, from the outermost to the innermost."""
    lists: list[str] = []
    while True:
        entered = {
            name: None
            for flat in inner_records(records, lists)
            for name, value in flat.items()
            if any(_lies_in_items(column, name) for column in columns) and holds_records(value)
        }
        if not entered:
            return lists
        if len(entered) > 1:
            raise TextmiError(
                f"In {where}, the columns lie in different lists, {listed(entered)}, whose items "
                f"need not belong together. Take one item of either, as in {min(entered)}.0.FIELD."
            )
        lists.extend(entered)


def _lies_in_items(column: str, name: str) -> bool:
    if not column.casefold().startswith(f"{name.casefold()}."):
        return False
    return not _is_position(column[len(name) + 1 :].partition(".")[0])


def _is_position(step: str) -> bool:
    return step == EVERY_ITEM or (step.isdecimal() and len(step) < 10)


def inner_records(records: Iterable[Flat], lists: Sequence[str]) -> Iterator[Flat]:
    """Each item of the innermost list, with the fields of the records around it.

    A record whose list is empty gives one without the inner fields, so that it is still counted.
    """
    if not lists:
        yield from records
        return
    name = lists[0]
    for flat in records:
        outer = dict(flat)
        items = _items(outer.pop(name, None))
        inner = (outer | flatten({name: item}) for item in items) if items else [outer]
        yield from inner_records(inner, lists[1:])


def _items(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if is_list(value) else [value]


def has_position(column: str) -> bool:
    return any(map(_is_position, column.split(".")[1:]))


def with_positions(flat: Flat, columns: Iterable[str]) -> Flat:
    """The record, and those of the columns that name one item of a list, such as `answers.0.text`.

    A position past the list's end gives None.
    """
    cells = dict(flat)
    for column in columns:
        for cell in _cells_at(flat, column):
            cells[column] = cell
    return cells


def _cells_at(flat: Flat, column: str) -> list[Any]:
    """The one cell of that name, or none if the record has no such list or field."""
    if name := find_name(column, flat):
        return [flat[name]]
    steps = column.split(".")
    for place, step in enumerate(steps[1:], 1):
        name = find_name(".".join(steps[:place]), flat) if _is_position(step) else None
        if name is None:
            continue
        items, rest = _items(flat[name]), ".".join(["item", *steps[place + 1 :]])
        if step == EVERY_ITEM:
            return [[cell for item in items for cell in _cells_at(flatten({"item": item}), rest)]]
        if int(step) >= len(items):
            return [None]
        return _cells_at(flatten({"item": items[int(step)]}), rest)
    return []
