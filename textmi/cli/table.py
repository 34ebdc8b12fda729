"""Runs side by side, in the form of the paper's Table 2."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import textmi
from textmi.cli import common


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN")
    parser.add_argument(
        "--format", choices=["text", "markdown", "latex", "csv", "json"], default="text"
    )
    parser.add_argument("--paper", action="store_true", help="add the paper's own figures")
    parser.add_argument("--plot", metavar="FILE", help="draw the intervals (.png, .svg, .pdf)")


def run(arguments: Namespace) -> None:
    result = textmi.table(**common.keywords(arguments))
    common.show(arguments, result, result)
