"""Remove misaligned and other noisy pairs, or keep the best.

With no --model it trains on the corpus itself, so that no pair is scored by a model that saw it.
If it is stopped, the same command continues the training. With --model, and - for the corpus, it
streams from standard input to standard output.
"""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from pathlib import Path

import textmi
from textmi.cli import common
from textmi.cli.reading import add_corpus
from textmi.errors import TextmiError


def add_arguments(parser: ArgumentParser) -> None:
    add_corpus(parser)
    add = parser.add_argument
    add(
        "--out",
        type=Path,
        action="append",
        metavar="FILE",
        help="a table (.jsonl, .tsv, .csv, .parquet, .json), a file of the input's own format, or "
        "two files for two aligned ones; - is standard output",
    )
    add(
        "--removed",
        type=Path,
        action="append",
        metavar="FILE",
        help="the other rows, with scores and reasons",
    )
    add("--scores", type=Path, metavar="FILE", help="a table of every row's score and reason")
    add("--report", type=Path, metavar="FILE", help="an HTML page of the rows near the threshold")
    add("--add-score", action="store_true", help="give the written rows a column with their score")
    add("--encoder", metavar="hf:NAME", help="also use a multilingual sentence encoder")
    add("--drop-copies", action="store_true", help="remove targets that repeat their source")
    rule = parser.add_mutually_exclusive_group().add_argument
    rule("--keep-share", type=float, metavar="S", help="keep the best share S")
    rule("--min-bits", type=float, metavar="B", help="keep a PMI of B or more")
    add(
        "--rank-by",
        metavar="NAME",
        help="for --keep-share: score (the default), pmi_bits, pmi_bits_per_token or ifd",
    )
    common.add_model(parser, "--model")
    add("--folds", type=int, help="default: 2")
    add("--rounds", type=int, help="default: 1")
    add(
        "--train-pairs",
        type=int,
        metavar="N",
        help="ceiling on the sample that is learned from (default: 100000; of a stream, the first "
        "10000)",
    )
    common.add_recipe(parser, default="plain")


def run(arguments: Namespace) -> None:
    if not (arguments.out or arguments.scores or arguments.report):
        if arguments.corpus != ["-"]:
            raise TextmiError("Name a file for the kept rows, with --out.")
        arguments.out = [Path("-")]
    streams = Path("-") in (arguments.out or ())
    if streams and arguments.json:
        raise TextmiError("The kept rows take standard output, so drop --json or name a file.")
    result = textmi.filter_pairs(arguments.corpus, **common.keywords(arguments))
    with redirect_stdout(sys.stderr if streams else sys.stdout):
        common.show(arguments, result)
