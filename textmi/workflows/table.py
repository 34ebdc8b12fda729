"""Runs side by side, in the form of the paper's Table 2."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import TypeAdapter

from textmi.estimate.result import Estimate
from textmi.notice import Notice
from textmi.runs.stored import StoredRun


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


class RunRows(NamedTuple):
    rows: list[TableRow]
    warnings: tuple[Notice, ...]

    def to_dict(self) -> dict[str, Any]:
        rows = [row._asdict() for row in self.rows]
        return {"rows": TypeAdapter(Any).dump_python(rows, mode="json")}


def table(folders: Sequence[Path], *, paper: bool) -> RunRows:
    rows, notices = [], []
    runs = [StoredRun(folder, torch.device("cpu")) for folder in folders]
    names = [run.name for run in runs]
    for folder, run in zip(folders, runs, strict=True):
        label = run.name if names.count(run.name) == 1 else str(folder)
        rows.append(run_row(label, "real", run.estimate))
        if (checked := run.sanity) and checked.shuffled:
            rows.append(run_row(label, "shuffled", checked.shuffled))
        else:
            message = f"For its shuffled row, run `textmi sanity {folder}`."
            notices.append(Notice("no_control", message))
    return RunRows([*rows, *(PAPER_ROWS if paper else ())], tuple(notices))
