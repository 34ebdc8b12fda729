"""Two files of `<seg>` elements, as WMT's SGM and IWSLT's XML have them.

Such files hold bare `&` and `<`, which no XML parser takes, so their few tags are matched.
"""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from html.entities import html5
from itertools import zip_longest
from typing import IO, NamedTuple

from textmi.errors import TextmiError, option
from textmi.io.lines import MAX_LINE_BYTES, InputFile, Line
from textmi.io.options import ReadOptions
from textmi.io.rows import Reader, Row, make_row

MARKUP_FORMATS = ("sgm", "sgml", "xml")
MAX_OUTSIDE_CHARACTERS = 8 << 20
_TAG = re.compile(r"(<!--|-->|</?(?:seg|doc)(?:\s[^<>]*|/)?>)", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\s(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))""")
_NOT_PLAIN = re.compile(
    r"<!\[CDATA\[(?P<verbatim>(?:(?!<!\[).)*?)\]\]>"
    r"|&(?P<entity>\w{1,32}|#[xX]?[0-9a-fA-F]{1,8});"
    r"|<!--(?:(?!<!--).)*?-->"
    r"|</?[A-Za-z][\w:.-]*(?:\s+[\w:.-]+\s*=[^<>]*)?\s*/?>",
    re.DOTALL,
)


class Segment(NamedTuple):
    line: int
    text: str
    problem: str | None
    whole: str
    """As it stands in its file."""
    id: str | None = None
    docid: str | None = None


class SegmentFiles(Reader):
    """One of the two may be plain text, as a system's output is."""

    def __init__(self, source: InputFile, target: InputFile, options: ReadOptions) -> None:
        name = f"{source.name} and {target.name}"
        super().__init__(name, options, [*source.paths, *target.paths])
        self._files = (source, target)
        chose_columns = options.source_column or options.target_column or options.header
        if chose_columns or options.group not in (None, "docid"):
            raise TextmiError(
                f"{name} are aligned segments, grouped by their docid. Drop {option('group')}, "
                f"{option('header')} and the choice of columns."
            )

    def __iter__(self) -> Iterator[Row]:
        for source, target in zip_longest(*map(_segments, self._files)):
            self._check_partners(source, target)
            if problem := source.problem or target.problem:
                bad, file = (source, 0) if source.problem else (target, 1)
                raw = f"{source.text}\t{target.text}"
                yield self.bad_row(bad.line, problem, self._files[file].name, raw)
                continue
            docid = source.docid or target.docid
            fields = {"source": source.text, "target": target.text, "docid": docid}
            fields["id"] = source.id or target.id
            yield make_row(source.text, target.text, source.line, fields, docid)

    def _check_partners(self, source: Segment | None, target: Segment | None) -> None:
        names = [file.name for file in self._files]
        if source is None or target is None:
            counts = [sum(1 for _ in _segments(file)) for file in self._files]
            raise TextmiError(
                f"{names[0]} has {counts[0]} segments but {names[1]} has {counts[1]}. They must "
                "have the same: look for a missing segment, or a second reference."
            )
        for kind, first, second in (
            ("docid", source.docid, target.docid),
            ("segment id", source.id, target.id),
        ):
            if first and second and first != second:
                raise TextmiError(
                    f"{names[0]}, line {source.line} has {kind} {first!r}, but its partner in "
                    f"{names[1]}, line {target.line} has {second!r}. The files must hold the same "
                    "segments in the same order."
                )

    def can_copy_to(self, formats: Sequence[str]) -> bool:
        marked = [file.format in MARKUP_FORMATS for file in self._files]
        return [ending in MARKUP_FORMATS for ending in formats] == marked

    def copy_rows(self, chosen: Iterable[bool], outs: Sequence[IO[bytes]]) -> None:
        for file, out in zip(self._files, outs, strict=True):
            file.write_lines(_chosen_pieces(file, iter(chosen)), out)


def texts_of(file: InputFile) -> Iterator[Line]:
    """Its segments' texts if it is markup, or else its lines."""
    return (Line(*segment[:3]) for segment in _segments(file))


def _chosen_pieces(file: InputFile, chosen: Iterator[bool]) -> Iterator[str]:
    dropped = False
    for piece in _pieces(file):
        if isinstance(piece, Segment):
            dropped = not next(chosen)
            yield "" if dropped else piece.whole
        else:
            yield "" if dropped and piece == "\n" else piece
            dropped = False


def _segments(file: InputFile) -> Iterator[Segment]:
    return (piece for piece in _pieces(file) if isinstance(piece, Segment))


def _pieces(file: InputFile) -> Iterator[Segment | str]:
    """The segments, and all that stands between them."""
    if file.format not in MARKUP_FORMATS:
        yield from (Segment(*line, f"{line.text}\n") for line in file.lines())
        return
    docid = problem = None
    inside: list[str] = []
    first_line = characters = 0
    in_comment = False
    for line in file.lines():
        for piece in filter(None, _TAG.split(f"{line.text}\n")):
            characters += len(piece)
            in_comment = piece == "<!--" or (in_comment and piece != "-->")
            tag = "" if in_comment or not _TAG.fullmatch(piece) else piece[:5].lower()
            if inside and (characters > MAX_LINE_BYTES or tag.startswith(("<seg", "<doc"))):
                raise _unclosed(file, first_line)
            if tag.startswith("<seg"):
                first_line, problem, characters = line.number, None, 0
            elif tag.startswith("<doc"):
                docid = _attribute(piece, "docid") or _attribute(piece, "id")
            if not inside and not tag.startswith("<seg"):
                if tag == "</seg":
                    raise _unclosed(file, line.number)
                yield piece
                continue
            inside.append(piece)
            problem = problem or line.problem
            if tag == "</seg" or (tag.startswith("<seg") and piece.endswith("/>")):
                text = _NOT_PLAIN.sub(_as_text, "".join(inside[1:-1]))
                whole, number = "".join(inside), _attribute(inside[0], "id")
                yield Segment(first_line, text, problem, whole, number, docid)
                inside, characters = [], 0
        if characters > MAX_OUTSIDE_CHARACTERS:
            raise TextmiError(
                f"{file.name}, line {line.number}: no <seg> within the limit of "
                f"{MAX_OUTSIDE_CHARACTERS:,} characters. Check that this is the right file."
            )
    if inside:
        raise _unclosed(file, first_line)
    if not first_line:
        raise TextmiError(
            f"{file.name} holds no <seg> elements. If it is plain text, pass "
            f"{option('format', 'txt')}."
        )


def _unclosed(file: InputFile, line: int) -> TextmiError:
    return TextmiError(
        f"{file.name}, line {line}: a <seg> and its </seg> do not match within the limit of "
        f"{MAX_LINE_BYTES:,} characters. Mend the tags, each on one line."
    )


def _attribute(tag: str, wanted: str) -> str | None:
    for name, *spellings in _ATTRIBUTE.findall(tag):
        if name.lower() == wanted:
            # A byte of another encoding in a name must not cost the document's rows.
            return "".join(spellings).encode(errors="backslashreplace").decode()
    return None


def _as_text(found: re.Match[str]) -> str:
    """An entity that is not HTML's own stays as it is written."""
    if entity := found["entity"]:
        return html.unescape(found[0]) if entity[0] == "#" else html5.get(f"{entity};", found[0])
    return found["verbatim"] or ""
