"""What subwords and words have in common."""

from collections.abc import Sequence
from typing import Protocol

END_ID = 0
UNKNOWN_ID = 1


class Vocabulary(Protocol):
    """One side's tokens. Text that spells a special token is ordinary text."""

    @property
    def names(self) -> Sequence[str]:
        """By id. Tokens of the two sides that have one name share an embedding."""
        ...

    def encode(self, texts: Sequence[str]) -> list[list[int]]: ...

    def decode(self, ids: Sequence[int]) -> str: ...

    def ends(self, text: str, ids: Sequence[int]) -> list[int]:
        """The character offset at which each of the text's tokens ends."""
        ...

    def to_bytes(self) -> bytes: ...
