"""A pair as a pretrained model's tokens: its tokeniser's own, for the whole text."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from textmi.models.pretrained.base import Base
from textmi.models.pretrained.chat import ChatPrompts
from textmi.models.pretrained.template import CHAT, TextPrompts
from textmi.models.pretrained.tokens import added_around
from textmi.scorer import Example

SEGMENT = 1 << 24
"""What a classifier reads is each token's id, plus this times its `token_type_ids`."""
TUNED_TOKENS = 512
"""Of each text. Memory grows with it, and the start of a text shows its style well enough."""


def shortened(read: Sequence[int], limit: int = TUNED_TOKENS) -> list[int]:
    """Cut a text that is read to the limit. It keeps its end, where the target is announced."""
    tail = limit // 4
    return [*read[: limit - tail], *read[limit - tail :][-tail:]]


class Framed(NamedTuple):
    alone: list[int]
    """What q(X) reads."""
    informed: list[int]
    target: list[int]
    """With whatever ends it. Both roles get the very same."""
    ends: NDArray[np.integer]
    length: int
    """The most positions that the model needs."""


class Framing(Protocol):
    def frame(self, example: Example) -> Framed: ...


class _Prompting:
    def __init__(self, base: Base, template: str, examples: Sequence[Example] = ()) -> None:
        self._base, self._tokens, tokeniser = base, base.tokens, base.tokeniser
        end = self._tokens.swapped(tokeniser.eos_token or "\n") if base.kind == "causal" else None
        self._prompts: ChatPrompts | TextPrompts
        if template == CHAT:  # it writes every special token itself
            self._prompts = ChatPrompts(tokeniser, self._tokens, examples, end)
            self._opening, self._closing = list[int](), list[int]()
        else:
            self._prompts = TextPrompts(template, self._tokens, examples, end)
            self._opening, self._closing = added_around(tokeniser, text="a")

    def _opened(self, ids: list[int]) -> list[int]:
        """Unless the template has done so."""
        return ids if ids[: len(self._opening)] == self._opening else self._opening + ids


class CausalFraming(_Prompting):
    def frame(self, example: Example) -> Framed:
        text = self._prompts.shown(example.target) + self._prompts.closing
        target, ends = self.target(example)
        alone, informed = (
            self._context(self._prompts.before(example, role), text, target)
            for role in (False, True)
        )
        return Framed(alone, informed, target, ends, max(len(alone), len(informed)) + len(target))

    def target(self, example: Example) -> tuple[list[int], NDArray[np.integer]]:
        """Cut as it is after an empty source, so that q(X) learns nothing of the real one."""
        before = self._prompts.before(example._replace(source="", turns=None), informed=True)
        text = self._prompts.shown(example.target) + self._prompts.closing
        ids, ends = self._tokens.encode(before + text)
        unscored = len([*takewhile(len(before.rstrip(" ")).__ge__, ends)])
        in_target = np.array(ends[unscored:], int) - len(before)
        return ids[unscored:], in_target.clip(0, len(example.target))

    def _context(self, before: str, text: str, target: list[int]) -> list[int]:
        whole = self._tokens.encode(before + text)[0]
        context = whole[: len(whole) - len(target)]
        if context + target != whole:  # this context would cut the target differently
            context = self._tokens.encode(before.rstrip(" "))[0]
        # A first token has no probability, so there must be one before the target.
        tokeniser = self._base.tokeniser
        first = tokeniser.bos_token or tokeniser.eos_token or "\n"
        return self._opened(context) or self._tokens.encode(self._tokens.swapped(first))[0]


class EncoderDecoderFraming(_Prompting):
    """The encoder reads all of the template that comes before the target."""

    def __init__(self, base: Base, template: str, examples: Sequence[Example] = ()) -> None:
        super().__init__(base, template, examples)
        self._is_chat, self._forced = template == CHAT, sum(map(len, base.forced))
        self._around_target = [
            [number for number in added if number not in code]
            for added, code in zip(
                added_around(base.tokeniser, text_target="a"), base.forced, strict=True
            )
        ]

    def frame(self, example: Example) -> Framed:
        texts = (self._prompts.before(example, role) for role in (False, True))
        alone, informed = (
            self._opened(self._tokens.encode(text if self._is_chat else text.strip())[0])
            + self._closing
            for text in texts
        )
        (ids, ends), size = self._tokens.encode(example.target, "text_target"), len(example.target)
        first, last = self._around_target
        target = first + ids + last
        in_target = np.array([0] * len(first) + ends + [size] * len(last)).clip(0, size)
        length = max(len(informed), len(target) + self._forced)
        return Framed(alone, informed, target, in_target, length)


class LabelFraming:
    """A classifier's target is a label's number."""

    def __init__(self, base: Base, labels: Sequence[str]) -> None:
        self._base = base
        self._numbers = {label: number for number, label in enumerate(labels)}

    def frame(self, example: Example) -> Framed:
        alone, informed = self._read(example.given or ""), self._read(example.source, example.given)
        target, ends = [self._numbers[example.target]], np.array([len(example.target)])
        return Framed(alone, informed, target, ends, len(informed))

    def _read(self, *texts: str | None) -> list[int]:
        found = self._base.tokens.classifier_inputs(*texts)
        has_segments = getattr(self._base.network.config, "type_vocab_size", 0) > 1
        segments = np.array(found.get("token_type_ids", 0)) * has_segments
        return (np.array(found["input_ids"]) + SEGMENT * segments).tolist()
