"""Figures saved as files."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from textmi.errors import TextmiError
from textmi.io.files import atomic_path
from textmi.presentation.results import printable
from textmi.runs.outputs import check_output
from textmi.workflows.table import TableRow

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOT_FORMATS = (".png", ".svg", ".pdf")
_COLOURS = {"real": "#1f6fb2", "shuffled": "#c8571b"}


def check_plot_output(path: Path) -> None:
    check_output(path, [])
    if path.suffix.lower() not in PLOT_FORMATS:
        raise TextmiError(f"Cannot write {path}: its name must end in {', '.join(PLOT_FORMATS)}.")


def save_figure(figure: "Figure", path: Path) -> None:
    with atomic_path(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=110)


def runs_figure(rows: Sequence[TableRow]) -> "Figure":
    """A line for each run, with its estimate and its control."""
    from matplotlib.figure import Figure

    names = list(dict.fromkeys(row.name for row in rows))
    figure = Figure((6.4, 1.3 + 0.4 * len(names)), layout="constrained")
    axes = figure.subplots()
    for pairing, colour in _COLOURS.items():
        own = [row for row in rows if row.pairing == pairing]
        bits, places = [row.mi_bits for row in own], [names.index(row.name) for row in own]
        halves = [row.ci95_bits[1] - row.mi_bits if row.ci95_bits else 0 for row in own]
        if own:
            axes.errorbar(
                bits, places, xerr=halves, fmt="o", ms=4, capsize=4, color=colour, label=pairing
            )
    axes.set_yticks(range(len(names)), map(printable, names), parse_math=False)
    axes.set(xlabel="Bits a pair, with 95% intervals", ylim=(len(names) - 0.5, -0.5))
    axes.axvline(0, color="0.6", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, loc="outside upper right", ncols=2)
    return figure
