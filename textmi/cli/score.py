"""The estimate on a new corpus, and each pair's bits if asked."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from textmi.cli import common
from textmi.errors import TextmiError

if TYPE_CHECKING:
    from textmi.corpus.rows import Corpus
    from textmi.estimate.scores import PairScores
    from textmi.seam import Scorer


def add_arguments(parser: ArgumentParser) -> None:
    common.add_model(parser)
    common.add_corpus(parser)
    add = parser.add_argument
    add(
        "--pairs",
        type=Path,
        metavar="FILE",
        help="write a row for each input row (.jsonl, .tsv, .csv, .parquet)",
    )
    add("--words", action="store_true", help="add each word's bits to --pairs")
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
    add("--shard", type=_shard, metavar="I/N", help="score only part I of N towards --pairs")


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ArgumentTypeError(f"{text} is not a shard. The shards of four are 1/4 to 4/4")
    return int(match[1]), int(match[2])


def run(arguments: Namespace) -> None:
    from textmi.api import corpus_estimate, scorer_for
    from textmi.corpus.writing import check_table_output
    from textmi.estimate.breakdown import estimates_by, label_rows
    from textmi.estimate.contrastive import contrastive_bound
    from textmi.estimate.scores import score_corpus
    from textmi.presentation import text

    if not arguments.pairs and (arguments.words or arguments.resume or arguments.shard):
        raise TextmiError("--words, --resume and --shard need --pairs FILE.")
    corpus = common.corpus_from(arguments)
    if arguments.pairs:
        check_table_output(arguments.pairs, common.input_paths(corpus, arguments.model))
    scorer, corpus = scorer_for(common.model_from(arguments), corpus)
    if arguments.shard:
        _score_shard(arguments, scorer, corpus)
        return
    labels = label_rows(corpus, arguments.by) if arguments.by else None
    scores = (
        _write_pairs(arguments, scorer, corpus) if arguments.pairs else score_corpus(scorer, corpus)
    )
    estimate = corpus_estimate(scorer, corpus, scores)
    result, after = estimate.to_dict(), ""
    extra_lines: text.Lines = []
    if arguments.contrastive:
        contrastive = contrastive_bound(scorer, corpus, scores)
        result["contrastive"], extra_lines = vars(contrastive), text.contrastive(contrastive)
    if labels:
        parts = estimates_by(labels, scores, scorer.background)
        result["by"] = {label: part.to_dict() for label, part in parts.items()}
        after = f"\n\n{text.breakdown(arguments.by, parts)}"
    common.show(arguments, result, text.estimate(estimate, extra_lines) + after, estimate.warnings)


def _score_shard(arguments: Namespace, scorer: "Scorer", corpus: "Corpus") -> None:
    from textmi.estimate.journal import Journal

    journal = Journal(arguments.pairs, scorer, corpus, words=arguments.words, resume=True)
    rows = journal.score_shard(*arguments.shard)
    shard = "{}/{}".format(*arguments.shard)
    common.show(
        arguments,
        {"shard": shard, "rows": rows, "folder": str(journal.folder)},
        f"Shard {shard} scored {rows:,} rows into {journal.folder}. When all have ended, run this "
        "command with --resume in place of --shard.",
    )


def _write_pairs(arguments: Namespace, scorer: "Scorer", corpus: "Corpus") -> "PairScores":
    from textmi.devices import wait_for_processes
    from textmi.errors import Interrupted
    from textmi.estimate.journal import Journal
    from textmi.progress import is_lead_process

    journal = Journal(
        arguments.pairs, scorer, corpus, words=arguments.words, resume=arguments.resume
    )
    try:
        scores = journal.score_all()
    except KeyboardInterrupt:
        raise Interrupted("To continue, add --resume.") from None
    wait_for_processes()
    if is_lead_process():
        journal.finish(scores)
    return scores
