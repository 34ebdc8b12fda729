"""Which of a table's columns hold the source, the target and the group."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from textmi.errors import TextmiError, option
from textmi.io.chats import ends_in_reply, holds_records, is_conversation, is_list, is_turn
from textmi.io.options import ReadOptions
from textmi.io.rows import BadRow, JsonNumber

MAX_NESTING = 32
MAX_LABEL_VALUES = 10
TOO_DEEP = f"the record is nested deeper than the limit of {MAX_NESTING} levels"
NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")
_CODE = re.compile(r"(?=\D*\d)[\w.:/#-]{1,64}|https?://\S+", re.ASCII)
_LABEL = re.compile(r"\S{1,40}( \S{1,20}){0,2}")
_NOT_TEXT_NAME = re.compile(r"(.*[_ .])?(u?u?id|idx|index)|group|url|label|score", re.IGNORECASE)
_CHATS = ("messages", "conversations", "conversation")
_REQUESTS = ("instruction", "prompt", "question", "query", "user", "input")
_COMPLETIONS = ("completion", "chosen")
_REPLIES = (*_COMPLETIONS, "output", "response", "answer", "reply", "assistant", "target")
_OPENERS = ("system", "system_prompt", "tools", "history")

Preview = Mapping[str, Sequence[Any]]
"""Each column's first values."""


class Columns(NamedTuple):
    sources: tuple[str, ...]
    target: str
    """The same as the source where one column holds a whole conversation, or the only text."""
    group: str | None
    given: str | None
    openers: tuple[str, ...] = ()
    """Those that go before the source, where that is put to an assistant."""
    is_chat: bool = False
    """The source's column holds conversations."""

    def among(self, names: Container[str]) -> tuple[str, ...]:
        """Those of the source that a table has, in the order of their texts; then the target's."""
        sources = [name for name in (*self.openers, *self.sources) if name in names]
        return (*sources, self.target)


class MissingColumn(TextmiError):
    """Later records may yet have it."""


def find_name(wanted: str, names: Iterable[str]) -> str | None:
    """The column of that name; case and outer spaces count only where they tell two apart."""
    if wanted in names:
        return wanted
    return next((name for name in names if name.strip().casefold() == wanted.casefold()), None)


def find_column(wanted: str, names: Sequence[str]) -> str | None:
    """The column of that name, or else at that position from 1."""
    by_position = {str(place): name for place, name in enumerate(names, 1)}
    return find_name(wanted, names) or by_position.get(wanted)


def listed(names: Iterable[str]) -> str:
    """For a message, with any control characters escaped."""
    return ", ".join(repr(name[:60]) for name in [*names][:30]) or "none"


def names_columns(names: Sequence[str], options: ReadOptions) -> bool:
    """Whether these are the names that the user asked for, or that need no asking."""
    usual = (["source", "target"], ["instruction", "output"], ["label"] * options.labels)
    return len(names) > 1 and any(
        wanted and all(find_name(name, names) for name in wanted)
        for wanted in (options.named_columns, *usual)
    )


