"""How figures and tables are written."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from benchmarks.catalogue import CATALOGUE
from benchmarks.results import Results

Row = dict[str, Any]


def number(value: float, digits: int = 2) -> str:
    return f"{value:z,.{digits}f}".replace("-", "−")


def with_interval(row: Row) -> str:
    low, high = map(number, row["ci95_bits"])
    return f"{number(row['mi_bits'])} ({low} to {high})"


def entropies(row: Row) -> list[str]:
    return [number(row[key]) for key in ("h_x_bits", "h_x_given_y_bits")]


def rate(value: float) -> str:
    """To three digits, which is more than a timing repeats to."""
    return number(float(f"{value:.3g}"), 0 if value >= 100 else 1)


def row_of(results: Results, name: str, **wanted: Any) -> Row:
    (row,) = (row for row in results[name]["rows"] if wanted.items() <= row.items())
    return row


def table(heading: Sequence[str], rows: Iterable[Sequence[object]], labels: int = 1) -> str:
    """The first `labels` columns are set to the left, and the figures to the right."""

    def line(cells: Iterable[object]) -> str:
        return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"

    rule = "|" + "---|" * labels + "--:|" * (len(heading) - labels)
    return "\n".join([line(heading), rule, *map(line, rows)])


def sourced(text: str, *names: str, and_so_on: bool = False) -> str:
    measurement = CATALOGUE[names[0]]
    cores = "the GPU" if measurement.on_gpu else "all cores" if measurement.timed else "one core"
    command = f"`python -m benchmarks {' '.join(names)}`" + " and so on" * and_so_on
    return f"{text}\n\nFrom {command}, on {cores} of [this hardware](measuring.md#hardware)."


def hardware(results: Results) -> str:
    names = defaultdict(list)
    for name, result in results.items():
        names[result["processor"]].append(f"`{name}`")
    usual = max(names, key=lambda processor: len(names[processor]))
    others = [[processor, ", ".join(its)] for processor, its in names.items() if processor != usual]
    rows = [*others, [usual, "All others" if others else "All"]]
    return table(["Processor", "Measurements"], rows, labels=2)
