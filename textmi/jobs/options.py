"""Each job's options. A field is both a keyword of the function and a flag of the command."""

import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, SupportsIndex

from textmi.errors import TextmiError
from textmi.io.options import ReadFlags
from textmi.options import Options, argument, flag
from textmi.synthetic import ESTIMATORS, PAPER_RHOS

PathLike = str | os.PathLike[str]
Pairs = Any
"""Paths, `hf:NAME`, (source, target) strings, a data frame or a `datasets` object."""
ModelLike = Any
"""A run's folder, `hf:NAME`, or what `load` or `train` returned."""
CORPUS_HELP = (
    "two line-aligned files (source, then target), a table or its shards (.tsv, .csv, .jsonl, "
    ".json, .parquet, .xlsx, .tmx, .xliff, .xml, .zip; - for standard input), a folder, a glob, "
    "a URL, or hf:NAME"
)
MODEL_HELP = "a run folder, a saved filter, or hf:NAME for a pretrained model"
RECIPE_HELP = (
    "a recipe (default, best, lstm, plain, transformer, shared, large, paper, paper-articles, "
    "tiny), a TOML file, or a pretrained model to fine-tune"
)
_PLOT = "(.png, .svg, .pdf)"


def parse_setting(assignment: str) -> tuple[str, Any]:
    """`KEY=VALUE`, where the value is TOML or else a bare word."""
    key, equals, value = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise TextmiError(f"--set {assignment}: write KEY=VALUE, such as --set width=256.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


@dataclass(frozen=True, kw_only=True)
class DeviceFlag(Options):
    device: str | None = flag("such as cpu, cuda:1 or mps (default: a GPU if there is one)")


@dataclass(frozen=True, kw_only=True)
class PrecisionFlag(Options):
    precision: str = flag(
        "of a pretrained model's products; auto is bf16 where the device has it",
        default="auto",
        choices=("auto", "fp32"),
    )


@dataclass(frozen=True, kw_only=True)
class OverwriteFlag(Options):
    overwrite: bool = flag("replace an output that exists", default=False)


@dataclass(frozen=True, kw_only=True)
class SplitFlags(ReadFlags):
    split: str | None = flag("which one, of a corpus that has splits")


@dataclass(frozen=True, kw_only=True)
class ByFlag(Options):
    by: str | None = flag(
        "also estimate for each value of a column, or for each band of `length`", "COLUMN"
    )


@dataclass(frozen=True, kw_only=True)
class ScaleFlags(Options):
    ray: str | bool | None = flag(
        "work on the Ray cluster at ADDRESS; with none, on a local one",
        "ADDRESS",
        values="optional",
    )
    resume: bool = flag("continue a job that was stopped", default=False)


@dataclass(frozen=True, kw_only=True)
class ModelFlags(PrecisionFlag, DeviceFlag):
    examples: SupportsIndex | Pairs = flag(
        "for hf:NAME, the pairs to show both models first: N of the corpus's own (default: 8), "
        "or those of a file",
        "N|FILE",
        parse=lambda word: int(word) if word.lstrip("-").isdecimal() else word,
    )
    template: str | None = flag(
        "for hf:NAME, such as 'Q: {source}\\nA: {target}\\n', or `chat` for the model's own",
        "TEXT|chat",
        parse=lambda text: text.replace("\\n", "\n"),
    )
    source_language: str | None = flag(
        "for an hf:NAME that needs language codes, such as NLLB's deu_Latn", "CODE"
    )
    target_language: str | None = flag("the same, for the target", "CODE")


@dataclass(frozen=True, kw_only=True)
class RecipeFlags(DeviceFlag):
    config: PathLike = flag(RECIPE_HELP, "NAME|FILE|hf:NAME", "default")
    settings: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = flag(
        "any config key; repeatable",
        "KEY=VALUE",
        name="--set",
        parse=parse_setting,
        values="repeated",
    )
    epochs: int | None = flag("short for --set epochs=N", "N", parse=int)
    seed: int | None = flag("short for --set seed=N; it does not change the splits", "N", parse=int)


@dataclass(frozen=True)
class LoadOptions(ModelFlags):
    """A `Run` or a `Filter`, of its folder; or `Pretrained`, of `hf:NAME`."""

    model: PathLike = argument(MODEL_HELP, "MODEL")


@dataclass(frozen=True)
class BatchOptions(ModelFlags):
    """A function from a batch of rows to that batch with their scores, for other pipelines."""

    model: ModelLike = argument(MODEL_HELP, "MODEL")
    _: KW_ONLY
    source_column: str | Sequence[str] = flag("", default="source")
    target_column: str = flag("", default="target")
    skip_bad_rows: bool = flag("mark unreadable rows instead of stopping", default=False)


@dataclass(frozen=True)
class RunOptions(DeviceFlag):
    model: PathLike = argument("a run folder", "RUN")


@dataclass(frozen=True)
class DemoOptions(RecipeFlags):
    """Train on generated pairs, and show the estimate beside the true value."""

    _: KW_ONLY
    out: PathLike | None = flag("keep the run in this folder", "RUN")
    config: PathLike = flag(RECIPE_HELP, "NAME|FILE|hf:NAME", "demo")


@dataclass(frozen=True)
class TrainOptions(RecipeFlags, ReadFlags):
    """Fit q(X) and q(X|Y), and report the estimate on the test split."""

    pairs: Pairs = argument(CORPUS_HELP, "CORPUS", values="several")
    _: KW_ONLY
    valid: Pairs = flag("default: made from the corpus", "CORPUS", values="several")
    test: Pairs = flag("default: made from the corpus", "CORPUS", values="several")
    out: PathLike | None = flag("default: a new folder under checkpoints/", "RUN")
    resume: bool = flag("continue RUN if it was begun, or else start it", default=False)
    overwrite: bool = flag("replace RUN, once the new one is whole", default=False)
    seeds: int = flag(
        "train N times, for their mean, with their spread in the interval",
        "N",
        1,
        parse=int,
        between=(1, 100),
    )
    both_directions: bool = flag(
        "also train with the sides swapped, and report the gap", default=False
    )
    folds: int | None = flag(
        "cross-validate, so that every pair is scored; 1 for a single split (default: planned)",
        "K",
        parse=int,
        between=(1, 20),
    )
    labels: bool = flag("the target is one of a closed set", default=False)
    no_labels: bool = flag("the target is free text, however few its values", default=False)
    dry_run: bool = flag("print the plan and its rough cost, and train nothing", default=False)
    extra_targets: Pairs = flag(
        "unpaired text, one a line, that both models also learn from", "FILE"
    )


@dataclass(frozen=True)
class ScoreOptions(ByFlag, PrecisionFlag, ScaleFlags, OverwriteFlag, SplitFlags):
    """The estimate on a new corpus, and each pair's bits if asked.

    Of a corpus that has splits, it reads `test`.
    """

    pairs: Pairs = argument(CORPUS_HELP, "CORPUS", values="several")
    _: KW_ONLY
    out: PathLike | None = flag(
        "a row for each input row (.jsonl, .tsv, .csv, .parquet, .xlsx), or parts in FOLDER/",
        "FILE",
        name="--pairs",
    )
    with_columns: bool = flag("give --pairs the input's own columns too", default=False)
    words: bool = flag(
        "list the words that gain most, and add each word's bits and unsupported_bits to --pairs",
        default=False,
    )
    sample: int | None = flag(
        "score only about N random rows, whole groups at a time, for a quicker estimate",
        "N",
        parse=int,
        between=(1, 10**12),
    )
    contrastive: bool = flag(
        "add the InfoNCE lower bound and a p-value; costs 8,192 more scores", default=False
    )
    bounds: bool = flag("add Theorem 5.1's interval for each cross-entropy", default=False)
    shard: str | None = flag("score only part I of N towards --pairs", "I/N")


@dataclass(frozen=True, kw_only=True)
class HeldOutOptions(ByFlag):
    """The scores that a run stored for its held-out rows, with the columns that they came with."""


@dataclass(frozen=True)
class SanityOptions(ModelFlags, SplitFlags):
    """The shuffled-pair checks, with a verdict.

    Without a corpus it retrains on the run's re-paired splits, which takes as long as the run did.
    If it is stopped, the same command continues.
    """

    model: ModelLike = argument(MODEL_HELP, "MODEL")
    pairs: Pairs = argument(CORPUS_HELP, "CORPUS", None, values="several")
    _: KW_ONLY
    dose: bool = flag(
        "also retrain with a quarter, a half and three quarters of the pairs intact", default=False
    )
    curve: bool = flag("also retrain on a quarter and a half of the pairs", default=False)


@dataclass(frozen=True)
class TableOptions(OverwriteFlag):
    """Runs side by side, in the form of the paper's Table 2."""

    runs: ModelLike | Iterable[ModelLike] = argument("run folders", "RUN", values="several")
    _: KW_ONLY
    format: str = flag("", default="text", choices=("text", "markdown", "latex", "csv", "json"))
    paper: bool = flag("add the paper's own figures", default=False)
    plot: PathLike | None = flag(f"draw the intervals {_PLOT}", "FILE")


@dataclass(frozen=True)
class CompareOptions(ModelFlags, SplitFlags):
    """Two or more runs; or two models, two corpora, or each model on a corpus of its own.

    With further runs in place of the corpus, each is taken on its own test split. Rows that share
    their targets or their sources are paired.
    """

    model: ModelLike = argument(MODEL_HELP, "MODEL")
    pairs: Pairs = argument(CORPUS_HELP, "CORPUS", None, values="several")
    _: KW_ONLY
    other_model: ModelLike = flag("default: MODEL", "MODEL")
    other_corpus: Pairs = flag("default: CORPUS", "CORPUS", values="several")


@dataclass(frozen=True)
class ReportOptions(ByFlag, OverwriteFlag, SplitFlags):
    """One HTML file with the estimate, its controls and where its bits are.

    Without a corpus it reports on the run's own test split.
    """

    pairs: Pairs = argument(CORPUS_HELP, "CORPUS", None, values="several")
    _: KW_ONLY
    out: PathLike = flag("", "FILE", "report.html")
    beside: Iterable[ModelLike] | None = flag(
        "score with these too, and list all", "MODEL", values="several"
    )


@dataclass(frozen=True)
class TranslateOptions(OverwriteFlag, SplitFlags):
    """Translate with q(X|Y), and report BLEU and chrF against the targets.

    One plain text file is taken as sources alone, and is only translated. In Python, strings in a
    list are the sources themselves, so name two aligned files as `Path`s.
    """

    sources: Pairs = argument(CORPUS_HELP, "CORPUS", parse=Path, values="several")
    _: KW_ONLY
    beam: int = flag("", "N", 5, parse=int, between=(1, 256))
    out: PathLike | None = flag("write the translations here, a line each", "FILE")


@dataclass(frozen=True)
class GaussianOptions(OverwriteFlag):
    """The paper's Table 1: eight estimators on 128-dimensional Gaussians of known MI."""

    _: KW_ONLY
    rho: Any = flag(
        "a correlation; repeatable",
        "R",
        PAPER_RHOS,
        parse=float,
        between=(-0.9999, 0.9999),
        values="repeated",
    )
    estimators: Sequence[str] = flag(
        "", "A,B", ESTIMATORS, parse=lambda text: [name.strip() for name in text.split(",")]
    )
    steps: int = flag("", "N", 3000, parse=int, between=(1, 10**9))
    seed: int = flag("", "N", 0, parse=int, between=(0, 2**32 - 1))
    plot: PathLike | None = flag(f"save the paper's Figure 2 {_PLOT}", "FILE")