def choose_columns(
    where: str, preview: Preview, options: ReadOptions, texts: Sequence[str] | None = None
) -> Columns:
    """The first that fits: the flags', those with the usual names, the only two of `texts`."""

    def pick(wanted: str | None, keyword: str) -> str | None:
        found = wanted and find_column(wanted, list(preview))
        if wanted and not found:
            raise MissingColumn(
                f"{where} has no column {wanted!r} for {option(keyword)}. Its columns are "
                f"{listed(_reachable(preview))}."
            )
        return found

    sources = [pick(name, "source_column") or name for name in options.source_columns]
    target = pick(options.target_column, "target_column")
    group, given = pick(options.group, "group"), pick(options.given_column, "given_column")
    chats = [name for name, values in preview.items() if any(map(is_conversation, values))]
    usual_sources, usual_target = _usual_columns(where, preview, chats, options)
    if not sources and target not in usual_sources[:1]:
        sources = [name for name in usual_sources if name not in (target, given)]
        sources = sources if any(name in preview for name in sources) else []
    if not target and (usual_target not in sources or usual_target in chats):
        target = usual_target
    if target in chats and not sources:
        sources = [target]
    texts = _text_columns(preview) if texts is None else texts
    free = [name for name in texts if name not in (*sources, target, group, given)]
    group = group or find_name("group", preview) or "group"
    group = None if group in (*sources, target) and not options.group else group
    if options.context and not sources and (target or len(free) == 1):
        return Columns((target or free[0],), target or free[0], group, given)
    if options.labels and not target and len(free) == (not sources):
        taken = {*sources, *free, group, given}
        free += [name for name in preview if not (name in taken or _NOT_TEXT_NAME.fullmatch(name))]
    if len(free) == (not sources) + (not target):
        free.sort(key=lambda name: name.casefold() in _REPLIES)
        if not target:
            _refuse_inner_texts(where, preview, free[-1])
        sources, target = sources or [free.pop(0)], target or free.pop(0)
    if not sources or not target or (target in sources and target not in chats):
        count = f" It has {'one column' if texts else 'no column'} of text." * (len(texts) < 2)
        raise _cannot_tell(where, preview, count, MissingColumn if count else TextmiError)
    if given in (*sources, target):
        raise TextmiError(
            f"{given!r} cannot be the given text and also the source or the target. Choose those "
            f"with {option('source_column')} and {option('target_column')}."
        )
    is_chat = sources[0] in chats
    is_request = is_chat or (sources[0].casefold() in _REQUESTS and not options.source_column)
    # Records often leave out what is empty, so the first few may have none of these.
    openers = [find_name(name, preview) or name for name in _OPENERS] * is_request
    openers = [name for name in openers if name not in (*sources, target, group, given)]
    columns = Columns(tuple(sources), target, group, given, tuple(openers), is_chat)
    _refuse_categories(where, preview, columns, texts, options)
    return columns


def _cannot_tell(
    where: str, preview: Preview, cause: str, kind: type[TextmiError] = TextmiError
) -> TextmiError:
    return kind(
        f"Cannot tell which two columns of {where} hold the texts.{cause} Its columns are "
        f"{listed(_reachable(preview))}. Choose them with {option('source_column')} and "
        f"{option('target_column')}, by name or by position from 1."
    )


def preview_columns(records: Iterable[Mapping[str, Any]]) -> Preview:
    preview: dict[str, list[Any]] = {}
    for flat in records:
        for name, value in flat.items():
            preview.setdefault(name, []).append(value)
    return preview


def _inner_preview(values: Sequence[Any]) -> Preview:
    """The fields of the records in a column's lists. A conversation's turns do not count."""
    lists = [value for value in values if holds_records(value) and not is_conversation(value)]
    return preview_columns(
        flatten(item) for items in lists for item in items if isinstance(item, dict)
    )


def _reachable(preview: Preview) -> list[str]:
    """The columns that a flag can name. A list of records stands for the fields of its items."""
    names = []
    for name, values in preview.items():
        inner = _reachable(_inner_preview(values))
        names += [f"{name}.{field}" for field in inner] or [name]
    return names


def _refuse_inner_texts(where: str, preview: Preview, target: str) -> None:
    """The only texts of the outer record may be a title and a task, with the replies inside."""
    if target.casefold() in _REPLIES or target.startswith("translation."):
        return
    for name, values in preview.items():
        inner = _inner_preview(values)
        sentences = [field for field in inner if any(map(_is_sentence, inner[field]))]
        if len(sentences) > 1 or any(field.casefold() in _REPLIES for field in inner):
            raise _cannot_tell(where, preview, f" The records in {name!r} hold texts too.")


def _is_sentence(value: Any) -> bool:
    return isinstance(value, str) and value.rstrip().endswith(tuple(".?!。？！"))


def _usual_columns(
    where: str, preview: Preview, chats: Sequence[str], options: ReadOptions
) -> tuple[list[str], str | None]:
    def first(*wanted: str, among: Iterable[str] = preview) -> str | None:
        return next(filter(None, (find_name(name, among) for name in wanted)), None)

    source, target = first("source"), first("target")
    if source and target:
        return [source], target
    request, reply, label = first(*_REQUESTS), first(*_REPLIES), options.labels and first("label")
    others = [name for name in chats if name.casefold() not in (*_REPLIES, "rejected", "history")]
    if chat := first(*_CHATS, among=chats) or (len(others) == 1 and others[0]):
        answered = [ends_in_reply(value) for value in preview[chat] if is_conversation(value)]
        is_open = 2 * sum(answered) < len(answered)
        if apart := label or first(*_COMPLETIONS) or (is_open and reply):
            return [chat], apart
        beside = (v for name in preview if name not in (chat, *_OPENERS) for v in preview[name])
        if is_open and not options.target_column and any(map(_may_reply, beside)):
            raise _cannot_tell(where, preview, f" The turns in {chat!r} end without a reply.")
        return [chat], chat
    if request and reply and (first("instruction") or (first(*_COMPLETIONS) and not label)):
        return [*dict.fromkeys([request, first("input", "context") or "input"])], reply
    if reply in chats:
        return [request or str(reply)], reply
    return [source] if source else [], target or label or None


