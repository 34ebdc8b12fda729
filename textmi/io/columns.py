"""Which of a table's columns hold the source, the target and the group."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from textmi.errors import Notice, TextmiError, option
from textmi.io.options import ReadOptions
from textmi.io.rows import BadRow

MAX_NESTING = 32
MAX_LABEL_VALUES = 10
INSTRUCTION, LABEL = "instruction", "label"
_LABEL = re.compile(r"\S{1,40}( \S{1,20}){0,2}")
_NOT_TEXT_NAMES = {"id", "idx", "index", "group", "url", "label", "score"}


class Columns(NamedTuple):
    sources: tuple[str, ...]
    target: str
    """The same as the source where one column holds a whole conversation, or the only text."""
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


def pick_column(where: str, names: Sequence[str], wanted: str | None, keyword: str) -> str | None:
    found = find_column(wanted, names) if wanted else None
    if wanted and found is None:
        raise TextmiError(f"{where} has no column {wanted!r} for {option(keyword)}. {_list(names)}")
    return found


def choose_columns(
    where: str, names: Sequence[str], text_names: Sequence[str], options: ReadOptions
) -> Columns:
    """The first that fits: the flags', `source` and `target`, an instruction's, the only two."""
    named = [pick_column(where, names, name, "source_column") for name in options.source_columns]
    sources = [name for name in named if name]
    target = pick_column(where, names, options.target_column, "target_column")
    group = pick_column(where, names, options.group, "group") or find_name("group", names)
    given = pick_column(where, names, options.given_column, "given_column")
    usual_sources, usual_target = _usual_columns(names)
    usual_sources = [name for name in usual_sources if name != given]
    if options.labels:
        usual_target = usual_target or find_name(LABEL, names)
    if not sources:
        sources = [] if target in usual_sources[:1] else [n for n in usual_sources if n != target]
    if not target and usual_target not in sources:
        target = usual_target
    if not options.group and group in (*sources, target):
        group = None
    free = [name for name in text_names if name not in (*sources, target, group, given)]
    if options.context and not sources and (target or len(free) == 1):
        return Columns((target or free[0],), target or free[0], group, False)
    lacking = (not sources) + (target is None)
    if len(free) == lacking:
        sources, target = sources or [free.pop(0)], target or free.pop(0)
    if not sources or target is None or target in sources:
        raise TextmiError(
            f"Cannot tell which two columns of {where} hold the texts. {_list(names)} Choose them "
            f"with {option('source_column')} and {option('target_column')}, by name or by position "
            "from 1."
        )
    return Columns(tuple(sources), target, group, assumed=lacking == 2)


def likely_texts(names: Sequence[str]) -> list[str]:
    """Of the columns that hold strings, those that may be a source or a target."""
    languages = [name for name in names if name.startswith("translation.")]
    return languages or [name for name in names if name.casefold() not in _NOT_TEXT_NAMES]


def _usual_columns(names: Sequence[str]) -> tuple[list[str], str | None]:
    source, target = find_name("source", names), find_name("target", names)
    instruction = find_name(INSTRUCTION, names)
    reply = find_name("output", names) or find_name("response", names)
    if instruction and reply and not (source and target):
        # Records often leave out an empty input, so the first few may have none.
        given = find_name("input", names) or find_name("context", names) or "input"
        return [instruction, given], reply
    return [source] if source else [], target


def unlikely_texts(
    where: str, columns: Columns, cells: Mapping[str, Sequence[str]], options: ReadOptions
) -> Iterator[Notice]:
    """A column that was taken for its name alone, but holds an origin or a language code."""
    taken = {"source": columns.sources[0], "target": columns.target}
    flags = {"source": options.source_column, "target": options.target_column}
    taken = {side: name for side, name in taken.items() if name.strip().casefold() == side}
    distinct = {name: {*map(str.strip, texts)} - {""} for name, texts in cells.items()}
    others = [n for n in cells if n not in taken.values() and n.casefold() not in _NOT_TEXT_NAMES]
    for side, name in taken.items():
        values = distinct.get(name, set())
        # A target may well be a label, so it is doubted only beside a column that is not used.
        rivals = [n for n in others if side == "source" or n not in columns.sources]
        if (
            not flags[side]
            and 0 < len(values) <= MAX_LABEL_VALUES
            and all(map(_LABEL.fullmatch, values))
            and any(len(distinct[rival]) > len(values) for rival in rivals)
        ):
            shown = ", ".join(map(repr, sorted(values)))
            yield Notice(
                "few_distinct_texts",
                f"{where}: the column {name!r} was taken as the {side}, but its first rows have "
                f"too few distinct values to be a text ({shown}). The other "
                f"columns are {', '.join(map(repr, others[:30]))}. Choose with --{side}-column.",
            )


def joined(texts: Iterable[str]) -> str:
    """Several texts as one, with a blank line between those that are not empty."""
    return "\n\n".join(text for text in texts if text.strip())


def _list(names: Sequence[str]) -> str:
    return f"Its columns are {', '.join(repr(name[:40]) for name in names[:30]) or 'none'}."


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
