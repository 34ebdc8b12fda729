"""An XML file as a stream of small trees, within stated limits.

Expat fetches nothing, and gives the byte offsets by which units are copied unchanged.
"""

import codecs
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from textmi.errors import TextmiError, option
from textmi.io.columns import MAX_NESTING
from textmi.io.lines import InputFile

MAX_UNIT_BYTES = 8 << 20
BLOCK_BYTES = 1 << 17


@dataclass
class Unit:
    line: int
    start_byte: int
    above: Mapping[str, Mapping[str, str]]
    """By tag, the attributes of the latest such element outside the units."""
    tree: Element
    end_byte: int = 0
    """Where the next markup starts."""


def read_units(file: InputFile, tags: Collection[str]) -> Iterator[Unit]:
    """The outermost elements with those tags."""
    return _Reader(file, tags).units()


class _Reader:
    def __init__(self, file: InputFile, tags: Collection[str]) -> None:
        self._file, self._tags = file, tags
        self._above: dict[str, Mapping[str, str]] = {}
        self._ready: list[Unit] = []
        self._unit: Unit | None = None
        self._builder: TreeBuilder | None = None
        self._depth = self._last_edge_byte = 0
        self._parser = parser = expat.ParserCreate(_expat_name(file.named_encoding), intern=None)
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CommentHandler = lambda _: self._release_unit()
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity

    def units(self) -> Iterator[Unit]:
        read_bytes = 0
        with self._file.open_bytes() as raw:
            while True:
                block = raw.read(BLOCK_BYTES)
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
        if tag in self._tags:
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


def _expat_name(encoding: str | None) -> str | None:
    if encoding is None:
        return None
    name = codecs.lookup(encoding).name.removesuffix("-sig")
    return name.replace("-le", "le").replace("-be", "be")