def _may_reply(value: Any) -> bool:
    return is_turn(value) or is_conversation(value) or (type(value) is str and " " in value)


def _text_columns(preview: Preview) -> list[str]:
    """Not those of numbers, nor those of ids or tags that stand beside sentences."""
    if languages := [name for name in preview if name.startswith("translation.")]:
        return languages
    is_request = any(name.casefold() in _REQUESTS for name in preview) and len(preview) > 2
    texts = {
        name: [text for value in values for text in _strings(value) if text.strip()]
        for name, values in preview.items()
        if not (_NOT_TEXT_NAME.fullmatch(name) or (is_request and name.casefold() in _OPENERS))
    }
    sentences = {name for name in texts if any(" " in text.strip() for text in texts[name])}

    def holds_text(name: str) -> bool:
        if name in sentences or name.casefold() in _REPLIES:
            return True
        if not texts[name]:  # a side whose first rows are empty
            return len(preview) == 2 and all(isinstance(v, str) and not v for v in preview[name])
        is_code = (_CODE if sentences else NUMBER).fullmatch
        is_tags = len(preview) > 2 and any(map(is_list, preview[name]))
        return not is_tags and not all(is_code(t) or NUMBER.fullmatch(t) for t in texts[name])

    return list(filter(holds_text, texts))


def _strings(value: Any) -> list[str]:
    values = [value] if isinstance(value, str) or not is_list(value) else value
    return [text for text in values if isinstance(text, str) and not isinstance(text, JsonNumber)]


def _refuse_categories(
    where: str, preview: Preview, columns: Columns, texts: Sequence[str], options: ReadOptions
) -> None:
    """A column that no flag chose may hold an origin or a language code, and the text be unused."""

    def filled(name: str) -> list[str]:
        return [*filter(None, (" ".join(_strings(value)).strip() for value in preview[name]))]

    used = {*columns.sources, columns.target, *columns.openers, columns.group, columns.given}
    source, target = columns.sources[0], columns.target
    doubted = [source] * (not options.source_column)
    doubted += [target] * (not (options.target_column or options.labels))
    for name in doubted:
        values = {*filled(name)}
        if name.casefold() in (*_REQUESTS, *_REPLIES[:-1]) or len(values) > MAX_LABEL_VALUES:
            continue
        is_named = name.casefold() in ("source", "target")
        rivals = [other for other in (texts if is_named else preview) if other not in used]
        rivals = [other for other in rivals if not _NOT_TEXT_NAME.fullmatch(other)]
        rivals += [target] * (name.casefold() == "source" and target.casefold() != "target")
        is_category = 0 < 1.5 * len(values) <= len(filled(name)) and all(
            map(_LABEL.fullmatch, values)
        )
        if is_category and any(len({*filled(rival)}) > len(values) for rival in rivals):
            cause = f" {name!r} has too few distinct values to be one ({listed(sorted(values))})."
            raise _cannot_tell(where, preview, cause)


def flatten(record: Mapping[str, Any], depth: int = 1) -> dict[str, Any]:
    """Nested fields under dotted names, such as `translation.de`. A turn is also kept whole."""
    if depth > MAX_NESTING:
        raise BadRow(TOO_DEEP)
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": leaf for inner, leaf in flatten(value, depth + 1).items()}
            if not is_turn(value):
                continue
        elif isinstance(value, list):
            _check_depth(value, depth + 1)
        flat[str(key)] = value
    return flat


def _check_depth(values: Iterable[Any], depth: int) -> None:
    if depth > MAX_NESTING:
        raise BadRow(TOO_DEEP)
    for value in values:
        if isinstance(value, dict | list):
            _check_depth(value.values() if isinstance(value, dict) else value, depth + 1)
