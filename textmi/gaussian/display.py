"""The table and the figure."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from textmi.errors import TextmiError
from textmi.files import atomic_path, check_output
from textmi.gaussian.experiment import BATCH_SAMPLES, Outcome, true_nats

Outcomes = Mapping[float, Mapping[str, Outcome]]
"""By correlation, then by estimator."""
PLOT_FORMATS = (".png", ".svg", ".pdf")
SMOOTHING_STEPS = 25


def as_json(outcomes: Outcomes) -> dict[str, Any]:
    rows = [
        {
            "rho": rho,
            "true_nats": true_nats(rho),
            "nats": {name: outcome.nats for name, outcome in row.items()},
            "diverged": [name for name, outcome in row.items() if outcome.nats is None],
        }
        for rho, row in outcomes.items()
    ]
    return {"rows": rows}


def as_text(outcomes: Outcomes) -> str:
    rows = [
        {"rho": row["rho"], "truth": row["true_nats"], **row["nats"]}
        for row in as_json(outcomes)["rows"]
    ]
    table = tabulate(rows, "keys", floatfmt=("g", *[".2f"] * len(rows[0])), missingval="diverged")
    return f"{table}\n\nIn nats. ln {BATCH_SAMPLES} = {math.log(BATCH_SAMPLES):.2f}."


def check_plot_output(path: Path) -> None:
    check_output(path, [])
    if path.suffix.lower() not in PLOT_FORMATS:
        raise TextmiError(f"Cannot write {path}: its name must end in {', '.join(PLOT_FORMATS)}.")


def save_plot(outcomes: Outcomes, path: Path) -> None:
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
    with atomic_path(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=110)
