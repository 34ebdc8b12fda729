"""Runs side by side, in the form of the paper's Table 2."""

import csv
import io
import json
import re
from typing import Any, NamedTuple, Self

from pydantic import TypeAdapter

from textmi.display import Grid, grid_text, interval, printable
from textmi.errors import Notice
from textmi.estimate.result import FIGURE_HEADINGS
from textmi.io.writing import spreadsheet_cell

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


class TableRow(NamedTuple):
    name: str
    pairing: str
    h_x_bits: float | None
    h_x_given_y_bits: float | None
    mi_bits: float
    ci95_bits: tuple[float, float] | None = None
    pairs: int | None = None
    signature: str | None = None
    family: str | None = None
    given: str | None = None
    train_pairs: int | None = None


class Table(str):
    """Runs side by side, as a string in the format that was asked for."""

    _rows: list[TableRow]
    warnings: tuple[Notice, ...]

    @classmethod
    def of(cls, rows: list[TableRow], warnings: tuple[Notice, ...], style: str) -> Self:
        if style == "json":
            table = cls(json.dumps(_as_dict(rows)))
        else:
            table = cls(as_csv(rows) if style == "csv" else as_text(rows, style))
        table._rows, table.warnings = rows, warnings
        return table

    def to_dict(self) -> dict[str, Any]:
        return _as_dict(self._rows)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """In a notebook, its lines and not a quoted string."""
        printer.text(str(self))


def _as_dict(rows: list[TableRow]) -> dict[str, Any]:
    return {"rows": TypeAdapter(Any).dump_python([row._asdict() for row in rows], mode="json")}


def as_csv(rows: list[TableRow]) -> str:
    out = io.StringIO()
    table = csv.writer(out, lineterminator="\n")
    table.writerow(
        [
            *TableRow._fields[:5],
            "ci95_low_bits",
            "ci95_high_bits",
            "pairs",
            "signature",
            "train_pairs",
        ]
    )
    for row in rows:
        cells = (
            printable(row.name),
            *row[1:5],
            *(row.ci95_bits or (None, None)),
            *row[6:8],
            row.train_pairs,
        )
        table.writerow(map(spreadsheet_cell, cells))
    return out.getvalue().removesuffix("\n")


def as_text(rows: list[TableRow], style: str) -> str:
    """`style` is text, markdown or latex."""
    escape, layout = {
        "text": (str, "simple"),
        "markdown": (lambda cell: re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", cell), "pipe"),
        "latex": (lambda cell: cell.translate(str.maketrans(_LATEX)), "latex_raw"),
    }[style]
    lines = [["Run", "Pairing", *FIGURE_HEADINGS, "Trained on"], *map(_cells, rows)]
    for key, fewest in (("family", 2), ("given", 1)):
        values = [getattr(row, key) for row in rows]
        if len({*values} - {None}) >= fewest:
            for line, value in zip(lines, [key.title(), *values], strict=True):
                line.insert(2, printable(value or ""))
    headings, *cells = ([escape(cell) for cell in line] for line in lines)
    text = grid_text(Grid(headings, cells), layout)
    if style != "latex":
        return text
    # A signature is longer than a column of a paper is wide, so it may break at any of its parts.
    notes = [
        escape(f"{printable(row.name)}: {row.signature}").replace(
            _LATEX["|"], _LATEX["|"] + r"\allowbreak "
        )
        for row in rows
        if row.signature and row.pairing == "real"
    ]
    return "\n".join([text, *(rf"\par{{\footnotesize\raggedright {note}\par}}" for note in notes)])


def _cells(row: TableRow) -> list[str]:
    bits = ("" if value is None else f"{value:.2f}" for value in row[2:5])
    ends = interval(row.ci95_bits) if row.ci95_bits else ""
    return [
        printable(row.name),
        row.pairing,
        *bits,
        ends,
        *(f"{count:,}" if count else "" for count in (row.pairs, row.train_pairs)),
    ]
