"""The `textmi` command. Each command imports what is slow only when it runs."""

import argparse
import io
import signal
import sys
import threading
from collections.abc import Sequence

from textmi.cli import (
    compare,
    demo,
    filter,
    gaussian,
    report,
    sanity,
    score,
    table,
    train,
    translate,
)
from textmi.cli.pipes import outliving_readers
from textmi.errors import TextmiError, on_command_line
from textmi.version import __version__

COMMANDS = (demo, train, score, sanity, table, compare, filter, report, translate, gaussian)
BAD_INPUT, INTERRUPTED = 2, 130


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="textmi",
        description="How many bits does one text (the source) tell you about another (the target)?",
        epilog="Exit status: 0 done, 1 a check failed, 2 bad input or usage, 130 interrupted.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"textmi {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in COMMANDS:
        command = commands.add_parser(
            module.__name__.rpartition(".")[2],
            help=(module.__doc__ or "").partition("\n")[0],
            description=module.__doc__,
            allow_abbrev=False,
        )
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print one JSON object")
        command.set_defaults(run=module.run)
    return parser


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """A word left over after `--out a` is that flag's second value.

    To declare several values would let the flag swallow a CORPUS that follows it.
    """
    parser, words = make_parser(), list(argv)
    left_over = parser.parse_known_args(words)[1]
    flags = ["--encoding", *(["--out", "--removed"] if words[:1] == ["filter"] else [])]
    for place in range(len(words) - 1, 1, -1):
        is_value = words[place] in left_over and not words[place].startswith("-")
        if is_value and words[place - 2] in flags:
            words.insert(place, words[place - 2])
    return parser.parse_args(words)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    if argv is None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    with outliving_readers():
        return _run(parse(sys.argv[1:] if argv is None else argv))


def _run(arguments: argparse.Namespace) -> int:
    try:
        with on_command_line():
            status = arguments.run(arguments)
        sys.stdout.flush()
    except TextmiError as error:
        print(f"textmi: {error}", file=sys.stderr)
        return BAD_INPUT
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        remedy = "Check the path, its permissions and the free space, then run again."
        print(f"textmi: {where}{error.strerror or error}. {remedy}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt as stop:
        print(f"textmi: interrupted. {stop}".strip(), file=sys.stderr)
        return INTERRUPTED
    return status or 0
