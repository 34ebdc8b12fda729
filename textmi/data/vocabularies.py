"""One side's tokens: lossless sentencepiece subwords, or the paper's whole words."""

import io
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from typing import Protocol, Self

import sentencepiece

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


SPACE_MARK = "\u2581"  # sentencepiece's own spelling of a space
FIXED_PIECES = 256 + 2
# The trainer drops lines over 4,192 bytes and aborts on very long words, so it gets short parts.
TRAINING_PART_CHARACTERS = 1000
# It also keeps about 100 bytes for each character of each distinct word. Words repeat, but text
# without spaces is all distinct words, so only a sample of that is learned from.
SAMPLE_CHARACTERS = {0: math.inf, 16: 6_500_000, 200: 1_000_000}
"""By the least mean length of a part's words: spaced text, unspaced sentences, unspaced pages."""


class Subwords:
    def __init__(self, model: bytes) -> None:
        self._model = model
        self._processor = processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.names = [processor.id_to_piece(i) for i in range(processor.get_piece_size())]
        self._bytes = [
            bytes([int(name[1:-1], 16)])
            if processor.is_byte(i)
            else name.replace(SPACE_MARK, " ").encode()
            for i, name in enumerate(self.names)
        ]
        # A token's length in characters is its count of UTF-8 bytes that open one.
        self._characters = [sum(b >> 6 != 2 for b in piece) for piece in self._bytes]
        self._mark_ids = [processor.piece_to_id(f"<0x{b:02X}>") for b in SPACE_MARK.encode()]

    @classmethod
    def learn(cls, texts: Iterable[str], max_size: int) -> Self:
        parts = _training_parts(texts)
        # Each character needs a piece. Where there are too many, the rarest are left to bytes.
        counts: Counter[str] = Counter()
        for part in parts:
            counts.update(part)
        rare = counts.most_common()[(max_size - FIXED_PIECES) * 3 // 4 :]
        blanks = {ord(character): " " for character, _ in rare} | {0: " ", ord("\u2585"): " "}
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(part.translate(blanks) for part in parts),
            model_writer=model,
            model_type="bpe",
            vocab_size=max_size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            byte_fallback=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            add_dummy_prefix=False,
            eos_id=END_ID,
            unk_id=UNKNOWN_ID,
            bos_id=-1,
            num_threads=1,
            minloglevel=2,
        )
        return cls(model.getvalue())

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """No token reaches across a space, so each distinct word is cut once."""
        spaced = [text.split(" ") for text in texts]
        words = list(set(chain.from_iterable(spaced)))
        # The space in front gives a first word the tokens that it has elsewhere.
        encoded = self._processor.encode([f" {word}" for word in words], num_threads=1)
        ids_of = {
            word: self._encode_around_marks(word) if SPACE_MARK in word else ids
            for word, ids in zip(words, encoded, strict=True)
        }
        return [[token for word in text for token in ids_of[word]] for text in spaced]

    def _encode_around_marks(self, text: str) -> list[int]:
        first, *rest = f" {text}".split(SPACE_MARK)
        ids: list[int] = self._processor.encode(first)
        for part in rest:
            ids += self._mark_ids + self._processor.encode(part)
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        return b"".join(self._bytes[i] for i in ids).decode(errors="replace").removeprefix(" ")

    def ends(self, text: str, ids: Sequence[int]) -> list[int]:
        return [*accumulate([self._characters[token] for token in ids], initial=-1)][1:]

    def to_bytes(self) -> bytes:
        return self._model


def _training_parts(texts: Iterable[str]) -> list[str]:
    step = TRAINING_PART_CHARACTERS
    samples = {length: _EvenSample(size) for length, size in SAMPLE_CHARACTERS.items()}
    for part in (f" {text[i : i + step]}" for text in texts for i in range(0, len(text), step)):
        word_length = len(part) / part.count(" ")
        samples[max(length for length in samples if length <= word_length)].offer(part)
    return [part for sample in samples.values() for part in sample.texts]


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


class _EvenSample:
    """Every text, or every second, fourth, ..., whichever stays within the ceiling."""

    def __init__(self, max_size: float) -> None:
        self.texts: list[str] = []
        self._max_size = max_size
        self._size, self._stride, self._seen = 0, 1, 0

    def offer(self, text: str) -> None:
        if self._seen % self._stride == 0:
            self.texts.append(text)
            self._size += len(text)
        self._seen += 1
        if self._size > self._max_size:
            self.texts, self._stride = self.texts[::2], self._stride * 2
            self._size = sum(map(len, self.texts))
