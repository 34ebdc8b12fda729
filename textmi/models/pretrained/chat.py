"""Pairs as a conversation, written out by the model's own chat template."""

import json
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from textmi.errors import TextmiError, option
from textmi.models.pretrained.template import CHAT
from textmi.models.pretrained.tokens import UNSPELLABLE, Tokens
from textmi.scorer import Example

Message = tuple[str, str]
"""A role, and what it says."""
_DAY = datetime(2024, 7, 26)  # the one that Llama 3's templates fall back on
_REPLY = ("assistant", f"reply{UNSPELLABLE}")
_EXCHANGE = [("user", f"question{UNSPELLABLE}"), _REPLY]


def dated_template(tokeniser: Any, date: Callable[[str], str] = _DAY.strftime) -> str:
    """Some templates print today's date, which would change the figure overnight."""
    if not tokeniser.chat_template:
        raise TextmiError(f"This model has no chat template. Drop {option('template', CHAT)}.")
    call = r"""strftime_now\(\s*(["'])(.*?)\1\s*\)"""
    return re.sub(call, lambda found: repr(date(found[2])), tokeniser.get_chat_template())


class ChatPrompts:
    """For q(X), the user says nothing but the third text."""

    def __init__(
        self, tokeniser: Any, tokens: Tokens, examples: Sequence[Example], end: str | None
    ) -> None:
        """`end` closes a reply if the template does not. It is None for an encoder's text."""
        self._tokeniser, self._tokens, self._examples = tokeniser, tokens, examples
        self._template, self._is_causal = dated_template(tokeniser), end is not None
        self._wants_parts = False
        try:
            self._check_is_shown(_EXCHANGE)
        except TextmiError:
            self._wants_parts = True
            self._check_is_shown(_EXCHANGE)
        after = self._written(_EXCHANGE).rpartition(_REPLY[1])[2]
        stops = [after.index(alias) + len(alias) for alias in tokens.aliases if alias in after]
        self.closing = after[: min(stops)] if stops else after + (end or "") * ("\n" not in after)

    def before(self, example: Example, informed: bool) -> str:
        text, messages = "", list[Message]()
        for place, pair in enumerate([*self._examples, example], 1):
            asked = self._asked(pair, informed)
            if messages and asked[0][0] != "user":  # a system turn can only open a conversation
                text, messages = text + self._written(messages), []
            messages += asked + [("assistant", pair.target)] * (place <= len(self._examples))
        if not self._is_causal:
            return text + self._written(messages, add_generation_prompt=True)
        # The target is put in afterwards, since some templates cut the reasoning out of a reply.
        return text + self._written([*messages, _REPLY]).rpartition(_REPLY[1])[0]

    def shown(self, target: str) -> str:
        return target

    def _asked(self, example: Example, informed: bool) -> list[Message]:
        messages = [("user", example.source * informed)]
        if informed and (turns := json.loads(example.turns or "[]")):
            messages = [(turn["role"], turn["content"]) for turn in turns]
            marked = [(role, f"turn{n}{UNSPELLABLE}") for n, (role, _) in enumerate(messages)]
            self._check_is_shown([*marked, _REPLY])
        if example.given is not None:
            said = messages.pop()[1] if messages[-1][0] == "user" else ""
            messages.append(("user", "\n".join(filter(None, [said, example.given]))))
        return messages

    def _check_is_shown(self, messages: Sequence[Message]) -> None:
        text = self._written(messages)
        for role, mark in messages:
            if mark not in text:
                raise _unusable(f"leaves out a turn of the role {role}")

    def _written(self, messages: Sequence[Message], **more: bool) -> str:
        """The second swap gives the template's own special tokens their aliases, and gives those
        that a message spells their names back."""
        texts = [(role, self._tokens.swapped(text)) for role, text in messages]
        conversation = [
            {
                "role": role,
                "content": [{"type": "text", "text": text}] if self._wants_parts else text,
            }
            for role, text in texts
        ]
        try:
            written = self._tokeniser.apply_chat_template(
                conversation, chat_template=self._template, tokenize=False, **more
            )
        except Exception as error:  # a template is a program, and fails as it likes
            roles = ", ".join(role for role, _ in messages[-6:])
            raise _unusable(f"refuses the turns {roles} ({str(error)[:200]})") from None
        return self._tokens.swapped(written)


def _unusable(fault: str) -> TextmiError:
    return TextmiError(
        f"This model's chat template {fault}. Choose another model, or drop "
        f"{option('template', CHAT)} to show it plain text."
    )
