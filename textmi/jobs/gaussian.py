"""The paper's Table 1: estimators on Gaussians whose mutual information is known."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from textmi.display import Block, Grid, Shown
from textmi.errors import TextmiError, option
from textmi.jobs.options import GaussianOptions
from textmi.report.plots import gaussians_figure, save_figure
from textmi.runs.outputs import check_plot_output
from textmi.synthetic import ESTIMATORS
from textmi.synthetic.gaussians import BATCH_SAMPLES, Outcome, run_estimator, true_nats


@dataclass(frozen=True, repr=False)
class Gaussians(Shown):
    outcomes: Mapping[float, Mapping[str, Outcome]]
    """By correlation, then by estimator."""

    def to_dict(self) -> dict[str, Any]:
        rows = [
            {
                "rho": rho,
                "true_nats": true_nats(rho),
                "nats": {name: outcome.nats for name, outcome in row.items()},
                "diverged": [name for name, outcome in row.items() if outcome.nats is None],
            }
            for rho, row in self.outcomes.items()
        ]
        return {"rows": rows}

    def _blocks(self) -> list[Block]:
        rows = [
            [f"{rho:g}", f"{true_nats(rho):.2f}", *map(_cell, row.values())]
            for rho, row in self.outcomes.items()
        ]
        names = next(iter(self.outcomes.values()))
        note = f"In nats. ln {BATCH_SAMPLES} = {math.log(BATCH_SAMPLES):.2f}."
        return [Grid(["rho", "truth", *names], rows), note]


def _cell(outcome: Outcome) -> str:
    return "diverged" if outcome.nats is None else f"{outcome.nats:.2f}"


def gaussian(options: GaussianOptions) -> Gaussians:
    given = options.estimators
    names = [given] if isinstance(given, str) else [*dict.fromkeys(given)]
    if unknown := [name for name in names if name not in ESTIMATORS]:
        raise TextmiError(
            f"In {option('estimators')}, {unknown[0]!r} is not one of {', '.join(ESTIMATORS)}."
        )
    if options.plot:
        check_plot_output(Path(options.plot), options.overwrite)
    with torch.inference_mode(False), torch.enable_grad():
        outcomes = {
            rho: {name: run_estimator(name, rho, options.steps, options.seed) for name in names}
            for rho in options.rho
        }
    if options.plot:
        save_figure(gaussians_figure(outcomes), Path(options.plot))
    return Gaussians(outcomes)
