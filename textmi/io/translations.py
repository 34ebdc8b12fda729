"""Translation memories and test sets in one XML file: TMX, XLIFF 1.2 and 2, and WMT's XML."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element

from textmi.errors import TextmiError
from textmi.io.lines import InputFile
from textmi.io.options import ReadOptions
from textmi.io.packing import BLOCK_BYTES
from textmi.io.records import Record, RecordReader
from textmi.io.xml_units import Unit, read_units

MAX_LANGUAGES = 1000
_UNIT_TAGS = ("tu", "trans-unit", "unit", "doc")
# These inline elements hold the original document's formatting codes, not its text.
_CODE_TAGS = ("bpt", "ept", "it", "ph", "ut")
_HOLDS_BOTH_SIDES = re.compile(rb"<(\w+:)?(tmx|xliff)[\s>]|</src>\s*<(ref|hyp)\s")
_CODE_POINT = re.compile(r"0*(10|[0-9a-f])?[0-9a-f]{1,4}", re.IGNORECASE)
_WMT_SOURCE = "src"


class _Entry(NamedTuple):
    texts: dict[str, str]
    """By language tag; in WMT's XML, by role."""
    source: str
    """Which of them the file calls its source, if any."""
    details: dict[str, str | None]


def holds_both_sides(file: InputFile) -> bool:
    """Of an `.xml` file, which may as well be one side's segments."""
    with file.open_bytes() as raw:
        return bool(_HOLDS_BOTH_SIDES.search(raw.read(1 << 20).replace(b"\0", b"")))


class TranslationFile(RecordReader):
    """Languages are columns. `en-US` and `EN` are one, unless some unit tells them apart."""

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        self._file = file
        self._survey_languages(options)
        super().__init__(file.name, options, file.paths)

    def _survey_languages(self, options: ReadOptions) -> None:
        tags: dict[str, None] = {}
        self._kept_apart: set[str] = set()
        self._source, self._one_row_a_unit = "", True
        for unit in read_units(self._file, _UNIT_TAGS):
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
        # Whoever asks for pt-BR, of a file that has pt-PT too, does not mean both.
        wanted = [*options.source_columns, options.target_column or ""]
        regional = _repeated(_language(tag) for tag in tags if "-" in tag)
        self._kept_apart |= regional & {_language(tag) for tag in map(_tag, wanted) if "-" in tag}
        self._columns_by_tag = {tag: self._column(tag) for tag in tags}
        self._languages = list(dict.fromkeys(self._columns_by_tag.values()))

    def _column(self, tag: str) -> str:
        return tag if _language(tag) in self._kept_apart else _language(tag)

    def text_columns(self, names: Sequence[str]) -> Sequence[str]:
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
        for unit in read_units(self._file, _UNIT_TAGS):
            for entry in _entries(unit):
                texts = {self._columns_by_tag[tag]: text for tag, text in entry.texts.items()}
                details = {
                    f"unit_{name}" if name in absent else name: value  # "id" is Indonesian too
                    for name, value in entry.details.items()
                }
                yield Record(unit.line, absent | texts | details)

    def can_copy_to(self, formats: Sequence[str]) -> bool:
        own = {"tmx"} if self._is_tmx else {"xlf", "xliff", "sdlxliff"}
        return self._one_row_a_unit and len(formats) == 1 and formats[0] in {*own, "xml"}

    def copy_rows(self, chosen: Iterable[bool], outs: Sequence[IO[bytes]]) -> None:
        """The file's own bytes, less those of the other units."""
        (out,), done_bytes = outs, 0
        with self._file.open_bytes() as raw:
            for unit, keep in zip(read_units(self._file, _UNIT_TAGS), chosen, strict=False):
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
    for segment in unit.tree.findall("segment") if unit.tree.tag == "unit" else [unit.tree]:
        texts = {source: _text(segment.find("source"))}
        found = segment.find("target")
        target = _tag(file.get("target-language") or root.get("trgLang"))
        if target or found is not None:
            texts[target if target not in ("", source) else "target"] = _text(found)
        yield _Entry(texts, source, details)


def _wmt_entries(document: Element) -> Iterator[_Entry]:
    by_id: dict[str | None, dict[str, str]] = {}
    for side in document:
        if side.tag in (_WMT_SOURCE, "ref", "hyp"):
            author = side.get("translator") or side.get("system") or side.get("lang") or "1"
            role = side.tag if side.tag == _WMT_SOURCE else f"{side.tag}.{author}"
            for place, segment in enumerate(side.iter("seg"), 1):
                by_id.setdefault(segment.get("id", str(place)), {})[role] = _text(segment)
    about = {key: value for key, value in document.items() if key != "id"}
    for number, texts in by_id.items():
        yield _Entry(texts, _WMT_SOURCE, {"docid": document.get("id"), "id": number} | about)


def _text(element: Element | None) -> str:
    if element is None or element.tag in _CODE_TAGS:
        return ""
    if element.tag == "cp" and _CODE_POINT.fullmatch(digits := element.get("hex", "")):
        return chr(int(digits, 16))
    inner = (_text(child) + (child.tail or "") for child in element)
    return (element.text or "") + "".join(inner)


def _tag(language: str | None) -> str:
    return (language or "").strip().lower().replace("_", "-")


def _language(tag: str) -> str:
    """`en` of `en-us`. A WMT role, such as `hyp.Online-B`, stays whole."""
    return tag if "." in tag else tag.partition("-")[0]


def _repeated(names: Iterable[str]) -> set[str]:
    return {name for name, count in Counter(names).items() if count > 1}
