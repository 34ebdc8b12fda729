"""Two files whose lines belong together."""

from collections.abc import Iterator
from functools import cached_property
from itertools import zip_longest

from textmi.corpus.lines import InputFile, Line
from textmi.corpus.rows import Corpus, ReadOptions, Row, make_row
from textmi.errors import TextmiError, option


class AlignedFiles(Corpus):
    def __init__(self, source: InputFile, target: InputFile, options: ReadOptions) -> None:
        super().__init__(f"{source.name} and {target.name}", options, [source.path, target.path])
        self._files = (source, target)
        if options.source_column or options.target_column or options.group or options.header:
            raise TextmiError(
                f"{self.name} are line-aligned text, with no columns or header. Drop "
                f"{option('group')}, {option('header')} and the choice of columns, or put the "
                "corpus in one table."
            )

    def __iter__(self) -> Iterator[Row]:
        texts = (file.lines(self.options.encoding) for file in self._files)
        for lines in zip_longest(*texts):
            number = (lines[0] or lines[1]).number
            if None in lines and self._count_mismatch:
                raise TextmiError(self._count_mismatch)
            source, target = (line or Line(number, "") for line in lines)
            if source.problem:
                yield self.bad_row(number, source.problem, self._files[0].name)
            elif target.problem:
                yield self.bad_row(number, target.problem, self._files[1].name)
            else:
                fields = {"source": source.text, "target": target.text}
                yield make_row(source.text, target.text, number, fields)

    @cached_property
    def _count_mismatch(self) -> str | None:
        """One file's text ends early. That is right only if blank lines make up the difference."""
        source, target = self._files
        encoding = self.options.encoding
        if len({sum(1 for _ in file.all_lines(encoding)) for file in self._files}) == 1:
            return None
        counts = [sum(1 for _ in file.lines(encoding)) for file in self._files]
        return (
            f"{source.name} has {counts[0]} lines but {target.name} has {counts[1]}. "
            "Line-aligned files must have the same number: look for a missing line, or a line "
            "break inside a text."
        )


class SourcesOnly(Corpus):
    """One text file of sources, whose rows have no target."""

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        super().__init__(file.name, options, [file.path])
        self._file = file

    def __iter__(self) -> Iterator[Row]:
        for number, text, problem in self._file.lines(self.options.encoding):
            yield self.bad_row(number, problem) if problem else make_row(text, "", number, {})
