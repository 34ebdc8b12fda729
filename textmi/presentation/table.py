"""Runs side by side, in the form of the paper's Table 2."""

import csv
import io
import json
import re
from typing import Any, Self

from textmi.display import Grid, grid_text
from textmi.errors import Notice
from textmi.io.writing import spreadsheet_cell
from textmi.presentation.results import FIGURE_HEADINGS, interval, printable
from textmi.workflows.table import RunRows, TableRow

_LATEX = {c: f"\\{c}" for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",  # after the \\ that ends a row, [ and * would be read as its options
    "*": "{*}",
}


FORMATS = ("text", "markdown", "latex", "csv", "json")


class Table(str):
    """Runs side by side, as a string in the format that was asked for."""

    _runs: RunRows

    @classmethod
    def of(cls, runs: RunRows, style: str) -> Self:
        if style == "json":
            table = cls(json.dumps(runs.to_dict()))
        else:
            table = cls(as_csv(runs.rows) if style == "csv" else as_text(runs.rows, style))
        table._runs = runs
        return table

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return self._runs.warnings

    def to_dict(self) -> dict[str, Any]:
        return self._runs.to_dict()

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """In a notebook, its lines and not a quoted string."""
        printer.text(str(self))


def as_csv(rows: list[TableRow]) -> str:
    out = io.StringIO()
    table = csv.writer(out, lineterminator="\n")
    table.writerow([*TableRow._fields[:5], "ci95_low_bits", "ci95_high_bits", "pairs", "signature"])
    for row in rows:
        cells = (printable(row.name), *row[1:5], *(row.ci95_bits or (None, None)), *row[6:8])
        table.writerow(map(spreadsheet_cell, cells))
    return out.getvalue().removesuffix("\n")


def as_text(rows: list[TableRow], style: str) -> str:
    """`style` is text, markdown or latex."""
    escape, layout = {
        "text": (str, "simple"),
        "markdown": (lambda cell: re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", cell), "pipe"),
        "latex": (lambda cell: cell.translate(str.maketrans(_LATEX)), "latex_raw"),
    }[style]
    lines = [["Run", "Pairing", *FIGURE_HEADINGS], *map(_cells, rows)]
    for key, fewest in (("family", 2), ("given", 1)):
        values = [getattr(row, key) for row in rows]
        if len({*values} - {None}) >= fewest:
            for line, value in zip(lines, [key.title(), *values], strict=True):
                line.insert(2, printable(value or ""))
    headings, *cells = ([escape(cell) for cell in line] for line in lines)
    return grid_text(Grid(headings, cells), layout)


def _cells(row: TableRow) -> list[str]:
    bits = ("" if value is None else f"{value:.2f}" for value in row[2:5])
    ends = interval(row.ci95_bits) if row.ci95_bits else ""
    return [printable(row.name), row.pairing, *bits, ends, f"{row.pairs:,}" if row.pairs else ""]
