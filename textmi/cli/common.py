"""Flags and output that several commands share."""

import json
import sys
import tomllib
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from typing import Any

import textmi
from textmi.errors import Notice, TextmiError


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: CUDA if there is one)")


def add_model(parser: ArgumentParser, name: str = "model") -> None:
    parser.add_argument(
        name, metavar="MODEL", help="a run folder, or hf:NAME for a pretrained model"
    )
    parser.add_argument(
        "--examples",
        type=lambda word: int(word) if word.lstrip("-").isdecimal() else word,
        metavar="N|FILE",
        help="for hf:NAME, the pairs to show both roles first: N of the corpus's own, which get no "
        "score (default: 8), or those of a file",
    )
    parser.add_argument(
        "--template",
        type=lambda text: text.replace("\\n", "\n"),
        metavar="TEXT|chat",
        help="for hf:NAME, such as 'Q: {source}\\nA: {target}\\n', or `chat` for the model's own",
    )
    add_device(parser)


def add_recipe(parser: ArgumentParser, default: str = "default") -> None:
    add = parser.add_argument_group("training").add_argument
    add(
        "--config",
        default=default,
        metavar="NAME|FILE|hf:NAME",
        help="a recipe (default, best, plain, transformer, shared, large, paper, paper-articles, "
        "tiny), a TOML file, or a pretrained model to fine-tune (default: %(default)s)",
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


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` strings, where a value is TOML or else a bare word."""
    settings = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise TextmiError(f"--set {assignment}: write KEY=VALUE, such as --set width=256.")
        try:
            settings[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = value
    return settings


def keywords(arguments: Namespace, *left_out: str) -> dict[str, Any]:
    """The flags that were given, as the keyword arguments of the same names."""
    given = {
        name: value
        for name, value in vars(arguments).items()
        if value is not None and name not in ("run", "json", "corpus", *left_out)
    }
    if "set" in given:
        given["settings"] = parse_settings(given.pop("set"))
    return given


def model_and_keywords(arguments: Namespace) -> tuple["textmi.Model", dict[str, Any]]:
    """The model that was named, and the other flags, for one of its methods."""
    given = keywords(arguments)
    opening = {
        name: given.pop(name)
        for name in ("model", "device", "examples", "template")
        if name in given
    }
    return textmi.load(**opening), given


def show(
    arguments: Namespace, result: Any, text: str | None = None, more: Iterable[Notice] = ()
) -> None:
    from textmi.display import as_text, warning_lines, warnings_of
    from textmi.progress import is_lead_process

    if is_lead_process():
        for line in warning_lines([*more, *warnings_of(result)]):
            print(line, file=sys.stderr)
        if arguments.json:
            print(json.dumps(result.to_dict(), allow_nan=False))
        else:
            print(as_text(result) if text is None else text)
