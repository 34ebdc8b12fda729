"""The failures that a user can mend, and the warnings that travel with a result."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

_ON_COMMAND_LINE = ContextVar("on_command_line", default=False)
_OTHER_NAMES = {"settings": "--set", "pairs": "CORPUS"}


class TextmiError(Exception):
    """Bad input or usage. The message names the cause and the remedy."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the work, after it had been saved."""


@contextmanager
def on_command_line() -> Iterator[None]:
    """Inside it, errors name flags where they would name keywords."""
    before = _ON_COMMAND_LINE.set(True)
    try:
        yield
    finally:
        _ON_COMMAND_LINE.reset(before)


def is_on_command_line() -> bool:
    return _ON_COMMAND_LINE.get()


def option(keyword: str, value: object = None, *, flag: str | None = None) -> str:
    """An argument as the caller would write it: `device='cpu'`, or `--device cpu`.

    For errors only. A warning is stored with its result, so it reads the same for every caller.
    """
    if not is_on_command_line():
        return f"`{keyword}`" if value is None else f"{keyword}={value!r}"
    flag = flag or _OTHER_NAMES.get(keyword) or f"--{keyword.replace('_', '-')}"
    return flag if value is None or value is True else f"{flag} {value}"


@dataclass(frozen=True)
class Notice:
    code: str
    """Stable, for programs."""
    message: str
    """What was seen and what to do, for people."""
