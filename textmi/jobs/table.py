"""Runs side by side, in the form of the paper's Table 2."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path

import torch

from textmi.errors import Notice
from textmi.estimate.pairing import pair_up
from textmi.estimate.result import Estimate
from textmi.jobs.options import TableOptions
from textmi.report.plots import runs_figure, save_figure
from textmi.report.table import Table, TableRow
from textmi.runs.folder import SPLITS
from textmi.runs.outputs import check_plot_output
from textmi.runs.stored import StoredRun


def run_row(name: str, pairing: str, result: Estimate, run: StoredRun) -> TableRow:
    return TableRow(
        name=name,
        pairing=pairing,
        h_x_bits=result.h_x_bits,
        h_x_given_y_bits=result.h_x_given_y_bits,
        mi_bits=result.mi_bits,
        ci95_bits=result.ci95_bits,
        pairs=result.pairs,
        signature=result.signature,
        family=run.config.family,
        given=result.given,
        train_pairs=run.train_pairs,
    )


SAME_BITS = 0.005  # less does not show in two decimals
_BITS_PER_NAT = 1 / math.log(2)
# Table 2, with the cross-entropies of appendix D.
PAPER_ROWS = (
    TableRow("paper: articles", "real", 1131.74 * _BITS_PER_NAT, 1048.33 * _BITS_PER_NAT, 120.34),
    TableRow("paper: articles", "shuffled", None, None, -2.38),
    TableRow("paper: translations", "real", 81.73 * _BITS_PER_NAT, 43.80 * _BITS_PER_NAT, 54.72),
    TableRow("paper: translations", "shuffled", None, None, -2.64),
)


def table(options: TableOptions) -> Table:
    given = options.runs
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    folders = [Path(run) if isinstance(run, str | os.PathLike) else run.path for run in listed]
    if options.plot:
        check_plot_output(Path(options.plot), options.overwrite)
    rows, notices = [], []
    runs = [StoredRun(folder, torch.device("cpu")) for folder in folders]
    names = [run.name for run in runs]
    for folder, run in _best_first(list(zip(folders, runs, strict=True))):
        label = run.name if names.count(run.name) == 1 else str(folder)
        rows.append(run_row(label, "real", run.estimate, run))
        if (checked := run.sanity) and checked.shuffled:
            rows.append(run_row(label, "shuffled", checked.shuffled, run))
        else:
            message = f"For its shuffled row, run `textmi sanity {folder}`."
            notices.append(Notice("no_control", message))
    notices += _about_marginals(runs)
    if options.paper:
        rows += PAPER_ROWS
    if options.plot:
        save_figure(runs_figure(rows), Path(options.plot))
    return Table.of(rows, tuple(notices), options.format)


def _best_first(runs: list[tuple[Path, StoredRun]]) -> list[tuple[Path, StoredRun]]:
    """Runs of different families on one test split go together, lowest cross-entropies first."""
    tests = [run.manifest.data["test"] for _, run in runs]

    def place(number: int) -> tuple[int, float]:
        rivals = [run for (_, run), test in zip(runs, tests, strict=True) if test == tests[number]]
        if len({run.config.family for run in rivals}) == 1:
            return number, 0.0
        estimate = runs[number][1].estimate
        return tests.index(tests[number]), estimate.h_x_bits + estimate.h_x_given_y_bits

    return [runs[number] for number in sorted(range(len(runs)), key=place)]


def _about_marginals(runs: Sequence[StoredRun]) -> Iterator[Notice]:
    """Runs with the same test targets and other sources should differ only in H(X|Y)."""
    tests = {run: run.split("test") for run in runs if (run.folder / SPLITS).is_dir()}
    for one, other in combinations(tests, 2):
        gap_bits = abs(one.estimate.h_x_bits - other.estimate.h_x_bits)
        pairing = pair_up(tests[one], tests[other]) if gap_bits > SAME_BITS else None
        if pairing and pairing.shared == "targets":
            yield Notice(
                "marginals_differ",
                f"{one.name} and {other.name} have the same targets, but their H(X) differ by "
                f"{gap_bits:.2f} bits, which is the models' noise and is in the gap between their "
                "estimates. `textmi compare` on the two runs leaves it out.",
            )
