"""A template: the text around a pair, and which of it q(X) does not see."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from textmi.errors import TextmiError, option
from textmi.models.pretrained.tokens import Tokens
from textmi.scorer import Example

SOURCE, GIVEN, TARGET = "{source}", "{given}", "{target}"
LABELLED = f"Source: {SOURCE}\nGiven: {GIVEN}\nTarget: {TARGET}\n"
BARE = f"{SOURCE}\n{GIVEN}\n{TARGET}"
CHAT = "chat"
_FIELD = re.compile(r"\{(source|given|target)\}")
_AFTER_LINE = r"(?<=\n)(?!\n)"


def check_template(template: str) -> str:
    fields = _FIELD.findall(template)
    in_order = sorted(fields[:-1]) in (["source"], ["given", "source"]) and fields[-1] == "target"
    if template != CHAT and not in_order:
        raise TextmiError(
            f"{option('template')} must be `chat`, or hold {SOURCE} and then {TARGET}, once each."
        )
    return template


class Turn(NamedTuple):
    """One pair's template in pieces, each a special token or at most a line."""

    before: list[str]
    lead: str
    """What stands before the target in its own piece."""
    tail: str
    after: list[str]

    @classmethod
    def parse(cls, template: str, specials: Sequence[str]) -> Self:
        pieces = split_pieces(template, specials)
        place = next(place for place, piece in enumerate(pieces) if TARGET in piece)
        own = re.split(r"(?<=\{source\})|(?<=\{given\})", pieces[place])
        lead, _, tail = own.pop().partition(TARGET)
        before = [*pieces[:place], *own]
        # Z must outlast the source, which q(X) loses with the rest of its piece.
        for place_of_both, piece in enumerate(before):
            if SOURCE in piece and GIVEN in piece:
                cut = min(piece.index(field) + len(field) for field in (SOURCE, GIVEN))
                before[place_of_both : place_of_both + 1] = piece[:cut], piece[cut:]
                break
        return cls(before, lead, tail, pieces[place + 1 :])

    def context(self, example: Example, informed: bool) -> list[str]:
        """The pieces that a role reads, not yet filled in."""
        if example.given is not None and not any(GIVEN in piece for piece in self.before):
            raise TextmiError(f"The corpus has a third text. Put {GIVEN} in {option('template')}.")
        hidden = [SOURCE] * (not informed) + [GIVEN] * (example.given is None)
        return [piece for piece in self.before if not any(field in piece for field in hidden)]

    def shown(self, text: str) -> str:
        """Where a line break ends a text, those inside it become a mark of the same length."""
        return text.replace("\n", "¶") if self.tail == "\n" else text

    def filled(self, piece: str, example: Example) -> str:
        return _FIELD.sub(lambda field: self.shown(getattr(example, field[1])), piece)

    def before_target(self, example: Example, informed: bool) -> str:
        pieces = [*self.context(example, informed), self.lead]
        return "".join(self.filled(piece, example) for piece in pieces)


def split_pieces(text: str, specials: Sequence[str]) -> list[str]:
    marks = "|".join(map(re.escape, sorted(specials, key=len, reverse=True)))
    pattern = f"({marks})|{_AFTER_LINE}" if marks else _AFTER_LINE
    return [piece for piece in re.split(pattern, text) if piece]


class TextPrompts:
    """The examples and then a pair, each in the template."""

    def __init__(
        self, template: str, tokens: Tokens, examples: Sequence[Example], end: str | None
    ) -> None:
        """`end` closes a target if the template does not. It is None for an encoder's text."""
        self._turn = turn = Turn.parse(tokens.swapped(template), [*tokens.aliases])
        after = turn.after if "\n" in turn.tail else turn.after or [end or ""]
        self.shown, self.closing = turn.shown, turn.tail + "".join(after[: "\n" not in turn.tail])
        # Without a blank line, a small model cannot tell which source a target belongs to.
        rest = "".join([turn.tail, *after, "\n"])
        self._examples = {
            role: "".join(
                turn.before_target(e, role) + turn.shown(e.target) + rest for e in examples
            )
            for role in (False, True)
        }

    def before(self, example: Example, informed: bool) -> str:
        return self._examples[informed] + self._turn.before_target(example, informed)
