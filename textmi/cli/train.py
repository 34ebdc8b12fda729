"""Fit q(X) and q(X|Y), and report the estimate on the test split."""

from argparse import ArgumentParser, Namespace

import textmi
from textmi.cli import common
from textmi.cli.reading import add_corpus


def add_arguments(parser: ArgumentParser) -> None:
    add_corpus(parser, split=False)
    add = parser.add_argument
    add("--valid", nargs="+", metavar="CORPUS", help="default: made from the corpus")
    add("--test", nargs="+", metavar="CORPUS", help="default: made from the corpus")
    add("--out", metavar="RUN", help="default: a new folder under checkpoints/")
    add("--resume", action="store_true", help="continue RUN if it was begun; always safe to pass")
    add("--overwrite", action="store_true", help="replace RUN, once the new one is whole")
    add(
        "--seeds",
        type=int,
        default=1,
        metavar="N",
        help="train N times and report the spread",
    )
    add(
        "--both-directions",
        action="store_true",
        help="also train with the sides swapped, and report the gap",
    )
    add("--folds", type=int, metavar="K", help="cross-validate, so that every pair is scored")
    add("--labels", action="store_true", help="the target is one of a closed set")
    add(
        "--extra-targets",
        metavar="FILE",
        help="unpaired text, one a line, that both roles also learn from",
    )
    common.add_recipe(parser)
    common.add_device(parser)


def run(arguments: Namespace) -> None:
    common.show(arguments, textmi.train(arguments.corpus, **common.keywords(arguments))._result)
