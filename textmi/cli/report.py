"""One HTML file with the estimate, its controls and where its bits are.

Without CORPUS it reports on the run's own test split.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from textmi.cli import common
from textmi.cli.reading import add_corpus


def add_arguments(parser: ArgumentParser) -> None:
    common.add_model(parser)
    add_corpus(parser, optional=True)
    parser.add_argument(
        "--beside", nargs="+", metavar="MODEL", help="score with these too, and list all"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("report.html"), metavar="FILE", help="default: report.html"
    )


def run(arguments: Namespace) -> None:
    model, keywords = common.model_and_keywords(arguments)
    common.show(arguments, model.report(arguments.corpus or None, **keywords))
