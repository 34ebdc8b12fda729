"""The shuffled-pair checks, with a verdict.

Without CORPUS it retrains on the run's re-paired splits, which takes as long as the run did.
If it is stopped, the same command continues.
"""

from argparse import ArgumentParser, Namespace

import textmi
from textmi.cli import common
from textmi.cli.reading import add_corpus

CHECK_FAILED = 1


def add_arguments(parser: ArgumentParser) -> None:
    common.add_model(parser)
    add_corpus(parser, optional=True)
    parser.add_argument(
        "--dose", action="store_true", help="also retrain with 25, 50 and 75%% of the pairs intact"
    )
    parser.add_argument(
        "--curve", action="store_true", help="also retrain on a quarter and a half of the pairs"
    )
    parser.add_argument(
        "--resume", action="store_true", help="accepted for job scripts; sanity always resumes"
    )


def run(arguments: Namespace) -> int:
    result = textmi.sanity(pairs=arguments.corpus or None, **common.keywords(arguments, "resume"))
    common.show(arguments, result)
    return 0 if result.passed else CHECK_FAILED
