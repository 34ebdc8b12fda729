"""The shuffled-pair checks, with a verdict.

Without CORPUS it retrains on the run's re-paired splits, which takes as long as the run did.
If it is stopped, the same command continues.
"""

from argparse import ArgumentParser, Namespace

from textmi.cli import common

CHECK_FAILED = 1


def add_arguments(parser: ArgumentParser) -> None:
    common.add_model(parser)
    common.add_corpus(parser, optional=True)
    parser.add_argument(
        "--dose", action="store_true", help="also retrain with 25, 50 and 75%% of the pairs intact"
    )
    parser.add_argument(
        "--resume", action="store_true", help="accepted for job scripts; sanity always resumes"
    )


def run(arguments: Namespace) -> int:
    from textmi.api import sanity
    from textmi.presentation import text

    result = sanity(
        common.model_from(arguments),
        arguments.corpus or None,
        dose=arguments.dose,
        split=arguments.split,
        **common.reading(arguments),
    )
    common.show(arguments, result.to_dict(), text.sanity(result), result.real.warnings)
    return 0 if result.passed else CHECK_FAILED
