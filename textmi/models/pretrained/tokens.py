"""A whole text as its tokeniser's own tokens, in which only a template's special tokens count.

A template calls each special token by an alias that no user's text holds. Text that spells the
token's real name is then ordinary, and yet all of it is encoded in one piece.
"""

import json
import re
from collections.abc import Callable
from itertools import accumulate, takewhile
from typing import Any
from uuid import uuid4

UNSPELLABLE = uuid4().hex
Encoding = tuple[list[int], list[int]]
"""The ids, and the offset at which each ends."""


def special_tokens(tokeniser: Any) -> dict[str, int]:
    added = tokeniser.added_tokens_decoder.items()
    return {token.content: number for number, token in added if token.special}


def added_around(encode: Callable[..., Any], **text: str) -> tuple[list[int], list[int]]:
    """What a tokeniser puts before a text of its own accord, and after it."""
    whole, bare = (encode(**text, add_special_tokens=add).input_ids for add in (True, False))
    before = [*takewhile(bare[0].__ne__, whole)]
    return before, whole[len(before) + len(bare) :]


class Tokens:
    def __init__(self, tokeniser: Any) -> None:
        self._tokeniser, specials = tokeniser, special_tokens(tokeniser)
        alias_of = {name: f"<{UNSPELLABLE}:{number}>" for name, number in specials.items()}
        self.aliases = {alias_of[name]: number for name, number in specials.items()}
        self._other_name = alias_of | {alias: name for name, alias in alias_of.items()}
        names = map(re.escape, sorted(self._other_name, key=len, reverse=True))
        self._either_name = re.compile("|".join(names) or UNSPELLABLE)
        if tokeniser.is_fast:
            self._backend = _with_aliases(tokeniser, alias_of)
            self._real_ids = {self._backend.token_to_id(a): n for a, n in self.aliases.items()}

    def swapped(self, text: str) -> str:
        """With each special token's alias for its name, and its name for its alias."""
        return self._either_name.sub(lambda found: self._other_name[found[0]], text)

    def encode(self, text: str, side: str = "text") -> Encoding:
        """With nothing added around it. Marian cuts the `side` "text_target" in its own way."""
        if not self._tokeniser.is_fast:
            return self._encode_slowly(text, side)
        found = self._backend.encode(text, add_special_tokens=False)
        # A special token may swallow the spaces after it, which are then no part of a target.
        ends = [
            start + 1 if number in self._real_ids else end
            for number, (start, end) in zip(found.ids, found.offsets, strict=True)
        ]
        return [self._real_ids.get(number, number) for number in found.ids], ends

    def classifier_inputs(self, *texts: str | None) -> dict[str, list[int]]:
        """Of one text or two, with all that the tokeniser adds."""
        if not self._tokeniser.is_fast:
            return self._tokeniser(*texts, split_special_tokens=True, verbose=False)
        found = self._backend.encode(*texts)
        inputs = {"input_ids": found.ids, "token_type_ids": found.type_ids}
        return {key: inputs[key] for key in self._tokeniser.model_input_names if key in inputs}

    def _encode_slowly(self, text: str, side: str) -> Encoding:
        """These tokenisers cut a text at its special tokens themselves, and give no offsets."""
        plain = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        ids: list[int] = []
        for piece in filter(None, re.split(rf"(<{UNSPELLABLE}:\d+>)", text)):
            own = piece in self.aliases
            ids += (
                [self.aliases[piece]]
                if own
                else self._tokeniser(**{side: piece}, **plain).input_ids
            )
        # SentencePiece's pieces spell the text, after a mark that stands for no space.
        lengths = map(len, self._tokeniser.convert_ids_to_tokens(ids))
        return ids, [end - 1 for end in accumulate(lengths)]


def _with_aliases(tokeniser: Any, alias_of: dict[str, str]) -> Any:
    from tokenizers import AddedToken, Tokenizer, models

    stored = tokeniser.backend_tokenizer.to_str()
    backend = Tokenizer.from_str(stored)
    backend.no_padding()
    backend.no_truncation()
    backend.encode_special_tokens = True
    if isinstance(backend.model, models.Unigram):  # it would find them among its own pieces
        model = json.loads(stored)["model"]
        pieces = [
            (UNSPELLABLE * (piece in alias_of) + piece, score) for piece, score in model["vocab"]
        ]
        backend.model = models.Unigram(pieces, model["unk_id"], model["byte_fallback"])
    backend.add_tokens(
        [
            AddedToken(alias, lstrip=token.lstrip, rstrip=token.rstrip, normalized=False)
            for token in tokeniser.added_tokens_decoder.values()
            if (alias := alias_of.get(token.content))
        ]
    )
    return backend
