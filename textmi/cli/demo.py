"""Train on generated pairs, and show the estimate beside the true value."""

from argparse import ArgumentParser, Namespace

import textmi
from textmi.cli import common


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="RUN", help="keep the run in this folder")
    common.add_recipe(parser, default="demo")
    common.add_device(parser)


def run(arguments: Namespace) -> None:
    common.show(arguments, textmi.demo(**common.keywords(arguments)))
