"""The paper's Table 1 and Figure 2."""

import math
from pathlib import Path

import numpy as np

from textmi.display import Block, Grid, blocks_of
from textmi.presentation.plots import save_figure
from textmi.synthetic.gaussians import BATCH_SAMPLES, Outcome, true_nats
from textmi.workflows.gaussian import Gaussians

SMOOTHING_STEPS = 25


@blocks_of.register
def _(result: Gaussians) -> list[Block]:
    rows = [
        [f"{rho:g}", f"{true_nats(rho):.2f}", *map(_cell, row.values())]
        for rho, row in result.outcomes.items()
    ]
    names = next(iter(result.outcomes.values()))
    note = f"In nats. ln {BATCH_SAMPLES} = {math.log(BATCH_SAMPLES):.2f}."
    return [Grid(["rho", "truth", *names], rows), note]


def _cell(outcome: Outcome) -> str:
    return "diverged" if outcome.nats is None else f"{outcome.nats:.2f}"


def save_plot(result: Gaussians, path: Path) -> None:
    from matplotlib.figure import Figure

    outcomes = result.outcomes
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
    save_figure(figure, path)
