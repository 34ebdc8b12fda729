"""Translation memories and test sets in one XML file: TMX, XLIFF 1.2 and 2, and WMT's XML.

Expat reads them: it fetches nothing, and gives the byte offsets by which units are copied.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import IO, NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from textmi.errors import TextmiError, option
from textmi.io.columns import MAX_NESTING
from textmi.io.lines import InputFile
from textmi.io.options import ReadOptions
from textmi.io.packing import BLOCK_BYTES
from textmi.io.records import Record, RecordReader

MAX_LANGUAGES = 1000
MAX_UNIT_BYTES = 8 << 20
_UNIT_TAGS = ("tu", "trans-unit", "unit", "doc")
# These inline elements hold the original document's formatting codes, not its text.
_CODE_TAGS = ("bpt", "ept", "it", "ph", "ut", "x", "bx", "ex", "sc", "ec")
_BREAK_KIND = re.compile(r"(.*[-:])?(lb|br|pb|cb|line-?break|newline|tab)", re.IGNORECASE)
_BREAK_CODE = re.compile(r"<(\w+:)?(br|cr|line-break)\b[^<>]*>|(\\[nr])+|\\(line|par)", re.I)
_DELETED = re.compile(r"(.*[-:])?del(eted|etion)?")
_UNTRANSLATED_STATES = ("needs-translation", "new", "initial")
_SCRIPT = re.compile(r"-([a-z]{4})\b")
_HOLDS_BOTH_SIDES = re.compile(rb"<(\w+:)?(tmx|xliff)[\s>]|</src>\s*<(ref|hyp)\s")
_CODE_POINT = re.compile(r"0*(10|[0-9a-f])?[0-9a-f]{1,4}", re.IGNORECASE)
_WMT_SOURCE = "src"


@dataclass
class Unit:
    line: int
    start_byte: int
    above: Mapping[str, Mapping[str, str]]
    """By tag, the attributes of the latest such element outside the units."""
    tree: Element
    end_byte: int = 0
    """Where the next markup starts."""


class _Entry(NamedTuple):
    texts: dict[str, str]
    """By language tag; in WMT's XML, by role."""
    source: str
    """Which of them the file calls its source, if any."""
    details: dict[str, str | None]
    skipped: str | None = None


def holds_both_sides(file: InputFile) -> bool:
    """Of an `.xml` file, which may as well be one side's segments."""
    with file.open_bytes() as raw:
        return bool(_HOLDS_BOTH_SIDES.search(raw.read(1 << 20).replace(b"\0", b"")))


