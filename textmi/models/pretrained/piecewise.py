"""The framing of `whole_text = false`: a template's lines are encoded one at a time, and a
classifier gets no token types.

Released runs were tuned on these tokens and must keep their scores, so none of this may change.
"""

from bisect import bisect_right
from typing import Any

import numpy as np

from textmi.models.pretrained.base import Base
from textmi.models.pretrained.chat import dated_template
from textmi.models.pretrained.framing import Framed, LabelFraming
from textmi.models.pretrained.template import CHAT, GIVEN, SOURCE, TARGET, Turn, split_pieces
from textmi.models.pretrained.tokens import special_tokens
from textmi.scorer import Example

_PLAIN = {"split_special_tokens": True, "verbose": False}


class PiecewiseFraming:
    def __init__(self, base: Base, template: str) -> None:
        self._tokeniser = tokeniser = base.tokeniser
        self._is_causal, self._turns = base.kind == "causal", {}
        self._specials = special_tokens(tokeniser) if self._is_causal else {}
        for has_given in (False, True):
            opening, text = "", template
            if template == CHAT:
                opening, text = _as_template(tokeniser, has_given or not self._is_causal)
            self._turns[has_given] = Turn.parse(text, [*self._specials])
        self._opening = [
            n for p in split_pieces(opening, [*self._specials]) for n in self._ids(p, p)
        ]
        if template != CHAT and (start := tokeniser.bos_token):
            opens_turns = start in str(tokeniser.chat_template) and not tokeniser("").input_ids
            if not (opens_turns or text.startswith(start)):
                self._opening = [tokeniser.bos_token_id]

    def frame(self, example: Example) -> Framed:
        turn = self._turns[example.given is not None]
        return (self._causal if self._is_causal else self._encoder_decoder)(turn, example)

    def _causal(self, turn: Turn, example: Example) -> Framed:
        ids, ends = self._encode(turn.lead + turn.shown(example.target) + turn.tail)
        unscored = bisect_right(ends, len(turn.lead.rstrip(" ")))
        alone, informed = (
            [n for p in turn.context(example, role) for n in self._ids(p, turn.filled(p, example))]
            + ids[:unscored]
            for role in (False, True)
        )
        end = self._tokeniser.eos_token_id
        last = self._encode("\n")[0][-1:] if end is None else [end]
        opening = self._opening or last * (not alone)
        closing = self._ids(turn.after[0], turn.after[0]) if turn.after else last
        target = ids[unscored:] + closing * ("\n" not in turn.tail)
        in_target = np.array((ends[unscored:] + ends[-1:] * len(closing))[: len(target)])
        in_target = (in_target - len(turn.lead)).clip(0, len(example.target))
        length = len(opening) + len(informed) + len(target)
        return Framed(opening + alone, opening + informed, target, in_target, length)

    def _encoder_decoder(self, turn: Turn, example: Example) -> Framed:
        texts = [turn.before_target(example, role).strip() for role in (False, True)]
        alone, informed = self._tokeniser(texts, **_PLAIN).input_ids
        fast = self._tokeniser.is_fast
        found = self._tokeniser(text_target=example.target, return_offsets_mapping=fast, **_PLAIN)
        if fast:
            ends = np.maximum.accumulate([end for _, end in found.offset_mapping])
        else:
            ends = (
                np.cumsum([*map(len, self._tokeniser.convert_ids_to_tokens(found.input_ids))]) - 1
            )
        ends = ends.clip(0, len(example.target))
        return Framed(alone, informed, found.input_ids, ends, max(len(informed), len(ends)))

    def _ids(self, piece: str, text: str) -> list[int]:
        return [self._specials[piece]] if piece in self._specials else self._encode(text)[0]

    def _encode(self, text: str) -> tuple[list[int], list[int]]:
        found = self._tokeniser(
            text, add_special_tokens=False, return_offsets_mapping=self._is_causal, **_PLAIN
        )
        return found.input_ids, [end for _, end in found.get("offset_mapping", ())]


class UntypedLabelFraming(LabelFraming):
    def _read(self, *texts: str | None) -> list[int]:
        return self._base.tokeniser(*texts, **_PLAIN).input_ids


def _as_template(tokeniser: Any, has_given: bool) -> tuple[str, str]:
    """What opens a conversation, and then each exchange in it."""
    asked = f"{SOURCE}\n{GIVEN}" if has_given else SOURCE
    exchange = [{"role": "user", "content": asked}, {"role": "assistant", "content": TARGET}]
    undated = {"chat_template": dated_template(tokeniser, lambda _: ""), "date_string": ""}
    one, two = (
        tokeniser.apply_chat_template(exchange * count, tokenize=False, **undated)
        for count in (1, 2)
    )
    repeated = two.removeprefix(one)
    return (one.removesuffix(repeated), repeated) if one.endswith(repeated) else ("", one)
