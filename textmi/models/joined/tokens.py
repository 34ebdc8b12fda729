"""A pair as the tokens of each model.

The base's tokens are ranked by their counts in training targets, with the end first. A scratch
model has a class for each of the first ranks, and a last one for all the rest.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import TypeAdapter
from safetensors.numpy import load_file, save

from textmi.data.corpus import Corpus
from textmi.data.tokeniser import SUBWORD_SAMPLE_CHARACTERS, Encoded
from textmi.data.vocabularies import END_ID, Subwords
from textmi.io.files import write_bytes
from textmi.models.joined.config import JoinedConfig
from textmi.models.pretrained import packing
from textmi.models.pretrained.base import Base
from textmi.models.pretrained.casing import CasedFraming, Casing
from textmi.models.pretrained.framing import TUNED_TOKENS, Framed, shortened
from textmi.models.seq2seq.role import Item
from textmi.scorer import Example
from textmi.training.token_store import UNSEEN_COUNT

MIN_CLASS_COUNT = 2
_FILES = ("casing.json", "counts.safetensors", "source-tokens.model")


class JoinedItem(NamedTuple):
    pretrained: packing.Item
    scratch: Item
    """Its target and what it may copy are ranks."""


class Shortened(NamedTuple):
    """For tuning."""

    whole: CasedFraming

    def frame(self, example: Example) -> Framed:
        frame = self.whole.frame(example)
        alone, informed = shortened(frame.alone), shortened(frame.informed)
        target = frame.target[:TUNED_TOKENS]
        return Framed(alone, informed, target, frame.ends, len(informed) + len(target))


class JoinedTokens:
    def __init__(
        self,
        base: Base,
        config: JoinedConfig,
        casing: Casing,
        counts: NDArray[np.int64],
        source: Subwords,
    ) -> None:
        self.base, self.framing, self._source = base, CasedFraming(base, casing), source
        self._counts, self.max_tokens = counts, config.scratch_configs()[0].max_tokens
        keys = -counts.astype(float)
        keys[base.tokeniser.eos_token_id] = -np.inf
        self.by_rank = torch.from_numpy(order := keys.argsort(kind="stable"))
        self._ranks = order.argsort()
        own = min(config.joined_vocabulary, int((keys <= -MIN_CLASS_COUNT).sum()) + 1, len(keys))
        self.sizes = own, own + len(source.names)
        """How many classes there are, and how many tokens a scratch model has in all."""
        shares = counts[order] + UNSEEN_COUNT
        self.log_frequencies = torch.from_numpy(np.log(shares / shares.sum())).float()

    @classmethod
    def learn(cls, base: Base, config: JoinedConfig, train: Corpus) -> Self:
        framing = CasedFraming.of(base, train)
        mean_characters = train.profile.target_characters[train.profile.usable].mean()
        sample = train.sample(1 + int(SUBWORD_SAMPLE_CHARACTERS / mean_characters))
        counts = np.zeros(len(base.network.get_output_embeddings().weight), np.int64)
        for example in sample.examples():
            np.add.at(counts, framing.target_ids(example), 1)
        shown = map(framing.casing.shown, sample.examples())
        size = config.scratch_configs()[0].source_vocabulary
        source = Subwords.learn((t for e in shown for t in (e.source, e.given) if t), size)
        return cls(base, config, framing.casing, counts, source)

    @staticmethod
    def paths(folder: Path) -> list[Path]:
        return [folder / name for name in _FILES]

    def save(self, folder: Path) -> None:
        casing = json.dumps(self.framing.casing._asdict()).encode()
        parts = casing, save({"counts": self._counts}), self._source.to_bytes()
        for path, part in zip(self.paths(folder), parts, strict=True):
            write_bytes(path, part)

    @classmethod
    def load(cls, base: Base, config: JoinedConfig, folder: Path) -> Self:
        casing, counts, source = cls.paths(folder)
        return cls(
            base,
            config,
            TypeAdapter(Casing).validate_json(casing.read_bytes()),
            load_file(counts)["counts"],
            Subwords(source.read_bytes()),
        )

    def for_scratch(self, examples: Sequence[Example]) -> Iterator[Encoded]:
        """Those within the length limit."""
        for example, (read, given_length) in zip(examples, self._read(examples), strict=True):
            classes = self._ranks[self.framing.target_ids(example)[:-1]].clip(0, self.sizes[0] - 1)
            if (ids := Encoded(read, classes.tolist(), given_length)).length <= self.max_tokens:
                yield ids

    def items(
        self, examples: Sequence[Example]
    ) -> Iterator[tuple[int, Framed, JoinedItem, JoinedItem]]:
        """The rows that are within the length limit, with what q(X) and q(X|Y) are to score."""
        for row, (read, given_length) in enumerate(self._read(examples)):
            frame = self.framing.frame(examples[row])
            if max(frame.length, len(read)) > min(self.max_tokens, self.base.max_tokens):
                continue
            shown, target = self.framing.casing.shown(examples[row]), (*frame.target,)
            ranks, given = self._ranks[frame.target[:-1]].tolist(), self._copyable(shown.given)
            both = self._copyable(shown.source) + [END_ID] * bool(given) + given
            yield (
                row,
                frame,
                JoinedItem(
                    ((*frame.alone,), target), Item(ranks, read[: given_length or 0], given)
                ),
                JoinedItem(((*frame.informed,), target), Item(ranks, read, both, given_length)),
            )

    def decode(self, ranks: Sequence[int]) -> str:
        text = self.base.tokeniser.decode(self.by_rank[[*ranks]], skip_special_tokens=True)
        return self.framing.casing.shown(Example("", text)).target

    def _read(self, examples: Sequence[Example]) -> Iterator[tuple[list[int], int | None]]:
        shown = [*map(self.framing.casing.shown, examples)]
        sources, givens = (
            [[self.sizes[0] + number for number in ids] for ids in self._source.encode(texts)]
            for texts in ([e.source for e in shown], [e.given or "" for e in shown])
        )
        for example, source, given in zip(shown, sources, givens, strict=True):
            yield (
                (source, None) if example.given is None else ([*given, END_ID, *source], len(given))
            )

    def _copyable(self, text: str | None) -> list[int]:
        if not text:
            return []
        return self._ranks[self.base.tokens.encode(self.framing.casing.copyable(text))[0]].tolist()
