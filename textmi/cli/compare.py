"""Two models, two corpora, or each model on a corpus of its own.

`textmi compare RUN OTHER_RUN` uses their own test splits. Rows that share their targets or their
sources are paired.
"""

from argparse import ArgumentParser, Namespace

import textmi
from textmi.cli import common
from textmi.cli.reading import add_corpus


def add_arguments(parser: ArgumentParser) -> None:
    common.add_model(parser)
    add_corpus(parser, optional=True)
    other = parser.add_argument
    other("--other-model", metavar="MODEL", help="default: MODEL")
    other("--other-corpus", nargs="+", metavar="CORPUS", help="default: CORPUS")


def run(arguments: Namespace) -> None:
    result = textmi.compare(pairs=arguments.corpus or None, **common.keywords(arguments))
    common.show(arguments, result, more=[*result.first.warnings, *result.second.warnings])
