"""Two models on one corpus, or two corpora under one model."""

from argparse import ArgumentParser, Namespace

import textmi
from textmi.cli import common
from textmi.cli.reading import add_corpus


def add_arguments(parser: ArgumentParser) -> None:
    common.add_model(parser)
    add_corpus(parser)
    other = parser.add_mutually_exclusive_group(required=True).add_argument
    other("--other-model", metavar="MODEL", help="a paired test on CORPUS")
    other("--other-corpus", nargs="+", metavar="CORPUS", help="scored by the same MODEL")


def run(arguments: Namespace) -> None:
    result = textmi.compare(pairs=arguments.corpus, **common.keywords(arguments))
    common.show(arguments, result, more=[*result.first.warnings, *result.second.warnings])
