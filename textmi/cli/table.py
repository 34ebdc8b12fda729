"""Runs side by side, in the form of the paper's Table 2."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from textmi.cli import common
from textmi.notice import Notice


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN")
    parser.add_argument(
        "--format", choices=["text", "markdown", "latex", "csv", "json"], default="text"
    )
    parser.add_argument("--paper", action="store_true", help="add the paper's own figures")


def run(arguments: Namespace) -> None:
    from textmi.presentation import table
    from textmi.runs.summary import stored_estimates

    rows, notices = [], []
    names = [folder.resolve().name for folder in arguments.runs]
    for folder, name in zip(arguments.runs, names, strict=True):
        estimates = stored_estimates(folder)
        label = name if names.count(name) == 1 else str(folder)
        rows += [
            table.run_row(label, key, estimates[key])
            for key in ("real", "shuffled")
            if key in estimates
        ]
        if "shuffled" not in estimates:
            notices.append(
                Notice("no_control", f"For its shuffled row, run `textmi sanity {folder}`.")
            )
    rows += table.PAPER_ROWS if arguments.paper else ()
    arguments.json |= arguments.format == "json"
    style = "text" if arguments.json else arguments.format
    text = table.as_csv(rows) if style == "csv" else table.as_text(rows, style)
    common.show(arguments, table.as_json(rows), text, notices)
