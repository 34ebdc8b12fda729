"""Figures saved as files."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from textmi.display import printable
from textmi.io.files import atomic_path
from textmi.report import BLUE, ORANGE
from textmi.report.table import TableRow
from textmi.synthetic.gaussians import BATCH_SAMPLES, Outcome, true_nats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SMOOTHING_STEPS = 25
_COLOURS = {"real": BLUE, "shuffled": ORANGE}
SCORE_NAMES = {
    "explained_share": "Share of the target's bits that its source explains",
    "unsupported_bits": "Bits left on words that the source does not hold",
    "pmi_bits": "Bits that the source saves",
    "pmi_bits_per_token": "Bits that the source saves, a token",
    "h_x_bits": "Bits of the target without its source",
    "h_x_given_y_bits": "Bits of the target with its source",
}
MAX_HISTOGRAMS, MAX_BINS, LEGEND_CHARACTERS = 8, 50, 30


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


def scores_figure(score: str, parts: Mapping[str, NDArray[np.float64]]) -> "Figure":
    """Draws a histogram for each of the largest parts. NaN is passed over."""
    from textmi.report.figure import ShownFigure

    scored = {name: values[~np.isnan(values)] for name, values in parts.items()}
    largest = sorted(scored, key=lambda name: -len(scored[name]))[:MAX_HISTOGRAMS]
    shown = {name: values for name, values in scored.items() if name in largest and len(values)}
    every = np.concatenate([np.empty(0), *shown.values()])
    edges = np.histogram_bin_edges(every, int(np.clip(2 * len(every) ** 0.5, 1, MAX_BINS)))
    figure = ShownFigure((6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    patches = [
        axes.stairs(np.histogram(values, edges)[0], edges, fill=True, alpha=0.6)
        for values in shown.values()
    ]
    axes.set(xlabel=SCORE_NAMES[score], ylabel="Pairs")
    axes.spines[["top", "right"]].set_visible(False)
    if len(parts) > 1:
        names = [printable(name)[:LEGEND_CHARACTERS] or "(none)" for name in shown]
        title = f"The {len(shown)} largest of {len(parts):,}" if len(parts) > len(shown) else None
        legend = figure.legend(
            patches, names, title=title, frameon=False, loc="outside right upper"
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def gaussians_figure(outcomes: Mapping[float, Mapping[str, Outcome]]) -> "Figure":
    """The paper's Figure 2."""
    from matplotlib.figure import Figure

    figure = Figure((4 * len(outcomes) + 1.5, 3.4), layout="constrained")
    panels = figure.subplots(1, len(outcomes), squeeze=False)[0]
    for axes, (rho, row) in zip(panels, outcomes.items(), strict=True):
        for name, outcome in row.items():
            steps = np.arange(0, len(outcome.training_nats), SMOOTHING_STEPS)
            medians = [np.median(outcome.training_nats[s : s + SMOOTHING_STEPS]) for s in steps]
            axes.plot(steps, medians, label=name, linewidth=1.2)
        axes.axhline(true_nats(rho), color="black", linestyle="--", label="truth")
        axes.axhline(math.log(BATCH_SAMPLES), color="grey", linestyle=":", label="ln N")
        top = 1.15 * max(true_nats(rho), math.log(BATCH_SAMPLES))
        axes.set(title=f"ρ = {rho:g}", xlabel="Step", ylabel="Nats", ylim=(0, top))
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside right center", frameon=False)
    return figure
