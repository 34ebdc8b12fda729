"""The `textmi` command. Each command imports what is slow only when it runs."""

import argparse
import io
import os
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


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    arguments = make_parser().parse_args(argv)
    if argv is None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with on_command_line():
            status = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return 0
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
