"""The options of `filter`. A field is both a keyword of the function and a flag of the command."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from textmi.jobs.options import (
    CORPUS_HELP,
    MODEL_HELP,
    ModelFlags,
    ModelLike,
    OverwriteFlag,
    Pairs,
    PathLike,
    RecipeFlags,
    ScaleFlags,
    SplitFlags,
)
from textmi.options import argument, flag


@dataclass(frozen=True)
class FilterOptions(ScaleFlags, RecipeFlags, ModelFlags, OverwriteFlag, SplitFlags):
    """Remove misaligned and other noisy pairs, or keep the best.

    With no model it learns from the corpus itself, and scores no pair by a model that saw it.
    If it is stopped, the same command continues its work. With a model, and - for the corpus,
    it streams from standard input to standard output.
    """

    pairs: Pairs = argument(CORPUS_HELP, "CORPUS", values="several")
    _: KW_ONLY
    out: PathLike | Sequence[PathLike] | None = flag(
        "a table (.jsonl, .tsv, .csv, .parquet, .xlsx, .json), a file of the input's own format, "
        "or two files for two aligned ones; FOLDER/ gets a part for each input file; - is standard "
        "output",
        "FILE",
        values="one_a_file",
    )
    removed: PathLike | Sequence[PathLike] | None = flag(
        "the other rows, with scores and reasons", "FILE", values="one_a_file"
    )
    scores: PathLike | None = flag("a table of every row's score and reason", "FILE")
    report: PathLike | None = flag("an HTML page of the rows near the threshold", "FILE")
    save: PathLike | None = flag("keep what it learns, for --model", "DIR")
    add_score: bool = flag("give the written rows a column with their score", default=False)
    encoder: str | None = flag(
        "a multilingual sentence encoder (default: LaBSE, for translations)", "hf:NAME|none"
    )
    drop_copies: bool = flag(
        "remove targets that repeat their source, as in translations by default", default=False
    )
    keep_share: float | None = flag("keep the best share S", "S", parse=float, between=(0, 1))
    min_bits: float | None = flag("keep a PMI of B or more", "B", parse=float, between=(-1e9, 1e9))
    rank_by: str | None = flag(
        "for --keep-share (default: score)",
        choices=("score", "pmi_bits", "pmi_bits_per_token", "explained_share", "ifd"),
    )
    model: ModelLike = flag(MODEL_HELP, "MODEL")
    config: PathLike | None = flag(  # type: ignore[assignment]
        "also train this recipe on the corpus, in folds (default: only a word aligner)",
        "NAME|FILE|hf:NAME",
    )
    folds: int | None = flag(
        "of the corpus, each scored by a model of the others (default: 2; for the aligner of a "
        "small corpus, 5)",
        "K",
        parse=int,
        between=(2, 20),
    )
    rounds: int = flag(
        "of training, each on what the last would keep", "N", 1, parse=int, between=(1, 10)
    )
    train_pairs: int | None = flag(
        "the most pairs that are learned from (default: 100000; of a stream, the first 10000)",
        "N",
        parse=int,
        between=(100, 10**9),
    )
