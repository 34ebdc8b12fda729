"""Runs side by side, in the form of the paper's Table 2."""

import csv
import io
import math
import re
from typing import Any, NamedTuple

from textmi.corpus.writing import spreadsheet_cell
from textmi.estimate.result import Estimate
from textmi.presentation.text import FIGURE_HEADINGS, columns, interval, printable


class TableRow(NamedTuple):
    name: str
    pairing: str
    h_x_bits: float | None
    h_x_given_y_bits: float | None
    mi_bits: float
    ci95_bits: tuple[float, float] | None = None
    pairs: int | None = None
    signature: str | None = None


def run_row(name: str, pairing: str, result: Estimate) -> TableRow:
    return TableRow(name, pairing, *(getattr(result, key) for key in TableRow._fields[2:]))


_BITS_PER_NAT = 1 / math.log(2)
# Table 2, with the cross-entropies of appendix D.
PAPER_ROWS = (
    TableRow("paper: articles", "real", 1131.74 * _BITS_PER_NAT, 1048.33 * _BITS_PER_NAT, 120.34),
    TableRow("paper: articles", "shuffled", None, None, -2.38),
    TableRow("paper: translations", "real", 81.73 * _BITS_PER_NAT, 43.80 * _BITS_PER_NAT, 54.72),
    TableRow("paper: translations", "shuffled", None, None, -2.64),
)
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


def as_json(rows: list[TableRow]) -> dict[str, Any]:
    return {"rows": [row._asdict() for row in rows]}


def as_csv(rows: list[TableRow]) -> str:
    out = io.StringIO()
    table = csv.writer(out, lineterminator="\n")
    table.writerow([*TableRow._fields[:5], "ci95_low_bits", "ci95_high_bits", "pairs", "signature"])
    for row in rows:
        cells = (printable(row.name), *row[1:5], *(row.ci95_bits or (None, None)), *row[6:])
        table.writerow(map(spreadsheet_cell, cells))
    return out.getvalue().removesuffix("\n")


def as_text(rows: list[TableRow], style: str) -> str:
    """`style` is text, markdown or latex."""
    escape, layout = {
        "text": (str, "simple"),
        "markdown": (lambda cell: re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", cell), "pipe"),
        "latex": (lambda cell: cell.translate(str.maketrans(_LATEX)), "latex_raw"),
    }[style]
    headings, *cells = (
        [escape(cell) for cell in line]
        for line in [("Run", "Pairing", *FIGURE_HEADINGS), *map(_cells, rows)]
    )
    return columns(cells, headings, layout)


def _cells(row: TableRow) -> list[str]:
    bits = ("" if value is None else f"{value:.2f}" for value in row[2:5])
    ends = interval(row.ci95_bits) if row.ci95_bits else ""
    return [printable(row.name), row.pairing, *bits, ends, f"{row.pairs:,}" if row.pairs else ""]
