"""A vocabulary for each side, over one table of embeddings."""

from collections.abc import Sequence
from hashlib import blake2b
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from textmi.data.corpus import Corpus
from textmi.data.vocabularies import END_ID, Subwords, Vocabulary, Words
from textmi.io.files import write_bytes
from textmi.scorer import Example

SUBWORD_SAMPLE_CHARACTERS = 6_000_000
Sizes = tuple[int, int]
"""Of the target's vocabulary, and of the whole."""
_KINDS: dict[str, tuple[type[Subwords | Words], str]] = {
    "subwords": (Subwords, "model"),
    "words": (Words, "json"),
}


class Encoded(NamedTuple):
    read: list[int]
    """The source; or the given text, END_ID and then the source."""
    target: list[int]
    given_length: int | None

    @property
    def length(self) -> int:
        return max(len(self.read), len(self.target))


class Tokeniser:
    """The target's tokens keep their own ids; those that only the source has come after them.

    So q(X) owes nothing to the sources, and its softmax spends nothing on their tokens.
    """

    def __init__(self, kind: str, source: Vocabulary, target: Vocabulary) -> None:
        self.kind, self.source, self.target = kind, source, target
        table = {name: i for i, name in enumerate(target.names)}
        self._source_rows = [table.setdefault(name, len(table)) for name in source.names]
        self.target_size, self.total_size = len(target.names), len(table)
        self.sizes = self.target_size, self.total_size

    @classmethod
    def learn(cls, train: Corpus, kind: str, source_size: int, target_size: int) -> Self:
        # Subwords are learned in memory, from evenly spaced rows. Words are only counted.
        stride = 1
        if kind == "subwords":
            characters = int(train.profile.target_characters.sum(dtype=np.int64))
            stride += characters // SUBWORD_SAMPLE_CHARACTERS
        read, targets = (islice(train.examples(), 0, None, stride) for _ in range(2))
        vocabulary, _ = _KINDS[kind]
        return cls(
            kind,
            vocabulary.learn((t for e in read for t in (e.source, e.given) if t), source_size),
            vocabulary.learn((example.target for example in targets), target_size),
        )

    @classmethod
    def load(cls, folder: Path, kind: str) -> Self:
        vocabulary, _ = _KINDS[kind]
        source, target = (vocabulary(path.read_bytes()) for path in cls.paths(folder, kind))
        return cls(kind, source, target)

    @staticmethod
    def paths(folder: Path, kind: str) -> list[Path]:
        return [folder / f"{side}-tokens.{_KINDS[kind][1]}" for side in ("source", "target")]

    def save(self, folder: Path) -> None:
        for path, side in zip(
            self.paths(folder, self.kind), (self.source, self.target), strict=True
        ):
            write_bytes(path, side.to_bytes())

    def encode(self, examples: Sequence[Example]) -> list[Encoded]:
        sources = self.encode_sources([example.source for example in examples])
        targets = self.target.encode([example.target for example in examples])
        givens = iter(self.encode_sources([e.given for e in examples if e.given is not None]))
        return [
            Encoded(source, target, None)
            if example.given is None
            else Encoded([*(given := next(givens)), END_ID, *source], target, len(given))
            for example, source, target in zip(examples, sources, targets, strict=True)
        ]

    def encode_within(self, max_tokens: int, examples: Sequence[Example]) -> list[Encoded]:
        return [ids for ids in self.encode(examples) if ids.length <= max_tokens]

    def encode_sources(self, texts: Sequence[str]) -> list[list[int]]:
        rows = self._source_rows
        return [[rows[i] for i in ids] for ids in self.source.encode(texts)]

    @property
    def signature(self) -> str:
        names = "\n".join([*self.source.names, *self.target.names])
        return (
            f"{self.kind}-{self.target_size}-{blake2b(names.encode(), digest_size=3).hexdigest()}"
        )
