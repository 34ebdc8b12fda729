"""The estimate on a new corpus, and each pair's bits if asked."""

import gc
from argparse import ArgumentParser, Namespace
from pathlib import Path

from textmi.cli import common
from textmi.cli.reading import add_corpus


def add_arguments(parser: ArgumentParser) -> None:
    common.add_model(parser)
    add_corpus(parser)
    add = parser.add_argument
    add(
        "--pairs",
        dest="out",
        type=Path,
        metavar="FILE",
        help="write a row for each input row (.jsonl, .tsv, .csv, .parquet)",
    )
    add(
        "--words",
        action="store_true",
        help="list the words that gain most, and add each word's bits to --pairs",
    )
    add(
        "--by",
        metavar="COLUMN",
        help="also estimate for each value of a column, or for each band of `length`",
    )
    add(
        "--contrastive",
        action="store_true",
        help="add the InfoNCE lower bound and a p-value; costs 8,192 more scores",
    )
    add(
        "--resume",
        action="store_true",
        help="continue an unfinished --pairs, or combine its shards",
    )
    add("--shard", metavar="I/N", help="score only part I of N towards --pairs")


def run(arguments: Namespace) -> None:
    model, keywords = common.model_and_keywords(arguments)
    gc.freeze()  # or the collector walks all of torch's objects again for every few chunks
    try:
        common.show(arguments, model.score(arguments.corpus, **keywords))
    finally:
        gc.unfreeze()
