"""Two files whose lines belong together, or whose `<seg>` elements do, as in WMT's SGM.

Files of segments hold bare `&` and `<`, which no XML parser takes, so their few tags are matched.
"""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from html.entities import html5
from itertools import islice, zip_longest
from typing import IO, NamedTuple

from textmi.errors import TextmiError, option
from textmi.io.lines import MAX_LINE_BYTES, InputFile, Line, printable
from textmi.io.options import ReadOptions
from textmi.io.rows import Reader, Row

PREVIEW_LINES = 50
MARKUP_FORMATS = ("sgm", "sgml", "xml")
MAX_OUTSIDE_CHARACTERS = 8 << 20
_TAG = re.compile(r"(<!--|-->|</?(?:seg|doc)(?:\s[^<>]*|/)?>)", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\s(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))""")
_NOT_PLAIN = re.compile(
    r"<!\[CDATA\[(?P<verbatim>(?:(?!<!\[).)*?)\]\]>"
    r"|&(?P<entity>\w{1,32}|#[xX]?[0-9a-fA-F]{1,8});"
    r"|<!--(?:(?!<!--).)*?-->"
    r"|</?(?P<tag>[A-Za-z][\w:.-]*+)(?P<sure>\s+[\w:.-]+\s*=[^<>]*|\s*/)?\s*>",
    re.DOTALL,
)
_END_TAG = re.compile(r"</([\w:.-]+)")
_MARKUP_START = re.compile(r"\s*<(\?xml|mteval|srcset|refset|tstset|doc|seg|url)[ >]", re.I)


class Segment(NamedTuple):
    line: int
    text: str
    problem: str | None
    whole: str
    """As it stands in its file."""
    id: str | None = None
    docid: str | None = None


class _TwoFiles(Reader):
    own_group: str | None = None

    def __init__(self, source: InputFile, target: InputFile, options: ReadOptions) -> None:
        name = f"{source.name} and {target.name}"
        super().__init__(name, options, [*source.paths, *target.paths])
        self._files = (source, target)
        chose_columns = options.source_column or options.target_column or options.header
        if chose_columns or options.group not in (None, self.own_group):
            raise TextmiError(
                f"{name} are aligned text, with no columns or header. Drop {option('group')}, "
                f"{option('header')} and the choice of columns, or put the corpus in one table."
            )
        for file in self._files:
            if file.format not in MARKUP_FORMATS:
                _check_plain_text(file, options)


class AlignedFiles(_TwoFiles):
    def __init__(self, source: InputFile, target: InputFile, options: ReadOptions) -> None:
        super().__init__(source, target, options)
        first = [text for file in self._files for text in _first_lines(file) if text]
        if not options.format and len(first) > 2 and all("\t" in t or "|||" in t for t in first):
            raise TextmiError(
                f"Each line of {self.name} has columns. If they are shards of one table, pass "
                f"{option('format', 'tsv')}; if line-aligned text, {option('format', 'txt')}."
            )

    def __iter__(self) -> Iterator[Row]:
        for source, target in zip_longest(*(file.lines() for file in self._files)):
            number = (source or target).number
            if not (source and target):
                if self._count_mismatch:
                    raise TextmiError(self._count_mismatch)
                source, target = source or Line(number, ""), target or Line(number, "")
            if problem := source.problem or target.problem:
                where = self._files[0 if source.problem else 1].name
                yield self.bad_row(number, problem, where, f"{source.text}\t{target.text}")
            else:
                fields = {"source": source.text, "target": target.text}
                text = self.options.target_text(target.text)
                yield self.make_row(source.text, text, number, fields)

    def can_copy_to(self, formats: Sequence[str]) -> bool:
        return len(formats) == 2 and not {*formats} & {"csv", "json", "jsonl", "parquet", "xlsx"}

    def copy_rows(self, chosen: Iterable[bool], outs: Sequence[IO[bytes]]) -> None:
        for file, out in zip(self._files, outs, strict=True):
            file.write_lines(file.chosen_lines(enumerate(map(bool, chosen), 1)), out)

    @cached_property
    def _count_mismatch(self) -> str | None:
        """One file's text ends early. That is right only if blank lines make up the difference."""
        source, target = self._files
        if len({sum(1 for _ in file.all_lines()) for file in self._files}) == 1:
            return None
        counts = [sum(1 for _ in file.lines()) for file in self._files]
        return (
            f"{source.name} has {counts[0]} lines but {target.name} has {counts[1]}. "
            "Line-aligned files must have the same number: look for a missing line, or a line "
            "break inside a text."
        )


class SegmentFiles(_TwoFiles):
    """One of the two may be plain text, as a system's output is."""

    own_group = "docid"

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
            yield self.make_row(source.text, target.text, source.line, fields, docid)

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


class SourcesOnly(Reader):
    """One file of sources, whose rows have no target."""

    has_targets = False

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        super().__init__(file.name, options, file.paths)
        self._file = file

    def __iter__(self) -> Iterator[Row]:
        for line, text, problem, *_ in _segments(self._file):
            yield self.bad_row(line, problem) if problem else self.make_row(text, "", line, {})


def _first_lines(file: InputFile) -> list[str]:
    return [line.text for line in islice(file.lines(), PREVIEW_LINES)]


def _check_plain_text(file: InputFile, options: ReadOptions) -> None:
    if file.line_end == "\r":
        raise TextmiError(
            f"{file.name}, line 1: its lines end in CR alone, which in aligned files is text. "
            "Save it with LF or CRLF line ends."
        )
    if not options.format and _MARKUP_START.match("".join(_first_lines(file))):
        raise TextmiError(
            f"{file.name} starts with markup. To read its <seg> elements, pass "
            f"{option('format', 'sgm')}; to score its lines as they are, {option('format', 'txt')}."
        )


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
        yield from (Segment(*line[:3], line.raw or "\n") for line in file.lines())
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
                text = _without_markup("".join(inside[1:-1]))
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
            return printable("".join(spellings))
    return None


def _without_markup(content: str) -> str:
    """A word in angle brackets, such as `<unk>`, is text. A tag is closed, or has attributes."""
    closed = {name.lower() for name in _END_TAG.findall(content)}

    def as_text(found: re.Match[str]) -> str:
        if name := found["entity"]:  # one that is not HTML's own stays as it is written
            return html.unescape(found[0]) if name[0] == "#" else html5.get(f"{name};", found[0])
        if tag := (found["tag"] or "").lower():
            return "\n" if tag == "br" else "" if found["sure"] or tag in closed else found[0]
        return found["verbatim"] or ""

    return _NOT_PLAIN.sub(as_text, content)
