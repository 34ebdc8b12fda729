"""A conversation as a pair: the last reply is the target, and the turns before it the source."""

from collections.abc import Iterable, Mapping
from typing import Any

from textmi.io.columns import joined
from textmi.io.rows import BadRow

CHAT_COLUMNS = ("messages", "conversations", "conversation")
_REPLYING_ROLES = ("assistant", "gpt", "chatgpt", "model", "bot")


def is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def is_chat(value: Any) -> bool:
    return is_list(value) and any(isinstance(turn, Mapping) and _role(turn) for turn in value)


def chat_pair(turns: Any) -> tuple[str, str]:
    """With no reply, the target is empty."""
    if not is_list(turns) or not all(isinstance(turn, Mapping) and _role(turn) for turn in turns):
        raise BadRow(
            'not a conversation. Give each turn "role" and "content", or "from" and "value"'
        )
    texts = [_content(turn) for turn in turns]
    replies = [place for place, turn in enumerate(turns) if _role(turn) in _REPLYING_ROLES]
    return (joined(texts[: replies[-1]]), texts[replies[-1]]) if replies else (joined(texts), "")


def _role(turn: Mapping[str, Any]) -> str:
    return str(turn.get("role") or turn.get("from") or "").lower()


def _content(turn: Mapping[str, Any]) -> str:
    content = turn.get("content", turn.get("value"))
    parts: Any = content if is_list(content) else [content]
    texts = [part.get("text") if isinstance(part, Mapping) else part for part in parts]
    if not all(isinstance(text, str | None) for text in texts):
        raise BadRow("a turn's content is not text")
    return joined(text for text in texts if text)
