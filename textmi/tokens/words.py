"""The paper's tokens: the most frequent whitespace-separated words, and one unknown."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

from textmi.tokens.vocabulary import UNKNOWN_ID

_WORD = re.compile(r"\S+")
_SPECIAL_NAMES = (" end", " unknown")  # no word holds a space


class Words:
    def __init__(self, model: bytes) -> None:
        self._model = model
        self.names = [*_SPECIAL_NAMES, *json.loads(model)]
        self._ids = {word: i for i, word in enumerate(self.names)}

    @classmethod
    def learn(cls, texts: Iterable[str], max_size: int) -> Self:
        counts = Counter(word for text in texts for word in _WORD.findall(text))
        kept = sorted(counts, key=lambda word: (-counts[word], word))[:max_size]
        return cls(json.dumps(kept, ensure_ascii=False).encode())

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [[self._ids.get(word, UNKNOWN_ID) for word in _WORD.findall(text)] for text in texts]

    def decode(self, ids: Sequence[int]) -> str:
        return " ".join("<unk>" if i == UNKNOWN_ID else self.names[i] for i in ids)

    def ends(self, text: str, ids: Sequence[int]) -> list[int]:
        return [word.end() for word in _WORD.finditer(text)]

    def to_bytes(self) -> bytes:
        return self._model
