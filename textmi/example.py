"""What is scored. It stands apart from the seam, which imports NumPy, for a quick `--help`."""

from typing import NamedTuple


class Example(NamedTuple):
    source: str
    target: str
    given: str | None = None
    """Z, which both roles see."""
