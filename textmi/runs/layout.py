"""The names of a run's files, and reading them so that damage gets a message."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError

from textmi.errors import TextmiError

MANIFEST, CONFIG, RESULT, HISTORY = "run.json", "config.toml", "result.json", "history.json"
SANITY, SEEN, PAIRS = "sanity.json", "seen.safetensors", "pairs.jsonl"
SPLITS, CONTROLS, REPEATS = "splits", "controls", "repeats"
Stored = TypeVar("Stored")
_DAMAGE = (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError)


def is_run(folder: Path) -> bool:
    """By two marks, since overwriting deletes what passes."""
    return (folder / MANIFEST).is_file() and (folder / SEEN).is_file()


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Whatever goes wrong while reading a run's file means that it is damaged."""
    try:
        yield path
    except _DAMAGE as error:
        cause = str(error)
        if isinstance(error, ValidationError):
            problem = error.errors()[0]
            cause = f"{'.'.join(map(str, problem['loc'])) or 'the whole'}: {problem['msg']}"
        raise TextmiError(
            f"The run {path.parent} is damaged: cannot read {path.name} "
            f"({' '.join(cause.split())[:200]}). Restore it from a copy, or train again."
        ) from None


def read_as(kind: type[Stored], path: Path) -> Stored:
    """A JSON file, checked against its type."""
    with reading(path):
        stored = json.loads(path.read_bytes(), parse_constant=_not_a_number)
        return TypeAdapter(kind).validate_python(stored)


def _not_a_number(name: str) -> Any:
    raise ValueError(f"{name} is not a number")
