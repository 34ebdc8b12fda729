"""Remove the pairs whose source says nothing about their target.

With no --model it trains on the corpus itself, so that no pair is scored by a model that saw it.
If it is stopped, the same command continues the training.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import textmi
from textmi.cli import common
from textmi.cli.reading import add_corpus


def add_arguments(parser: ArgumentParser) -> None:
    add_corpus(parser)
    add = parser.add_argument
    add(
        "--out",
        type=Path,
        action="append",
        required=True,
        metavar="FILE",
        help="a table (.jsonl, .tsv, .csv, .parquet, .json), a file of the input's own format, or "
        "two files for two aligned ones",
    )
    add(
        "--removed",
        type=Path,
        action="append",
        metavar="FILE",
        help="the other rows, with scores and reasons",
    )
    add("--drop-copies", action="store_true", help="remove targets that repeat their source")
    rule = parser.add_mutually_exclusive_group().add_argument
    rule("--keep-share", type=float, metavar="S", help="keep the best share S")
    rule("--min-bits", type=float, metavar="B", help="keep a PMI of B or more")
    common.add_model(parser, "--model")
    add("--folds", type=int, help="default: 2")
    add("--rounds", type=int, help="default: 1")
    add(
        "--train-pairs",
        type=int,
        metavar="N",
        help="ceiling on the sample that is trained on (default: 100000)",
    )
    common.add_recipe(parser, default="plain")


def run(arguments: Namespace) -> None:
    common.show(arguments, textmi.filter_pairs(arguments.corpus, **common.keywords(arguments)))
