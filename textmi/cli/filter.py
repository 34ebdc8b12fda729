"""Remove the pairs whose source says nothing about their target.

With no --model it trains on the corpus itself, so that no pair is scored by a model that saw it.
If it is stopped, the same command continues the training.
"""

import math
import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from textmi.cli import common
from textmi.errors import TextmiError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from textmi.corpus.rows import Corpus
    from textmi.seam import Scorer

FOLDS, ROUNDS, TRAIN_PAIRS = 2, 1, 100_000
HELDOUT_PAIRS = 200  # only each role's best epoch is chosen on them


def add_arguments(parser: ArgumentParser) -> None:
    common.add_corpus(parser)
    add, number_in = parser.add_argument, common.number_in
    add("--out", type=Path, required=True, metavar="FILE", help=".jsonl, .tsv, .csv or .parquet")
    add("--removed", type=Path, metavar="FILE", help="the other rows, with scores and reasons")
    add("--drop-copies", action="store_true", help="remove targets that repeat their source")
    rule = parser.add_mutually_exclusive_group().add_argument
    rule("--keep-share", type=number_in(float, 0, 1), metavar="S", help="keep the best share S")
    rule(
        "--min-bits", type=number_in(float, -1e9, 1e9), metavar="B", help="keep a PMI of B or more"
    )
    common.add_model(parser, "--model")
    add("--folds", type=number_in(int, 2, 20), default=FOLDS, help="default: %(default)s")
    add("--rounds", type=number_in(int, 1, 10), default=ROUNDS, help="default: %(default)s")
    add(
        "--train-pairs",
        type=number_in(int, 100, math.inf),
        default=TRAIN_PAIRS,
        metavar="N",
        help="ceiling on the sample that is trained on (default: %(default)s)",
    )
    common.add_recipe(parser)


def run(arguments: Namespace) -> None:
    from textmi.api import corpus_estimate, scorer_for
    from textmi.corpus.writing import check_table_output
    from textmi.estimate.scores import score_corpus
    from textmi.filtering.decision import decide, find_copies
    from textmi.filtering.output import RowWriter
    from textmi.filtering.summary import summarise_filter
    from textmi.filtering.threshold import choose_threshold
    from textmi.presentation import text
    from textmi.progress import is_lead_process

    corpus = common.corpus_from(arguments, usual_split="train")
    inputs = common.input_paths(corpus, arguments.model)
    check_table_output(arguments.out, inputs)
    if arguments.removed:
        check_table_output(arguments.removed, [*inputs, arguments.out])
    writer = RowWriter(corpus, arguments.out, arguments.removed)
    copies = find_copies(corpus)
    work = arguments.out.with_name(f".{arguments.out.name}.training")
    if not arguments.model:
        scorer = _cross_fitted(arguments, corpus, copies, work)
    elif common.settings(arguments) or arguments.config != "default":
        raise TextmiError("With --model nothing is trained, so drop the training flags.")
    else:
        scorer, corpus = scorer_for(common.model_from(arguments), corpus)
    scores = score_corpus(scorer, corpus)
    estimate = corpus_estimate(scorer, corpus, scores)
    threshold = choose_threshold(scorer, corpus, scores)
    min_bits = threshold.bits if arguments.min_bits is None else arguments.min_bits
    decision = decide(scores, copies & arguments.drop_copies, min_bits, arguments.keep_share)
    if is_lead_process():
        writer.write(decision)
        shutil.rmtree(work, ignore_errors=True)
    result = summarise_filter(decision, threshold, copies, estimate, writer.notices)
    common.show(arguments, result.to_dict(), text.filtered(result), result.warnings)


def _cross_fitted(
    arguments: Namespace, corpus: "Corpus", copies: "NDArray[np.bool_]", work: Path
) -> "Scorer":
    from textmi.corpus.survey import survey
    from textmi.errors import Interrupted
    from textmi.filtering.crossfit import CrossFitting
    from textmi.recipes import Recipe

    settings = {"heldout_max_pairs": HELDOUT_PAIRS} | common.settings(arguments)
    fitting = CrossFitting(
        recipe=Recipe(arguments.config, settings),
        device=arguments.device,
        work=work,
        folds=arguments.folds,
        rounds=arguments.rounds,
        max_pairs=arguments.train_pairs,
    )
    try:
        return fitting.fit(corpus, survey(corpus).usable & ~(copies & arguments.drop_copies))
    except Interrupted:
        raise Interrupted("The same command continues from here.") from None
