"""A warning that travels with a result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    code: str
    """Stable, for programs."""
    message: str
    """What was seen and what to do, for people."""
