"""The report's charts, as SVG. No text of the user's goes into them."""

import io
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

from textmi.estimate.sanity import CurvePoint
from textmi.estimate.scores import ScoredRows
from textmi.report import BLUE, GREY, ORANGE
from textmi.scorer import ROLES

HISTOGRAM_BINS = 50
MAX_BANDS = 40
MIN_BAND_PAIRS = 20
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "textmi"}


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure((4.6, 3.0), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(axis="y", color="#e6e8eb")
    axes.set_axisbelow(True)
    return axes


def _svg(axes: Axes) -> str:
    axes.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
    out = io.StringIO()
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        blank = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        axes.figure.savefig(out, format="svg", metadata=blank)  # type: ignore[union-attr]
    return out.getvalue()[out.getvalue().index("<svg") :]


def training_curves(history: Sequence[dict[str, float]], names: Sequence[str]) -> str:
    axes = _axes("Epoch", "Bits a pair")
    epochs = [entry["epoch"] for entry in history]
    for role, name, colour in zip(ROLES, names, (GREY, BLUE), strict=True):
        valid, train = ([e[f"{part}_{role}_bits"] for e in history] for part in ("valid", "train"))
        axes.plot(epochs, valid, "o-", color=colour, markersize=3, label=name)
        axes.plot(epochs, train, "--", color=colour, linewidth=1)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _svg(axes)


def learning_curve(curve: Sequence[CurvePoint]) -> str:
    axes = _axes("Training pairs", "Bits a pair")
    pairs, found = [point.train_pairs for point in curve], [point.estimate for point in curve]
    low, high = np.transpose([e.ci95_bits or (e.mi_bits, e.mi_bits) for e in found])
    axes.plot(pairs, [e.mi_bits for e in found], "o-", color=BLUE, markersize=3, label="Estimate")
    axes.fill_between(pairs, low, high, color=BLUE, alpha=0.18, linewidth=0, label="95% interval")
    axes.set_xscale("log", base=2)
    axes.set_xticks(pairs, [f"{count:,}" for count in pairs])
    return _svg(axes)


def distribution(real: NDArray[np.float64], mismatched: NDArray[np.float64]) -> str:
    axes = _axes("PMI, bits", "Share of pairs, %")
    ends = [np.quantile(bits, [0.002, 0.998]) for bits in (real, mismatched)]
    edges = np.linspace(np.min(ends) - 0.5, np.max(ends) + 0.5, HISTOGRAM_BINS + 1)
    for bits, name, colour in ((real, "As given", BLUE), (mismatched, "Mismatched", ORANGE)):
        counts, _ = np.histogram(bits, edges)  # the farthest few are left out
        axes.stairs(100 * counts / len(bits), edges, fill=True, alpha=0.6, color=colour, label=name)
    return _svg(axes)


def by_length(scores: ScoredRows) -> str:
    scored = scores.counted
    return _bands("Target tokens", scored["tokens"], scored.pmi_bits)


def by_position(scores: ScoredRows) -> str:
    return _bands("Row", np.flatnonzero(scores.is_counted) + 1, scores.counted.pmi_bits)


def _bands(x_label: str, x: NDArray[np.integer], bits: NDArray[np.float64]) -> str:
    """Quantiles of the PMI in bands of x that hold about as many pairs each. No chart of one."""
    axes = _axes(x_label, "PMI, bits")
    count = int(np.clip(len(x) // MIN_BAND_PAIRS, 1, MAX_BANDS))
    bands = np.searchsorted(np.quantile(x, np.arange(1, count) / count), x)
    if bands.min() == bands.max():
        return ""
    members = (bands == band for band in np.unique(bands))
    rows = [(x[inside].mean(), *np.quantile(bits[inside], [0.1, 0.5, 0.9])) for inside in members]
    centre, low, median, high = np.transpose(rows)
    axes.plot(centre, median, "o-", color=BLUE, markersize=2.5, label="Median")
    axes.fill_between(centre, low, high, color=BLUE, alpha=0.18, linewidth=0, label="Middle 80%")
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return _svg(axes)
