"""The paper's Table 1: eight estimators on 128-dimensional Gaussians of known MI."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from textmi.cli import common
from textmi.gaussian import ESTIMATORS, PAPER_RHOS


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--rho",
        type=common.number_in(float, -0.9999, 0.9999),
        action="append",
        metavar="R",
        help="a correlation; repeatable (default: 0.25, 0.5 and 0.9)",
    )
    add("--estimators", type=_names, default=ESTIMATORS, metavar="A,B", help=", ".join(ESTIMATORS))
    add("--steps", type=common.number_in(int, 1, math.inf), default=3000, help="default: 3000")
    add("--seed", type=common.number_in(int, 0, 2**32 - 1), default=0)
    add("--plot", type=Path, metavar="FILE", help="save the paper's Figure 2 (.png, .svg, .pdf)")


def _names(text: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(name.strip() for name in text.split(",")))
    if unknown := [name for name in names if name not in ESTIMATORS]:
        raise ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(ESTIMATORS)}")
    return names


def run(arguments: Namespace) -> None:
    from textmi.gaussian import display
    from textmi.gaussian.experiment import run_estimator

    if arguments.plot:
        display.check_plot_output(arguments.plot)
    outcomes = {
        rho: {
            name: run_estimator(name, rho, arguments.steps, arguments.seed)
            for name in arguments.estimators
        }
        for rho in arguments.rho or PAPER_RHOS
    }
    if arguments.plot:
        display.save_plot(outcomes, arguments.plot)
    common.show(arguments, display.as_json(outcomes), display.as_text(outcomes))
