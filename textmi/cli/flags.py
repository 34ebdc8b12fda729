"""A command's flags, from the fields of its options."""

from argparse import SUPPRESS, Action, ArgumentParser, Namespace
from dataclasses import MISSING, Field, fields
from typing import Any

from textmi.io.options import ReadFlags
from textmi.options import Flag

_READING = {each.name for each in fields(ReadFlags)}


def add_flags(parser: ArgumentParser, kind: Any) -> None:
    """Only what is given reaches the namespace, so that defaults are the fields' own."""
    reading = parser.add_argument_group("reading a corpus")
    one_a_file: list[Action] = []
    for each in sorted(fields(kind), key=lambda each: each.name not in kind.__annotations__):
        flag: Flag = each.metadata[Flag]
        details: dict[str, Any] = {"help": _help(each, flag), "default": SUPPRESS}
        if each.default is False:
            details["action"] = "store_true"
        else:
            details |= {"metavar": flag.metavar, "type": flag.parse, "choices": flag.choices}
        if flag.values == "several":
            details["nargs"] = "*" if not each.kw_only and each.default is not MISSING else "+"
        elif flag.values == "optional":
            details |= {"nargs": "?", "const": True}
        elif flag.values != "one":
            details["action"] = "append" if flag.values == "repeated" else "extend"
        if parser.get_default(each.name) is SUPPRESS:
            continue  # both the model and the job take it
        if not each.kw_only:
            parser.add_argument(each.name, action=_Argument, widens=one_a_file, **details)
            continue
        group = reading if each.name in _READING and issubclass(kind, ReadFlags) else parser
        name = flag.name or f"--{each.name.replace('_', '-')}"
        if flag.values == "one_a_file":
            one_a_file.append(group.add_argument(name, dest=each.name, nargs=1, **details))
        else:
            group.add_argument(name, dest=each.name, **details)


class _Argument(Action):
    """A positional. Once CORPUS has been read, `--out a b` cannot swallow it, so this raises the
    `nargs` of such flags for the rest of the parse."""

    def __init__(self, widens: list[Action], **details: Any) -> None:
        super().__init__(**details)
        self._widens = widens

    def __call__(self, _: ArgumentParser, given: Namespace, values: Any, *__: Any) -> None:
        if values != []:
            setattr(given, self.dest, values)
        for flag in self._widens if values and self.nargs else ():
            flag.nargs = "+"


def _help(each: Field[Any], flag: Flag) -> str:
    usual = each.default
    if usual is MISSING or usual is None or usual is False:
        return flag.help
    shown = ", ".join(map(str, usual)) if isinstance(usual, tuple) else usual
    return f"{flag.help} (default: {shown})" if flag.help else f"default: {shown}"
