"""The columns that a result was read from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from textmi.display import Lines, printable


@dataclass(frozen=True)
class ColumnsRead:
    source: list[str]
    """There are several where their texts were joined."""
    target: str

    @classmethod
    def of(cls, names: Sequence[str]) -> Self | None:
        """`names` has the target's last. Aligned files have none."""
        return cls(list(names[:-1]), names[-1]) if names else None

    def __str__(self) -> str:
        return printable(f"{' + '.join(self.source)} → {self.target}")


def column_lines(columns: ColumnsRead | None, label: str = "Columns") -> Lines:
    return [(label, str(columns))] if columns else []
