"""The options that say how to read a corpus."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral

from textmi.errors import TextmiError, option
from textmi.options import Options, flag

NO_GROUPS = "none"
_COLUMN = "a name, a dotted path such as lines.de or answers.0, or a position from 1"


@dataclass(frozen=True, kw_only=True)
class ReadFlags(Options):
    source_column: str | Sequence[str] | None = flag(
        f"{_COLUMN}; repeat it to join columns", "COLUMN", values="repeated"
    )
    target_column: str | None = flag(_COLUMN, "COLUMN")
    group: str | None = flag(
        "pairs that belong together (default: `group`, if any); `none` turns grouping off", "COLUMN"
    )
    header: bool = flag("the table's first row names its columns", default=False)
    no_header: bool = flag("the table's first row is a pair", default=False)
    sheet: str | None = flag("which one, of a workbook that has several tables", "NAME")
    encoding: str | Sequence[str] | None = flag(
        "one for each file (default: utf-8)", values="one_a_file"
    )
    delimiter: str | None = flag("between a table's cells, where that is not evident")
    format: str | None = flag("the file ending to assume, such as tsv, csv or jsonl.gz")
    skip_bad_rows: bool = flag("count unreadable rows instead of stopping", default=False)
    hf_config: str | None = flag("the configuration of an hf:NAME dataset", "NAME")
    given_column: str | None = flag(
        "a third text Z, for I(X;Y|Z); of three aligned files, its position", "COLUMN"
    )
    context: int | None = flag(
        "measure what the targets of the N rows before add to a row's source",
        "N",
        parse=int,
        between=(1, 100),
    )

    def reading(self, labels: bool = False) -> "ReadOptions":
        """These options alone, out of a job's."""
        own = {each.name: getattr(self, each.name) for each in fields(ReadFlags)}
        return ReadOptions(**own, labels=labels)


@dataclass(frozen=True, kw_only=True)
class ReadOptions(ReadFlags):
    labels: bool = False
    """The targets are a closed set, which may be numbers."""
    columns_read: tuple[str, ...] = ()
    """Set by a table's reader: the columns that it took for the source, then the target's."""

    def __post_init__(self) -> None:
        for name in ("source_column", "target_column", "group", "given_column", "sheet"):
            if isinstance(position := getattr(self, name), Integral):
                object.__setattr__(self, name, str(position))
        if self.header and self.no_header:
            raise TextmiError(f"Pass {option('header')} or {option('no_header')}, not both.")
        super().__post_init__()

    @property
    def links_texts(self) -> bool:
        """Whether near-copies, and pairs that share a text, form groups."""
        return self.group != NO_GROUPS

    def target_text(self, cell: str) -> str:
        """pandas turns whole labels into floats as soon as one is missing."""
        return re.sub(r"^\s*(-?\d+)\.0\s*$", r"\1", cell) if self.labels else cell

    @property
    def source_columns(self) -> list[str]:
        return _as_list(self.source_column)

    @property
    def named_columns(self) -> list[str]:
        """Those that are chosen by name, and not by position."""
        chosen = (*self.source_columns, self.target_column, self.group, self.given_column)
        return [name for name in chosen if name and not name.isdecimal()]

    def within(self, field: str) -> "ReadOptions":
        """The same options for the records in that field: `data.title` becomes `title`."""

        def inner(column: str | None) -> str | None:
            return column and column.removeprefix(f"{field}.")

        return replace(
            self,
            source_column=[inner(column) or column for column in self.source_columns] or None,
            target_column=inner(self.target_column),
            group=inner(self.group),
            given_column=inner(self.given_column),
        )

    @property
    def encodings(self) -> list[str]:
        return [name for given in _as_list(self.encoding) for name in given.split(",")]


def _as_list(given: str | Sequence[str] | None) -> list[str]:
    return [] if not given else [given] if isinstance(given, str) else [*map(str, given)]
