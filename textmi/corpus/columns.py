"""Which of a table's columns hold the source, the target and the group."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from textmi.corpus.rows import BadRow, ReadOptions
from textmi.errors import TextmiError, option

MAX_NESTING = 32
_NOT_TEXT_NAMES = {"id", "idx", "index", "group", "url", "label", "score"}


class Columns(NamedTuple):
    source: str
    target: str
    group: str | None
    assumed: bool
    """The texts were chosen by their order alone."""


def find_name(wanted: str, names: Sequence[str]) -> str | None:
    """The column of that name; case and outer spaces count only where they tell two apart."""
    if wanted in names:
        return wanted
    return next((name for name in names if name.strip().casefold() == wanted.casefold()), None)


def find_column(wanted: str, names: Sequence[str]) -> str | None:
    """The column of that name, or else at that position from 1."""
    by_position = {str(place): name for place, name in enumerate(names, 1)}
    return find_name(wanted, names) or by_position.get(wanted)


def choose_columns(
    where: str, names: Sequence[str], text_names: Sequence[str], options: ReadOptions
) -> Columns:
    """What the flags name; else `source` and `target`; else the only two columns of text."""
    listing = f"Its columns are {', '.join(repr(name[:40]) for name in names[:30]) or 'none'}."

    def pick(wanted: str | None, usual: str, keyword: str) -> str | None:
        found = find_column(wanted, names) if wanted else find_name(usual, names)
        if wanted and found is None:
            raise TextmiError(f"{where} has no column {wanted!r} for {option(keyword)}. {listing}")
        return found

    source = pick(options.source_column, "source", "source_column")
    target = pick(options.target_column, "target", "target_column")
    group = pick(options.group, "group", "group")
    if not options.group and group in (source, target):
        group = None
    languages = [name for name in text_names if name.startswith("translation.")]
    free = [
        name
        for name in languages or text_names
        if name not in (source, target, group) and name.casefold() not in _NOT_TEXT_NAMES
    ]
    assumed = source is None and target is None
    if len(free) == [source, target].count(None):
        source, target = source or free.pop(0), target or free.pop(0)
    if source is None or target is None or source == target:
        raise TextmiError(
            f"Cannot tell which two columns of {where} hold the texts. {listing} Choose them with "
            f"{option('source_column')} and {option('target_column')}, by name or by position "
            "from 1."
        )
    return Columns(source, target, group, assumed)


def flatten(record: Mapping[str, Any], depth: int = 1) -> dict[str, Any]:
    """Nested fields under dotted names, such as `translation.de`."""
    if depth > MAX_NESTING:
        raise BadRow(f"the record is nested deeper than the limit of {MAX_NESTING} levels")
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": leaf for inner, leaf in flatten(value, depth + 1).items()}
            continue
        if isinstance(value, list):  # kept whole, but it counts towards the limit
            flatten({str(place): item for place, item in enumerate(value)}, depth + 1)
        flat[str(key)] = value
    return flat
