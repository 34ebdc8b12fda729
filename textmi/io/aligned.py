"""Two files whose lines belong together."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import compress, islice, zip_longest
from typing import IO

from textmi.errors import Notice, TextmiError, option
from textmi.io.lines import InputFile, Line
from textmi.io.options import ReadOptions
from textmi.io.rows import Reader, Row, make_row
from textmi.io.segments import texts_of

PREVIEW_LINES = 50
_MARKUP = re.compile(r"\s*<(\?xml|mteval|srcset|refset|tstset|doc|seg|url)[ >]", re.IGNORECASE)


class AlignedFiles(Reader):
    def __init__(self, source: InputFile, target: InputFile, options: ReadOptions) -> None:
        name = f"{source.name} and {target.name}"
        super().__init__(name, options, [*source.paths, *target.paths])
        self._files = (source, target)
        if options.source_column or options.target_column or options.group or options.header:
            raise TextmiError(
                f"{self.name} are line-aligned text, with no columns or header. Drop "
                f"{option('group')}, {option('header')} and the choice of columns, or put the "
                "corpus in one table."
            )
        if not options.format:
            self._note_other_format()

    def __iter__(self) -> Iterator[Row]:
        for lines in zip_longest(*(file.lines() for file in self._files)):
            number = (lines[0] or lines[1]).number
            if None in lines and self._count_mismatch:
                raise TextmiError(self._count_mismatch)
            source, target = (line or Line(number, "") for line in lines)
            if problem := source.problem or target.problem:
                where = self._files[0 if source.problem else 1].name
                yield self.bad_row(number, problem, where, f"{source.text}\t{target.text}")
            else:
                fields = {"source": source.text, "target": target.text}
                yield make_row(source.text, self.options.target_text(target.text), number, fields)

    def can_copy_to(self, formats: Sequence[str]) -> bool:
        return len(formats) == 2 and not {*formats} & {"csv", "json", "jsonl", "parquet", "xlsx"}

    def copy_rows(self, chosen: Iterable[bool], outs: Sequence[IO[bytes]]) -> None:
        for file, out in zip(self._files, outs, strict=True):
            file.write_lines((f"{line.text}\n" for line in compress(file.all_lines(), chosen)), out)

    def _note_other_format(self) -> None:
        first = [line.text for file in self._files for line in islice(file.lines(), PREVIEW_LINES)]
        if any(map(_MARKUP.match, first)):
            seen, flag = "hold markup, which was", "To read their <seg> elements, pass --format sgm"
        elif len(first) > 2 and all("\t" in text or "|||" in text for text in first):
            seen, flag = "look like tables, but were", "If they are shards, pass --format tsv"
        else:
            return
        message = f"{self.name} {seen} read as line-aligned text. {flag}."
        self.notices.append(Notice("not_plain_text", message))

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


class SourcesOnly(Reader):
    """One file of sources, whose rows have no target."""

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        super().__init__(file.name, options, file.paths)
        self._file = file

    def __iter__(self) -> Iterator[Row]:
        for number, text, problem in texts_of(self._file):
            yield self.bad_row(number, problem) if problem else make_row(text, "", number, {})