class TranslationFile(RecordReader):
    """Languages are columns. `en-US` and `EN` are one, unless a unit or a script parts them."""

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        self._file = file
        self._survey_languages(options)
        super().__init__(file.name, options, file.paths)

    def _survey_languages(self, options: ReadOptions) -> None:
        tags: dict[str, None] = {}
        self._kept_apart: set[str] = set()
        self._source, self._one_row_a_unit = "", True
        for unit in _UnitParser(self._file).units():
            entries = list(_entries(unit))
            self._one_row_a_unit &= len(entries) == 1 and unit.tree.tag != "doc"
            self._is_tmx = unit.tree.tag == "tu"
            for entry in entries:
                self._source = self._source or entry.source
                tags |= dict.fromkeys(entry.texts)
                if len({*map(_language, entry.texts)}) < len(entry.texts):
                    self._kept_apart |= _repeated(map(_language, entry.texts))
            if len(tags) > MAX_LANGUAGES:
                raise TextmiError(
                    f"{self._file.name} has over the limit of {MAX_LANGUAGES:,} languages."
                )
        if not tags:
            raise TextmiError(
                f"{self._file.name} holds no units of TMX, XLIFF or WMT's XML. If it holds one "
                "side's <seg> elements, give the source's file and then the target's."
            )
        scripts = {(_language(tag), _script(tag)) for tag in tags}
        self._kept_apart |= _repeated(language for language, _ in scripts)
        # Whoever asks for pt-BR, of a file that has pt-PT too, does not mean both.
        wanted = [*options.source_columns, options.target_column or ""]
        regional = _repeated(_language(tag) for tag in tags if "-" in tag)
        self._kept_apart |= regional & {_language(tag) for tag in map(_tag, wanted) if "-" in tag}
        self._columns_by_tag = {tag: self._column(tag) for tag in tags}
        self._languages = list(dict.fromkeys(self._columns_by_tag.values()))

    def _column(self, tag: str) -> str:
        return tag if _language(tag) in self._kept_apart else _language(tag)

    def text_columns(self) -> Sequence[str]:
        references = [name for name in self._languages if name.startswith("ref.")]
        return [_WMT_SOURCE, *references] if references else self._languages

    def column_options(self) -> ReadOptions:
        def named(wanted: str) -> str:
            column = self._column(_tag(wanted))
            return column if column in self._languages else wanted

        options = self.options
        sources = [*map(named, options.source_columns)]
        target = options.target_column and named(options.target_column)
        usual = self._column(self._source)
        if not sources and usual in self._languages and usual != target:
            sources = [usual]
        group = options.group or ("docid" if usual == _WMT_SOURCE else None)
        return replace(options, source_column=sources, target_column=target, group=group)

    def records(self) -> Iterator[Record]:
        absent = dict.fromkeys(self._languages, "")
        for unit in _UnitParser(self._file).units():
            for entry in _entries(unit):
                texts = {self._columns_by_tag[tag]: text for tag, text in entry.texts.items()}
                details = {
                    f"unit_{name}" if name in absent else name: value  # "id" is Indonesian too
                    for name, value in entry.details.items()
                }
                yield Record(unit.line, absent | texts | details, skipped=entry.skipped)

    def can_copy_to(self, formats: Sequence[str]) -> bool:
        own = {"tmx"} if self._is_tmx else {"xlf", "xliff", "sdlxliff"}
        return self._one_row_a_unit and len(formats) == 1 and formats[0] in {*own, "xml"}

    def copy_rows(self, chosen: Iterable[bool], outs: Sequence[IO[bytes]]) -> None:
        """The file's own bytes, less those of the other units."""
        (out,), done_bytes = outs, 0
        with self._file.open_bytes() as raw:
            for unit, keep in zip(_UnitParser(self._file).units(), chosen, strict=False):
                out.write(raw.read(unit.start_byte - done_bytes))
                whole, done_bytes = raw.read(unit.end_byte - unit.start_byte), unit.end_byte
                out.write(whole if keep else b"")
            while block := raw.read(BLOCK_BYTES):
                out.write(block)


def _entries(unit: Unit) -> Iterator[_Entry]:
    if unit.tree.tag == "tu":
        yield _tmx_entry(unit)
    elif unit.tree.tag == "doc":
        yield from _wmt_entries(unit.tree)
    else:
        yield from _xliff_entries(unit)


def _tmx_entry(unit: Unit) -> _Entry:
    texts: dict[str, str] = {}
    for variant in unit.tree.findall("tuv"):
        if tag := _tag(variant.get("xml:lang") or variant.get("lang")):
            texts.setdefault(tag, _text(variant.find("seg")))
    details = {"tuid": unit.tree.get("tuid")}
    details |= {f"prop.{prop.get('type')}": prop.text for prop in unit.tree.findall("prop")}
    return _Entry(texts, _tag(unit.above.get("header", {}).get("srclang")), details)


