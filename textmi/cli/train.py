"""Fit q(X) and q(X|Y), and report the estimate on the test split."""

from argparse import ArgumentParser, Namespace

from textmi.cli import common


def add_arguments(parser: ArgumentParser) -> None:
    common.add_corpus(parser, split=False)
    add = parser.add_argument
    add("--valid", nargs="+", metavar="CORPUS", help="default: made from the corpus")
    add("--test", nargs="+", metavar="CORPUS", help="default: made from the corpus")
    add("--out", metavar="RUN", help="default: a new folder under checkpoints/")
    add("--resume", action="store_true", help="continue RUN if it was begun; always safe to pass")
    add("--overwrite", action="store_true", help="replace RUN, once the new one is whole")
    add(
        "--seeds",
        type=common.number_in(int, 1, 100),
        default=1,
        metavar="N",
        help="train N times and report the spread",
    )
    add(
        "--both-directions",
        action="store_true",
        help="also train with the sides swapped, and report the gap",
    )
    common.add_recipe(parser)
    common.add_device(parser)


def run(arguments: Namespace) -> None:
    from textmi.api import train
    from textmi.presentation import text
    from textmi.runs.manifest import RESULT, read_stored

    made = train(
        arguments.corpus,
        valid=arguments.valid,
        test=arguments.test,
        config=arguments.config,
        settings=common.settings(arguments),
        out=arguments.out,
        device=arguments.device,
        resume=arguments.resume,
        overwrite=arguments.overwrite,
        seeds=arguments.seeds,
        both_directions=arguments.both_directions,
        **common.reading(arguments),
    )
    result = read_stored(made.path / RESULT) | {"run": str(made.path)}
    lines = text.estimate(made.estimate, [*text.repeats(result), ("Run", str(made.path))])
    common.show(arguments, result, lines, made.estimate.warnings)
