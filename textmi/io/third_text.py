"""Corpora with a third text, Z: from a column, from a file, or from the rows before."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from textmi.errors import TextmiError, option
from textmi.io.columns import flatten, pick_column
from textmi.io.records import cell_text
from textmi.io.rows import BadRow, Reader, Row, View, clean


def given_in_column(base: Reader, wanted: str) -> Reader:
    """An empty cell is a text like any other, and its row is scored."""
    first = next((row for row in base if not row.skipped), None)
    if first is None:
        return base
    if len(base.text_names) < 2:
        raise TextmiError(
            f"{base.name} have no columns. Give the third text as a third file, and its position "
            f"as {option('given_column', '3')}."
        )
    name = pick_column(base.name, list(flatten(first.fields)), wanted, "given_column") or wanted
    if name in base.text_names:
        raise TextmiError(
            f"{name!r} cannot be the given text and also the source or the target. Choose those "
            f"with {option('source_column')} and {option('target_column')}."
        )

    def rows() -> Iterator[Row]:
        for row in base:
            try:
                text = "" if row.skipped else cell_text({name: None} | flatten(row.fields), name)
                yield row._replace(given=clean(text))
            except BadRow as problem:
                yield base.bad_row(row.line, problem)

    return View(base, rows)


def given_in_file(base: Reader, third: Reader) -> Reader:
    """`third` has the given texts as its sources, beside the same targets."""

    def rows() -> Iterator[Row]:
        others = iter(third)
        for row in base:
            other = next(others, None)
            if other and other.skipped == "bad_row":
                yield other
            else:
                yield row._replace(given=other.source if other else "")

    view = View(base, rows)
    view.paths = (*base.paths, *third.paths)
    return view


def with_context(base: Reader, count: int, *, has_targets: bool) -> Reader:
    """The targets of up to `count` rows before become the source, and the source becomes Z.

    Context stops at the edge of a group, and at a row with no target, such as a blank line.
    """

    def rows() -> Iterator[Row]:
        before: deque[str] = deque(maxlen=count)
        group = None
        for row in base:
            target, given = (row.target, row.source) if has_targets else (row.source, None)
            if row.group != group:
                before.clear()
            skipped = row.skipped if has_targets or not target else None
            yield row._replace(
                source=" ".join(before),
                target=target,
                given=given,
                skipped=skipped or (None if before else "no_context"),
            )
            before.append(target) if target else before.clear()
            group = row.group

    return View(base, rows)


def regrouped(base: Reader, word: str) -> Reader:
    """By the column named `word`, if the corpus has one. Otherwise with no groups at all."""
    view = View(base, lambda: (row._replace(group=_cell(row, word)) for row in base))
    view.options = replace(base.options, group=word)
    return view


def _cell(row: Row, name: str) -> str | None:
    return None if row.fields.get(name) is None else str(row.fields[name])
