"""Placeholders, tags and addresses, which a translation must leave as they are."""

import html
import re
from collections import Counter

_TAG = re.compile(
    r"""<(/?)([A-Za-z][\w:.-]*)((?:\s+[\w:-]+=(?:"[^"]*"|'[^']*'|[^\s<>]+))*)\s*(/?)>"""
)
_EMPTY_ELEMENTS = {"br", "hr", "img"}
_LINK = re.compile(r"""\b(?:href|src)=["']?([^\s"'<>]+)""")
_URL = re.compile(
    r"(?:https?://|ftp://|(?<![A-Za-z])www\.)[!#-&*-;=?-Z_a-z~]+"
    r"|(?<![A-Za-z0-9._+-])[A-Za-z0-9._+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+"
)
_PRINTF = re.compile(
    r"(?<![\d%])%(?:(?P<place>\d+)\$|\((?P<name>\w+)\))?[-+0#]?\d*(?:\.\d+)?(?:ll?|z)?"
    r"(?P<type>[@sdiufSx])(?![a-z]{2})"
)
_NUMBERED = re.compile(r"(?<![\d%])%L?\d(?![\d$A-Za-z]|[.,]\d)")
_NAMED = re.compile(r"[$%]?\{\{?\s*([$\w.-]*)(?:[:!][^{}\s]*)?\s*\}\}?|\$([A-Z][A-Z0-9_]+)\$")
_ENTITY = re.compile(r"&(?:amp;)*(?:[A-Za-z][A-Za-z0-9]{1,8}|#\d{2,6}|#[xX][0-9A-Fa-f]{2,5});")
_ANY_SIGN_OF_MARKUP = re.compile(r"[<%{$@&]|://|www\.")


def may_have_markup(text: str) -> bool:
    """Most texts have none, and this is quick."""
    return _ANY_SIGN_OF_MARKUP.search(text) is not None


def without_markup(text: str) -> str:
    """Two texts in one template would look related, whatever they say. Offsets stay the same."""
    if not may_have_markup(text):
        return text
    tags = _tags(text)
    prose = _TAG.sub(lambda tag: _blanks(tag) if _tag_name(tag) in tags else tag[0], text)
    for pattern in (_URL, _PRINTF, _NAMED):
        prose = pattern.sub(_blanks, prose)
    return _ENTITY.sub(lambda entity: _unescaped(entity[0]).ljust(len(entity[0])), prose)


def _blanks(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _unescaped(entity: str) -> str:
    return html.unescape(entity.replace("amp;", "", entity.count("amp;") - (entity[-4:] == "amp;")))


def entities_in(text: str) -> set[str]:
    """Return what its HTML entities stand for, outside its tags and addresses."""
    if "&" not in text:
        return set()
    entities = _ENTITY.findall(_URL.sub("", _TAG.sub("", text)))
    return {meant for meant in map(_unescaped, entities) if len(meant) == 1}


def _tag_name(tag: re.Match[str]) -> str:
    name = tag[2].lower()
    return name if name in _EMPTY_ELEMENTS else tag[1] + name


def _tags(text: str) -> Counter[str]:
    """A bare word in angle brackets, such as <Enter>, is a tag only if the text closes it."""
    tags = list(_TAG.finditer(text))
    closed = {tag[2].lower() for tag in tags if tag[1]} | _EMPTY_ELEMENTS
    return Counter(_tag_name(tag) for tag in tags if tag[2].lower() in closed or tag[3] or tag[4])


def tags_differ(source: str, target: str) -> bool:
    """A line may be broken anywhere, so those tags do not count."""
    source_tags, target_tags = _tags(source), _tags(target)
    del source_tags["br"], target_tags["br"]
    return source_tags != target_tags


def _addresses(text: str) -> set[str]:
    addresses = (address.rstrip(".,;:!?/") for address in _URL.findall(text) + _LINK.findall(text))
    return {re.sub(r"^(\w+://)?(www\.)?", "", address.lower()) for address in addresses}


def urls_differ(source: str, target: str) -> bool:
    """An address may be written more shortly on the other side, as long as it is there."""
    for text, other in ((source, target), (target, source)):
        for address in _addresses(text) - _addresses(other):
            if not re.search(rf"{re.escape(address)}(?![/.]?[\w-])", other.lower()):
                return True
    return False


def _placeholders(text: str, has_numbered: bool) -> set[str]:
    """Those of printf get their places, so `%s … %s` is the same as `%1$s … %2$s`."""
    text = _URL.sub("", text)
    placeholders = {
        f"%{match['place'] or match['name'] or place}${match['type']}"
        for place, match in enumerate(_PRINTF.finditer(text), 1)
    }
    for place, match in enumerate(_NAMED.finditer(text)):
        placeholders.add(f"{{{match[1] or match[2] or place}}}")
    return placeholders.union(_NUMBERED.findall(text)) if has_numbered else placeholders


def placeholders_differ(source: str, target: str, percent_leads: bool = False) -> bool:
    """`percent_leads` says that one of the languages writes five percent as %5."""
    return _placeholders(source, not percent_leads) != _placeholders(target, not percent_leads)
