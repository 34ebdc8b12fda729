"""Declaring an option once, as a dataclass field. It is then a keyword, and a flag of that name.

Nothing slow is imported for them, so that `--help` answers at once.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Literal

from textmi.errors import TextmiError, option


@dataclass(frozen=True)
class Flag:
    help: str
    metavar: str | None = None
    name: str | None = None
    """On the command line, where that is not the keyword's own."""
    parse: Callable[[str], Any] = str
    """`int` and `float` are checked in Python too, against `between`."""
    between: tuple[float, float] = (-math.inf, math.inf)
    choices: Sequence[str] | None = None
    values: Literal["one", "repeated", "several", "one_a_file", "optional"] = "one"
    """Of a flag that is given again for each; that takes them all at once; either; or that is
    True without a value."""


def flag(help: str, metavar: str | None = None, default: Any = None, **details: Any) -> Any:
    """With False as its default, a flag takes no value."""
    return field(default=default, metadata={Flag: Flag(help, metavar, **details)})


def argument(help: str, metavar: str, default: Any = MISSING, **details: Any) -> Any:
    """One that is given by its position."""
    return field(default=default, kw_only=False, metadata={Flag: Flag(help, metavar, **details)})


@dataclass(frozen=True, kw_only=True)
class Options:
    def __post_init__(self) -> None:
        for each in fields(self):
            value, declared = getattr(self, each.name), each.metadata.get(Flag)
            if declared and not (value is None and each.default is None):
                object.__setattr__(self, each.name, _checked(each.name, value, declared))

    def non_default(self, *names: str) -> list[str]:
        usual = {each.name: each.default for each in fields(self)}
        given = {name: getattr(self, name) for name in names}
        # A data frame cannot be compared with None.
        return [
            n for n, v in given.items() if (v is not None if usual[n] is None else v != usual[n])
        ]


def _checked(keyword: str, value: Any, declared: Flag) -> Any:
    if declared.choices and value not in declared.choices:
        known = ", ".join(declared.choices)
        raise TextmiError(f"{option(keyword)} must be one of {known}, not {value!r}.")
    if declared.parse not in (int, float):
        return value
    if declared.values == "one":
        return checked_number(keyword, value, declared)
    values = [value] if isinstance(value, Real) else value
    return [checked_number(keyword, each, declared) for each in values]


def checked_number(keyword: str, value: Any, declared: Flag) -> Any:
    kind, wanted = (Integral, "a whole number") if declared.parse is int else (Real, "a number")
    low, high = declared.between
    if not (issubclass(type(value), kind) and type(value) is not bool and low <= value <= high):
        raise TextmiError(
            f"{option(keyword)} must be {wanted} between {low} and {high}, not {value!r}."
        )
    return declared.parse(value)