def _xliff_entries(unit: Unit) -> Iterator[_Entry]:
    root, file = (unit.above.get(tag, {}) for tag in ("xliff", "file"))
    source = _tag(file.get("source-language") or root.get("srcLang")) or "source"
    details = {"id": unit.tree.get("id"), "file": file.get("original") or file.get("id")}
    target = _tag(file.get("target-language") or root.get("trgLang"))
    codes = {data.get("id"): data.text or "" for data in unit.tree.iter("data")}
    for code in unit.tree.iter("ph") if codes else ():  # XLIFF 2 keeps a code's content apart
        code.text = codes.get(code.get("dataRef"))
    for segment in unit.tree.findall("segment") if unit.tree.tag == "unit" else [unit.tree]:
        found = segment.find("target")
        state = segment.get("state") or (found is not None and found.get("state"))
        for original, translation in _sentences(segment):
            texts = {source: original}
            if target or found is not None:
                texts[target if target not in ("", source) else "target"] = translation
            is_copy = state in _UNTRANSLATED_STATES and original.split() == translation.split()
            yield _Entry(texts, source, details, "untranslated" if is_copy else None)


def _sentences(segment: Element) -> list[tuple[str, str]]:
    """XLIFF 1.2 marks a unit's sentences, by number, in `<seg-source>` and in the target."""
    sources, targets = (_marked(segment.find(side)) for side in ("seg-source", "target"))
    whole_target = _text(segment.find("target"))
    if not sources or (whole_target.strip() and not targets):
        return [(_text(segment.find("source")), whole_target)]
    return [(sources.get(mid, ""), targets.get(mid, "")) for mid in sources | targets]


def _marked(side: Element | None) -> dict[str, str]:
    texts: dict[str, str] = {}
    marks = [] if side is None else side.findall(".//mrk[@mtype='seg']")
    for place, mark in enumerate(marks, 1):
        mid = mark.get("mid", str(place))
        texts[mid] = texts.get(mid, "") + _text(mark)
    return texts


def _wmt_entries(document: Element) -> Iterator[_Entry]:
    by_id: dict[str | None, dict[str, str]] = {}
    for side in document:
        if side.tag in (_WMT_SOURCE, "ref", "hyp"):
            author = side.get("translator") or side.get("system") or side.get("lang") or "1"
            role = f"{side.tag}.{author}.{_tag(side.get('lang'))}"
            role = _WMT_SOURCE if side.tag == _WMT_SOURCE else role
            for place, segment in enumerate(side.iter("seg"), 1):
                by_id.setdefault(segment.get("id", str(place)), {})[role] = _text(segment)
    about = {key: value for key, value in document.items() if key != "id"}
    for number, texts in by_id.items():
        yield _Entry(texts, _WMT_SOURCE, {"docid": document.get("id"), "id": number} | about)


def _text(element: Element | None) -> str:
    if element is None or _is_deleted(element):
        return ""
    if element.tag in _CODE_TAGS:
        return _space_of(element)
    if element.tag == "cp" and _CODE_POINT.fullmatch(digits := element.get("hex", "")):
        return chr(int(digits, 16))
    inner = (_text(child) + (child.tail or "") for child in element)
    return (element.text or "") + "".join(inner)


def _is_deleted(element: Element) -> bool:
    kinds = (value for name, value in element.items() if name.endswith("type"))
    return element.tag == "del" or (element.tag == "mrk" and any(map(_DELETED.fullmatch, kinds)))


def _space_of(code: Element) -> str:
    """The space or the line break that a formatting code stands for, if any."""
    meanings = [code.get("equiv-text", ""), code.get("equiv", ""), code.text or ""]
    kinds = [code.get(name, "") for name in ("ctype", "type", "subType")]
    if space := next(filter(str.isspace, meanings), ""):
        return space
    is_break = any(_BREAK_CODE.fullmatch(meaning.strip()) for meaning in meanings)
    return "\n" if is_break or any(map(_BREAK_KIND.fullmatch, kinds)) else ""


def _tag(language: str | None) -> str:
    return (language or "").strip().lower().replace("_", "-")


def _language(tag: str) -> str:
    """`en` of `en-us`; of a WMT role, `ref.A` of `ref.A.en`."""
    return tag.rpartition(".")[0] or tag.partition("-")[0]


