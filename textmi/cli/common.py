"""Flags and output that several commands share."""

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textmi.corpus.rows import ReadKeywords, ReadOptions
from textmi.notice import Notice

if TYPE_CHECKING:
    from textmi.corpus.rows import Corpus

CORPUS_HELP = (
    "two line-aligned files (source, then target), a table (.tsv, .csv, .jsonl, .parquet; "
    "- for standard input), a prepared folder, or hf:NAME"
)


def number_in(kind: Callable[[str], Any], low: float, high: float) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not low <= (value := kind(text)) <= high:
            raise ArgumentTypeError(f"{text} is not between {low} and {high}")
        return value

    return number


def add_corpus(parser: ArgumentParser, *, optional: bool = False, split: bool = True) -> None:
    parser.add_argument(
        "corpus", metavar="CORPUS", nargs="*" if optional else "+", help=CORPUS_HELP
    )
    add = parser.add_argument_group("reading a corpus").add_argument
    add("--source-column", metavar="COLUMN", help="a name, a dotted path, or a position from 1")
    add("--target-column", metavar="COLUMN", help="likewise")
    add("--group", metavar="COLUMN", help="pairs that belong together (default: `group`, if any)")
    add("--header", action="store_true", help="the table's first row names its columns")
    add("--encoding", default="utf-8", help="of the text files (default: utf-8)")
    add("--delimiter", help="between a table's cells, where that is not evident")
    add("--format", help="the file ending to assume, such as tsv, csv or jsonl.gz")
    add("--skip-bad-rows", action="store_true", help="count unreadable rows instead of stopping")
    add("--hf-config", metavar="NAME", help="the configuration of an hf:NAME dataset")
    if split:
        add("--split", help="which one, of a corpus that has splits")


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: CUDA if there is one)")


def add_model(parser: ArgumentParser, name: str = "model") -> None:
    parser.add_argument(
        name, metavar="MODEL", help="a run folder, or hf:NAME for a pretrained model"
    )
    parser.add_argument(
        "--examples",
        type=number_in(int, 0, 1000),
        metavar="N",
        help="for hf:NAME, how many of the corpus's pairs to show both roles first (default: 8)",
    )
    add_device(parser)


def add_recipe(parser: ArgumentParser, default: str = "default") -> None:
    add = parser.add_argument_group("training").add_argument
    add(
        "--config",
        default=default,
        metavar="NAME|FILE",
        help="a recipe (default, shared, large, paper, paper-articles, tiny) or a TOML file",
    )
    add(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="any config key; repeatable"
    )
    add("--epochs", type=int, metavar="N", help="short for --set epochs=N")
    add(
        "--seed",
        type=int,
        metavar="N",
        help="short for --set seed=N; it does not change the splits",
    )


def settings(arguments: Namespace) -> dict[str, Any]:
    from textmi.recipes import parse_settings

    short = {key: getattr(arguments, key) for key in ("epochs", "seed")}
    return parse_settings(arguments.set) | {k: v for k, v in short.items() if v is not None}


def reading(arguments: Namespace) -> Any:
    return {name: getattr(arguments, name) for name in ReadKeywords.__annotations__}


def corpus_from(
    arguments: Namespace, paths: list[str] | None = None, usual_split: str = "test"
) -> "Corpus":
    from textmi.corpus.opening import open_corpus

    options = ReadOptions(**reading(arguments))
    return open_corpus(paths or arguments.corpus, options, arguments.split, usual_split)


def model_from(arguments: Namespace) -> Any:
    from textmi.api import load

    return load(arguments.model, device=arguments.device, examples=arguments.examples)


def input_paths(corpus: "Corpus", model: str | None) -> list[Path]:
    """What no output may replace."""
    return [*corpus.paths, *(Path(model).glob("*.json") if model else ())]


def warn(notices: Iterable[Notice]) -> None:
    for notice in dict.fromkeys(notices):
        print(f"warning [{notice.code}]: {notice.message}", file=sys.stderr)


def show(arguments: Namespace, result: Any, text: str, notices: Iterable[Notice] = ()) -> None:
    from textmi.progress import is_lead_process

    if is_lead_process():
        warn(notices)
        print(json.dumps(result, allow_nan=False) if arguments.json else text)
