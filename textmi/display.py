"""How a result shows itself: as blocks, which become plain text or HTML."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from textwrap import fill
from typing import Any, NamedTuple, TextIO

from tabulate import tabulate

from textmi.errors import Notice


class Grid(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


Lines = Sequence[tuple[str, str]]
"""Each a label and its value."""
Block = str | Grid | Lines


class Shown:
    def _blocks(self) -> list[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join([as_text(self), *warning_lines(warnings_of(self))])

    def _repr_html_(self) -> str:
        return "".join(map(_html, [*self._blocks(), *warning_lines(warnings_of(self))]))

    def to_dict(self) -> dict[str, Any]:
        """The JSON object that the command prints."""
        return dict(vars(self))


def warnings_of(result: object) -> Sequence[Notice]:
    return getattr(result, "warnings", ())


def warning_lines(notices: Iterable[Notice]) -> list[str]:
    return [f"warning [{notice.code}]: {notice.message}" for notice in dict.fromkeys(notices)]


def as_text(result: Shown, screen: TextIO | None = None) -> str:
    """Gives it without its warnings. If `screen` is a terminal, long lines are wrapped to fit."""
    columns = shutil.get_terminal_size().columns if screen and screen.isatty() else None
    return "\n\n".join(_text(block, columns) for block in result._blocks())


def grid_text(grid: Grid, style: str = "simple") -> str:
    alignment = ["left", *["right"] * (len(grid.headings) - 1)]
    return tabulate(grid.rows, grid.headings, style, disable_numparse=True, colalign=alignment)


def interval(ends: Sequence[float] | None) -> str:
    return f"{ends[0]:.2f} to {ends[1]:.2f}" if ends else "none"


def bits_with_interval(bits: float, ends: Sequence[float] | None) -> str:
    if not ends:
        return f"{bits:.2f} bits a pair (no interval, as that needs two independent pairs)"
    return f"{bits:.2f} bits a pair (95% interval {interval(ends)})"


def list_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items())


def printable(name: str) -> str:
    """Users' text on one line, with no control codes for the terminal to obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)


def _text(block: Block, columns: int | None) -> str:
    if isinstance(block, str):
        return block
    if isinstance(block, Grid):
        return grid_text(block)
    width = max(len(label) for label, _ in block)
    lines = [f"{label:<{width}}  {value}" for label, value in block]
    if columns:
        lines = [_wrapped(line, columns, indent=width + 2) for line in lines]
    return "\n".join(lines)


def _wrapped(line: str, columns: int, indent: int) -> str:
    """A path or a signature stays in one piece, to be copied."""
    if " " not in line[indent:] or columns < 2 * indent:
        return line
    return fill(
        line,
        columns,
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _html(block: Block) -> str:
    if isinstance(block, str):
        return f'<p style="white-space: pre-wrap">{escape(block)}</p>'
    if isinstance(block, Grid):
        return str(grid_text(block, "html"))
    return str(tabulate(block, (), "html", disable_numparse=True)).replace(
        "<td>", '<td style="text-align: left">'
    )