def _script(tag: str) -> str:
    """What makes two tags of one `_language` two columns, wherever in the file they stand."""
    if "." in tag:
        return tag
    if stated := _SCRIPT.search(tag):
        return stated[1]
    if _language(tag) == "zh":  # its regions stand for scripts
        return "hant" if tag in ("zh-tw", "zh-hk", "zh-mo") else "hans"
    return ""


def _repeated(names: Iterable[str]) -> set[str]:
    return {name for name, count in Counter(names).items() if count > 1}


class _UnitParser:
    """The file as a stream of small trees, within stated limits."""

    def __init__(self, file: InputFile) -> None:
        self._file = file
        self._above: dict[str, Mapping[str, str]] = {}
        self._ready: list[Unit] = []
        self._unit: Unit | None = None
        self._builder: TreeBuilder | None = None
        self._depth = self._last_edge_byte = 0
        encoding = file.named_encoding and re.sub("-(le|be)$", r"\1", file.named_encoding)
        self._parser = parser = expat.ParserCreate(encoding, intern=None)
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CommentHandler = lambda _: self._release_unit()
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity

    def units(self) -> Iterator[Unit]:
        read_bytes = 0
        with self._file.open_bytes() as raw:
            while True:
                block = raw.read(2 * BLOCK_BYTES)
                self._parse(block)
                yield from self._ready
                self._ready.clear()
                if not block:
                    return
                read_bytes += len(block)
                if read_bytes - self._last_edge_byte > MAX_UNIT_BYTES:
                    self._refuse(
                        f"a unit, or what lies between two, is over the limit of "
                        f"{MAX_UNIT_BYTES:,} bytes. Split it, or export the units alone"
                    )

    def _parse(self, block: bytes) -> None:
        try:
            self._parser.Parse(block, not block)
        except expat.ExpatError as error:
            self._refuse(
                f"not well-formed XML ({expat.ErrorString(error.code)}, at character "
                f"{error.offset + 1}). Look for a bare & or <, a control character or a file cut "
                f"short; if it declares the wrong encoding, name the right one with "
                f"{option('encoding')}"
            )
        except (ValueError, LookupError) as error:
            self._refuse(f"its encoding cannot be read as XML ({error}). Save it as UTF-8")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > MAX_NESTING:
            self._refuse(f"elements are nested deeper than the limit of {MAX_NESTING} levels")
        if self._builder:
            self._builder.start(name, attributes)
            return
        self._release_unit()
        # Whatever prefix the root has, the format's own elements have too.
        if self._depth == 1:
            self._prefix = name[: name.find(":") + 1]
        tag = name.removeprefix(self._prefix)
        if tag in _UNIT_TAGS:
            self._builder, self._unit_depth = TreeBuilder(), self._depth
            self._parser.CharacterDataHandler = self._builder.data
            self._last_edge_byte = start = self._parser.CurrentByteIndex
            tree = self._builder.start(name, attributes)
            self._unit = Unit(self._parser.CurrentLineNumber, start, self._above, tree)
        elif self._depth <= 2:
            self._above = self._above | {tag: attributes}

    def _end(self, name: str) -> None:
        if self._builder:
            self._builder.end(name).tag = name.removeprefix(self._prefix)
            if self._depth == self._unit_depth:
                self._builder = self._parser.CharacterDataHandler = None
        else:
            self._release_unit()
        self._depth -= 1

    def _release_unit(self) -> None:
        if self._unit and not self._builder:
            self._last_edge_byte = self._unit.end_byte = self._parser.CurrentByteIndex
            self._ready.append(self._unit)
            self._unit = None

    def _refuse_entity(self, name: str, *_: object) -> None:
        self._refuse(f"the entity {name!r} is not XML's own, and none is expanded. Write its text")

    def _refuse(self, problem: str) -> NoReturn:
        line = self._parser.CurrentLineNumber
        raise TextmiError(f"{self._file.name}, line {line}: {problem}.") from None
