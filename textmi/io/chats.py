"""A conversation as turns of text, however its roles, parts and tool calls are spelled."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from textmi.io.rows import BadRow, JsonNumber, clean, joined

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "chatbot", "ai"), "assistant"),
    **dict.fromkeys(("function_call", "tool_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "ipython"), "tool"),
    **dict.fromkeys(("function_response", "tool_response"), "tool"),
}
_TEXT_KEYS = (
    *("reasoning_content", "reasoning", "thinking"),
    *("content", "value", "text", "message", "parts", "refusal"),
    *("tool_calls", "function_call", "function", "functionCall", "functionResponse"),
)
_ARGUMENT_KEYS = ("arguments", "input", "args", "response")
_MEDIA = re.compile(
    r"(input_)?(image|audio|video|file|document|inline_?data)(s|_url|_?data)?", re.I
)
_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)
_MEDIA_MARK = re.compile(r"<(image|audio|video)>")


class Turn(NamedTuple):
    role: str
    content: str


class NotText(Exception):
    """A turn holds an image, a sound or a file, without which its reply cannot be judged."""


def is_list(value: object) -> bool:
    if type(value) is list:  # abstract classes are slow to ask
        return True
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def is_turn(value: object) -> bool:
    if not isinstance(value, dict) or value.keys().isdisjoint(_TEXT_KEYS):
        return False
    return isinstance(value.get("role") or value.get("from"), str)


def is_conversation(value: Any) -> bool:
    return is_list(value) and any(map(is_turn, value))


def holds_records(value: Any) -> bool:
    return is_list(value) and any(isinstance(item, dict) for item in value)


def ends_in_reply(conversation: Any) -> bool:
    return _role([*filter(is_turn, conversation)][-1]) == "assistant"


def turns_of(value: Any) -> list[Turn]:
    """Of a conversation, or of a single turn."""
    turns = [value] if is_turn(value) else value
    if not all(map(is_turn, turns)):
        raise BadRow(
            'not a conversation. Give each turn "role" and "content", or "from" and "value"'
        )
    return [Turn(_role(turn), _text_of_turn(turn)) for turn in turns]


def opening_turns(name: str, value: Any) -> list[Turn]:
    """Of a record's `system`, `tools` or `history`. The last may be (question, reply) pairs."""
    if is_turn(value) or is_conversation(value):
        return turns_of(value)
    if name == "tools" and not isinstance(value, str | None):
        value = _as_json(value)
    if name != "history" or not is_list(value):
        text = _text(value)
        return [Turn("user" if name == "history" else "system", text)] * (text not in ("", "[]"))
    texts: list[Any] = []
    for item in value:
        exchange = item.values() if isinstance(item, Mapping) else item
        texts.extend(exchange if is_list(exchange) else [exchange])
    return [Turn(("user", "assistant")[n % 2], _text(text)) for n, text in enumerate(texts)]


def check_marks(turns: Sequence[Turn], record: Mapping[str, Any]) -> None:
    """Some corpora write `<image>` in a turn, and keep the image in a field beside the turns."""
    for turn in turns:
        mark = _MEDIA_MARK.search(turn.content)
        if mark and any(name.startswith(mark[1]) for name in record if record[name] is not None):
            raise NotText


def as_json(turns: Sequence[Turn]) -> str:
    return _ENCODER.encode([{"role": role, "content": clean(text)} for role, text in turns])


def _role(turn: Mapping[str, Any]) -> str:
    return _ROLES.get(str(turn.get("role") or turn.get("from")).strip().lower(), "user")


def _text_of_turn(turn: Mapping[str, Any]) -> str:
    if len(turn) == 2 and type(text := turn.get("content", turn.get("value"))) is str:
        return text
    if any(_MEDIA.fullmatch(key) and _as_json(turn[key]) not in ("null", "[]") for key in turn):
        raise NotText
    return joined(_text(turn.get(key)) for key in _TEXT_KEYS)


def _text(value: Any) -> str:
    if isinstance(value, str | None):
        return str(value or "")
    if is_list(value):
        return joined(map(_text, value))
    if not isinstance(value, Mapping):
        return _as_json(value)
    # Arrow gives every part the keys of all, with nulls.
    part = {key: inner for key, inner in value.items() if inner is not None}
    if any(map(_MEDIA.fullmatch, [str(part["type"])] if "type" in part else part)):
        raise NotText
    given = [part[key] for key in _ARGUMENT_KEYS if key in part]
    if given and "name" in part:
        return f"{part['name']}({given[0] if isinstance(given[0], str) else _as_json(given[0])})"
    if part.keys() <= {*_TEXT_KEYS, "id"} or ("type" in part and value.keys() & {*_TEXT_KEYS}):
        return joined(_text(part.get(key)) for key in _TEXT_KEYS)
    return _as_json(part)  # a tool's own result


def _as_json(value: Any) -> str:
    if isinstance(value, Mapping):
        items = (f"{_as_json(k)}: {_as_json(v)}" for k, v in value.items() if v is not None)
        return f"{{{', '.join(items)}}}"
    if is_list(value):
        return f"[{', '.join(map(_as_json, value))}]"
    is_typed = isinstance(value, JsonNumber)
    return value if is_typed else _ENCODER.encode(value)
