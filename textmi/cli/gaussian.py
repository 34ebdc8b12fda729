"""The paper's Table 1: eight estimators on 128-dimensional Gaussians of known MI."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import textmi
from textmi.cli import common
from textmi.synthetic import ESTIMATORS


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--rho",
        type=float,
        action="append",
        metavar="R",
        help="a correlation; repeatable (default: 0.25, 0.5 and 0.9)",
    )
    add("--estimators", type=_names, metavar="A,B", help=", ".join(ESTIMATORS))
    add("--steps", type=int, help="default: 3000")
    add("--seed", type=int, help="default: 0")
    add("--plot", type=Path, metavar="FILE", help="save the paper's Figure 2 (.png, .svg, .pdf)")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def run(arguments: Namespace) -> None:
    common.show(arguments, textmi.gaussian(**common.keywords(arguments)))
