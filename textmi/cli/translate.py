"""Translate with q(X|Y), and report BLEU and chrF against the targets.

One plain text file is taken as sources alone, and is only translated.
"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from textmi.cli import common
from textmi.cli.reading import add_corpus


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="RUN")
    add_corpus(parser)
    parser.add_argument("--beam", type=int, default=5, help="default: 5")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="write the translations here, a line each"
    )
    common.add_device(parser)


def run(arguments: Namespace) -> None:
    from textmi.presentation.results import translation_summary

    names = arguments.corpus
    model, keywords = common.model_and_keywords(arguments)
    result = model.translate(names[0] if len(names) == 1 else list(map(Path, names)), **keywords)
    if arguments.out:
        common.show(arguments, result)
    else:
        common.show(arguments, result, "\n".join(result.translations))
        print(translation_summary(result), file=sys.stderr)
