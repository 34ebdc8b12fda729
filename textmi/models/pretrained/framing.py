"""A pair as a pretrained model's tokens. Both roles get the very same target."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from textmi.models.pretrained.base import Base
from textmi.models.pretrained.template import CHAT, Turn, chat_template, split_pieces
from textmi.scorer import Example


class Framed(NamedTuple):
    alone: list[int]
    """What q(X) reads."""
    informed: list[int]
    target: list[int]
    """With whatever ends it."""
    ends: NDArray[np.integer]
    length: int
    """The most positions that the model needs."""


class Framing(Protocol):
    def frame(self, example: Example) -> Framed: ...


class CausalFraming:
    """Only a template's special tokens are special. In a user's text they are plain spelling."""

    def __init__(self, base: Base, template: str) -> None:
        self._tokeniser = tokeniser = base.tokeniser
        self._is_chat = template == CHAT
        added = tokeniser.added_tokens_decoder.items()
        self._specials = {token.content: number for number, token in added if token.special}
        self._turns = {}
        for has_given in (False, True):
            opening, text = chat_template(tokeniser, has_given) if self._is_chat else ("", template)
            self._turns[has_given] = Turn.parse(text, [*self._specials])
        self.opening = self._literal(split_pieces(opening, [*self._specials]))
        if not self._is_chat and (start := tokeniser.bos_token):
            # Many instruct models name the token that opens a turn as their first.
            opens_turns = start in str(tokeniser.chat_template) and not tokeniser("").input_ids
            if not (opens_turns or text.startswith(start)):
                self.opening = [tokeniser.bos_token_id]

    def frame(self, example: Example) -> Framed:
        alone, informed, target, ends = self.after_others(example)[:4]
        # A first token has no probability, so there must be one before the target.
        opening = self.opening or [self._end_id] * (not alone)
        length = len(opening) + len(informed) + len(target)
        return Framed(opening + alone, opening + informed, target, ends, length)

    def after_others(self, example: Example) -> Framed:
        """With no opening."""
        turn = self._turns[example.given is not None]
        ids, ends = self._encode(turn.lead + turn.shown(example.target) + turn.tail)
        unscored = bisect_right(ends, len(turn.lead.rstrip(" ")))
        alone, informed = (
            self._context(turn, example, informed) + ids[:unscored] for informed in (False, True)
        )
        closing = self._closing(turn)[0]
        in_target = np.array(ends[unscored:] + ends[-1:] * len(closing)) - len(turn.lead)
        target = ids[unscored:] + closing
        length = len(informed) + len(target)
        return Framed(alone, informed, target, in_target.clip(0, len(example.target)), length)

    def between(self, example: Example) -> list[int]:
        """What follows an example's target."""
        rest = self._closing(self._turns[example.given is not None])[1]
        # Without a blank line, a small model cannot tell which source a target belongs to.
        return self._literal(rest + ["\n"] * (not self._is_chat))

    def _closing(self, turn: Turn) -> tuple[list[int], list[str]]:
        """The token that ends a target, unless a line break does; and the pieces after that."""
        if "\n" in turn.tail:
            return [], turn.after
        if turn.after:
            return self._literal(turn.after[:1]), turn.after[1:]
        return [self._end_id], []

    @property
    def _end_id(self) -> int:
        number = self._tokeniser.eos_token_id
        return self._encode("\n")[0][-1] if number is None else number

    def _context(self, turn: Turn, example: Example, informed: bool) -> list[int]:
        return [
            number
            for piece in turn.context(example, informed)
            for number in self._ids(piece, turn.filled(piece, example))
        ]

    def _literal(self, pieces: Iterable[str]) -> list[int]:
        return [number for piece in pieces for number in self._ids(piece, piece)]

    def _ids(self, piece: str, text: str) -> list[int]:
        return [self._specials[piece]] if piece in self._specials else self._encode(text)[0]

    def _encode(self, text: str) -> tuple[list[int], list[int]]:
        """The ids, and the offset at which each ends."""
        encoded = self._tokeniser(
            text,
            add_special_tokens=False,
            split_special_tokens=True,
            return_offsets_mapping=True,
            verbose=False,
        )
        return encoded["input_ids"], [end for _, end in encoded["offset_mapping"]]


class EncoderDecoderFraming:
    """The encoder reads all of the template that comes before the target."""

    def __init__(self, base: Base, template: str, examples: Sequence[Example] = ()) -> None:
        self._tokeniser = base.tokeniser
        if template == CHAT:
            template = chat_template(base.tokeniser, has_given=True)[1]
        self._turn = turn = Turn.parse(template, ())
        self._shown = {
            informed: "".join(
                f"{self._text(example, informed)}{turn.shown(example.target)}{turn.tail}\n"
                for example in examples
            )
            for informed in (False, True)
        }

    def _text(self, example: Example, informed: bool) -> str:
        turn = self._turn
        pieces = [*turn.context(example, informed), turn.lead]
        return "".join(turn.filled(piece, example) for piece in pieces)

    def frame(self, example: Example) -> Framed:
        plain = {"split_special_tokens": True, "verbose": False}
        texts = [(self._shown[role] + self._text(example, role)).strip() for role in (False, True)]
        alone, informed = self._tokeniser(texts, **plain).input_ids
        fast = self._tokeniser.is_fast
        found = self._tokeniser(text_target=example.target, return_offsets_mapping=fast, **plain)
        if fast:
            ends = np.maximum.accumulate([end for _, end in found.offset_mapping])
        else:  # SentencePiece's pieces spell the text, after a mark that stands for no space
            pieces = self._tokeniser.convert_ids_to_tokens(found.input_ids)
            ends = np.cumsum([len(piece) for piece in pieces]) - 1
        ends = ends.clip(0, len(example.target))
        return Framed(alone, informed, found.input_ids, ends, max(len(informed), len(ends)))


class LabelFraming:
    """A classifier's target is a label's number."""

    def __init__(self, base: Base, labels: Sequence[str]) -> None:
        self._tokeniser = base.tokeniser
        self._numbers = {label: number for number, label in enumerate(labels)}

    def frame(self, example: Example) -> Framed:
        alone, informed = (
            self._tokeniser(*texts, split_special_tokens=True, verbose=False).input_ids
            for texts in ([example.given or ""], [example.source, example.given])
        )
        target, ends = [self._numbers[example.target]], np.array([len(example.target)])
        return Framed(alone, informed, target, ends, len(informed))
