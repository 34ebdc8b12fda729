"""The `textmi` command. Each command imports what is slow only when it runs."""

import argparse
import atexit
import gc
import io
import json
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import fields
from typing import Any

import textmi
from textmi.cli.flags import add_flags
from textmi.cli.pipes import outliving_readers
from textmi.errors import Notice, TextmiError, on_command_line
from textmi.jobs import options
from textmi.jobs.filter_options import FilterOptions
from textmi.progress import begin_stage, end_progress, showing_progress
from textmi.version import __version__

CHECK_FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
Arguments = dict[str, Any]
"""Those on the command line, as the keywords of the same names."""


def show(result: Any, as_json: bool, text: str | None = None, more: Iterable[Notice] = ()) -> None:
    from textmi.display import as_text, warning_lines, warnings_of
    from textmi.training.ranks import is_first_process

    end_progress()
    if is_first_process():
        for line in warning_lines([*more, *warnings_of(result)]):
            print(line, file=sys.stderr)
        if as_json:
            print(json.dumps(result.to_dict(), allow_nan=False))
        else:
            print(as_text(result, sys.stdout) if text is None else text)


def _load(arguments: Arguments) -> "textmi.Model":
    """Takes the model's own arguments out of `arguments`."""
    own = {each.name for each in fields(options.LoadOptions)} & arguments.keys()
    return textmi.load(**{name: arguments.pop(name) for name in own})


def _train(arguments: Arguments, as_json: bool) -> None:
    made = textmi.train(**arguments)
    show(made if arguments.get("dry_run") else made._result, as_json)


def _score(arguments: Arguments, as_json: bool) -> None:
    show(_load(arguments).score(**arguments), as_json)


def _sanity(arguments: Arguments, as_json: bool) -> int:
    show(result := textmi.sanity(**arguments), as_json)
    return 0 if result.passed else CHECK_FAILED


def _table(arguments: Arguments, as_json: bool) -> None:
    show(result := textmi.table(**arguments), as_json, result)


def _compare(arguments: Arguments, as_json: bool) -> None:
    result = textmi.compare(**arguments)
    show(result, as_json, more=[w for own in result.estimates.values() for w in own.warnings])


def _filter(arguments: Arguments, as_json: bool) -> None:
    if not arguments.keys() & {"out", "scores", "report", "save"}:
        if arguments["pairs"] != ["-"]:
            raise TextmiError("Name a file for the kept rows, with --out.")
        arguments["out"] = ["-"]
    streams = "-" in arguments.get("out", ())
    if streams and as_json:
        raise TextmiError("The kept rows take standard output, so drop --json or name a file.")
    if streams and sys.stdout.isatty():  # the kept rows would run into the display
        end_progress()
    result = textmi.filter_pairs(**arguments)
    with redirect_stdout(sys.stderr if streams else sys.stdout):
        show(result, as_json)


def _translate(arguments: Arguments, as_json: bool) -> None:
    result = _load(arguments).translate(**arguments)
    show(result, as_json, None if result.out else "\n".join(result.translations))
    if not result.out:
        print(result.summary, file=sys.stderr)


COMMANDS: dict[str, tuple[list[type], Callable[[Arguments, bool], int | None]]] = {
    "demo": (
        [options.DemoOptions],
        lambda arguments, as_json: show(textmi.demo(**arguments), as_json),
    ),
    "train": ([options.TrainOptions], _train),
    "score": ([options.LoadOptions, options.ScoreOptions], _score),
    "sanity": ([options.SanityOptions], _sanity),
    "table": ([options.TableOptions], _table),
    "compare": ([options.CompareOptions], _compare),
    "filter": ([FilterOptions], _filter),
    "report": (
        [options.LoadOptions, options.ReportOptions],
        lambda arguments, as_json: show(_load(arguments).report(**arguments), as_json),
    ),
    "translate": ([options.RunOptions, options.TranslateOptions], _translate),
    "gaussian": (
        [options.GaussianOptions],
        lambda arguments, as_json: show(textmi.gaussian(**arguments), as_json),
    ),
}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="textmi",
        description="How many bits does one text (the source) tell you about another (the target)?",
        epilog="Exit status: 0 done, 1 a check failed, 2 bad input or usage, 130 interrupted.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"textmi {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (kinds, run) in COMMANDS.items():
        about = kinds[-1].__doc__ or ""
        command = commands.add_parser(
            name, help=about.partition("\n")[0], description=about, allow_abbrev=False
        )
        for kind in kinds:
            add_flags(command, kind)
        command.add_argument("--json", action="store_true", help="print one JSON object")
        command.set_defaults(run=run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    if argv is None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        _spare_full_collections()
    with outliving_readers():
        return _run(argv)


def _spare_full_collections() -> None:
    """Each walks all of torch's objects. With those at exit, they take a quarter of a short job."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 1000)
    atexit.register(gc.freeze)


def _run(argv: Sequence[str] | None) -> int:
    try:
        with on_command_line():
            arguments = vars(make_parser().parse_args(argv))
            run, as_json = arguments.pop("run"), arguments.pop("json")
            with showing_progress():
                begin_stage("starting")  # importing torch can take many seconds
                status = run(arguments, as_json)
        sys.stdout.flush()
    except TextmiError as error:
        return _refuse(str(error))
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        remedy = "Check the path, its permissions and the free space, then run again."
        notes = getattr(error, "__notes__", [])
        return _refuse(" ".join([f"{where}{error.strerror or error}.", remedy, *notes]))
    except KeyboardInterrupt as stop:
        print(f"textmi: interrupted. {stop}".strip(), file=sys.stderr)
        return INTERRUPTED
    return status or 0


def _refuse(why: str) -> int:
    from textmi.io.lines import printable

    print(f"textmi: {printable(why)}", file=sys.stderr)
    return BAD_INPUT
