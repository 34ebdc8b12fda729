"""Examples as the tokens that the counts and the pretrained model read.

A target is the pretrained model's tokens, or whole words where there is none, or one label.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from torch import Tensor

from textmi.models.counts.arrays import Ints, Ragged
from textmi.models.counts.pairs import Pairs, Texts
from textmi.models.counts.spelling import cut_words, spell
from textmi.models.counts.words import WordCutter, compound_parts, stem_key
from textmi.models.one_pass.opinion import OutputLayer
from textmi.models.pretrained.base import Base
from textmi.models.pretrained.casing import CASING_PAIRS, CasedFraming, Casing
from textmi.models.pretrained.framing import Framed
from textmi.models.pretrained.packing import Item
from textmi.models.pretrained.template import GIVEN, SOURCE, TARGET
from textmi.scorer import CONDITIONAL, MARGINAL, Example
from textmi.training.products import FrozenMatrix


class Spelling(BaseModel):
    """What a run stores of how its texts are cut."""

    casing: Casing
    compound_parts: list[str]
    words: list[str]
    """The targets' words, where there is no pretrained model. The first is the end."""

    @classmethod
    def of(
        cls, examples: Sequence[Example], unpaired: Sequence[Example], has_words: bool
    ) -> "Spelling":
        casing = Casing.of(examples[:: 1 + len(examples) // CASING_PAIRS])
        targets = (casing.shown(example).target for example in [*examples, *unpaired] if has_words)
        words = {word for target in targets for word in cut_words(f" {target}")}
        parts = compound_parts(text for e in examples for text in (e.source, e.given) if text)
        return cls(casing=casing, compound_parts=parts, words=["", *sorted(words)])


class Vocabulary(Protocol):
    """The tokens of targets."""

    @property
    def end(self) -> int | None: ...

    def encode(self, texts: Sequence[str]) -> list[list[int]]: ...

    def decode(self, tokens: Sequence[int]) -> str: ...

    @property
    def stems(self) -> Ints: ...

    @property
    def spellings(self) -> Ragged | None: ...


class OpenWords:
    """Whole words. Those that are new get the next numbers, for as long as this object lives."""

    end = 0

    def __init__(self, known: Sequence[str]) -> None:
        self._numbers = {word: number for number, word in enumerate(known)}

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        numbers = self._numbers
        return [[numbers.setdefault(w, len(numbers)) for w in cut_words(text)] for text in texts]

    def decode(self, tokens: Sequence[int]) -> str:
        words = list(self._numbers)
        return "".join(words[token] for token in tokens)

    @property
    def stems(self) -> Ints:
        return np.fromiter(map(stem_key, self._numbers), np.int64)

    @property
    def spellings(self) -> Ragged:
        return spell(list(self._numbers))


class BaseVocabulary:
    spellings = None

    def __init__(self, base: Base) -> None:
        self._base, self.end = base, base.tokeniser.eos_token_id

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [self._base.tokens.encode(text)[0] for text in texts]

    def decode(self, tokens: Sequence[int]) -> str:
        return self._base.tokeniser.decode(tokens, skip_special_tokens=True)

    @cached_property
    def stems(self) -> Ints:
        size = len(self._base.network.get_output_embeddings().weight)
        texts = self._base.tokeniser.backend_tokenizer.decode_batch([[n] for n in range(size)])
        return np.fromiter(map(stem_key, texts), np.int64)


@dataclass(frozen=True)
class Labels:
    """Each target is one token, which nothing copies."""

    names: Sequence[str]
    end = None
    spellings = None

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [[] for _ in texts]

    def decode(self, tokens: Sequence[int]) -> str:
        return self.names[tokens[0]]

    @property
    def stems(self) -> Ints:
        return np.fromiter(map(stem_key, self.names), np.int64)


class RoleFraming(CasedFraming):
    """Every token between a source and its target is work, so q(X|Y) has only one there.

    q(X)'s texts all share their opening, so its longer label is free.
    """

    def __init__(self, base: Base, casing: Casing) -> None:
        super().__init__(base, casing)
        self._after_source = CasedFraming(base, casing, f"Given: {GIVEN}\n{SOURCE} = {TARGET}")

    def frame(self, example: Example) -> Framed:
        labelled, brief = (
            super().frame(example._replace(source="")),
            self._after_source.frame(example),
        )
        length = max(len(labelled.alone), len(brief.informed)) + len(labelled.target)
        return labelled._replace(informed=brief.informed, length=length)


class Encoded(NamedTuple):
    """Those of some examples that are within the length limit."""

    rows: Ints
    pairs: Pairs
    ends: Sequence[NDArray[np.integer]]
    """The offset in each target at which each of its tokens ends."""
    items: dict[str, list[Item]]
    """What a pretrained model would read in each role."""
    vocabulary: Vocabulary


class Tokens:
    def __init__(
        self, spelling: Spelling, base: Base | None, labels: Sequence[str], max_tokens: int
    ) -> None:
        self.spelling, self.base, self.labels = spelling, base, labels
        self.max_tokens = min(max_tokens, base.max_tokens) if base else max_tokens
        self._label_numbers = {label: number for number, label in enumerate(labels)}
        self._cutter = WordCutter(spelling.compound_parts)
        self.framing = RoleFraming(base, spelling.casing) if base else None
        self._fixed: Vocabulary | None = None
        if labels:
            self._fixed = Labels(labels)
        elif base:
            self._fixed = BaseVocabulary(base)

    @cached_property
    def outputs(self) -> Tensor:
        """The pretrained model's output layer. A label's row is a blend of its tokens' rows."""
        assert self.framing and self.base
        weight = self.base.network.get_output_embeddings().weight.detach()
        if not self.labels:
            return weight
        rows = []
        for label in self.labels:
            tokens = self.framing.target_ids(Example("", label))[:-1] or [0]
            shares = 0.7 ** torch.arange(len(tokens), device=weight.device)
            rows.append(shares @ weight[tokens] / shares.norm())
        return torch.stack(rows)

    @cached_property
    def output_layer(self) -> OutputLayer:
        llama = self.base.llama if self.base and not self.labels else None
        return OutputLayer(llama.output if llama else FrozenMatrix(self.outputs))

    @cached_property
    def outputs_on_host(self) -> Tensor:
        return self.outputs.cpu()

    def encode(self, examples: Sequence[Example]) -> Encoded:
        vocabulary = self._fixed or OpenWords(self.spelling.words)
        rows, targets, all_ends = [], [], []
        items: dict[str, list[Item]] = {MARGINAL: [], CONDITIONAL: []}
        for row, example in enumerate(examples):
            if self.framing:
                frame = self.framing.frame(example)
                target, ends, length = frame.target, frame.ends, frame.length
            else:
                target, ends, length = self._as_words(example, vocabulary)
            if length > self.max_tokens:
                continue
            if self.labels:
                target, ends = [self._label_numbers[example.target]], ends[-1:]
            if self.framing:
                items[MARGINAL].append((tuple(frame.alone), tuple(target)))
                items[CONDITIONAL].append((tuple(frame.informed), tuple(target)))
            rows.append(row)
            targets.append(target)
            all_ends.append(ends)
        shown = [self.spelling.casing.shown(examples[row]) for row in rows]
        source, given = self._texts([example.source for example in shown], vocabulary), None
        if any(example.given is not None for example in shown):
            given = self._texts([example.given or "" for example in shown], vocabulary)
        pairs = Pairs(
            Ragged.of(targets),
            source,
            given,
            vocabulary.stems,
            vocabulary.end,
            vocabulary.spellings,
        )
        return Encoded(np.array(rows, np.int64), pairs, all_ends, items, vocabulary)

    def _as_words(self, example: Example, vocabulary: Vocabulary) -> tuple[list[int], Ints, int]:
        """Return the target's tokens, where they end, and the length of the longest text."""
        text = f" {self.spelling.casing.shown(example).target}"
        ends = np.array([*accumulate(map(len, cut_words(text))), len(text)]) - 1
        # A text has no more tokens than characters, so most need no cutting to be measured.
        read = f"{example.source} {example.given or ''}"
        read_length = len(cut_words(read)) if len(read) > self.max_tokens else 0
        return [*vocabulary.encode([text])[0], OpenWords.end], ends, max(len(ends), read_length)

    def _texts(self, texts: Sequence[str], vocabulary: Vocabulary) -> Texts:
        copies = vocabulary.encode([self.spelling.casing.copyable(text) for text in texts])
        if vocabulary.end is not None:  # the end of a text is copied as the end of the target
            copies = [[*copy, vocabulary.end] for copy in copies]
        return self._cutter.cut(texts, copies, vocabulary.encode)
