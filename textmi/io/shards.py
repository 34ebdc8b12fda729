"""Several tables as one corpus, in order."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from textmi.errors import TextmiError, option
from textmi.io.rows import Reader, Row


class Shards(Reader):
    def __init__(self, parts: Sequence[Reader]) -> None:
        first, more = parts[0], len(parts) - 1
        name = f"{first.name} and {parts[1].name if more == 1 else f'{more} more shards'}"
        super().__init__(name, first.options, [path for part in parts for path in part.paths])
        self._parts = parts
        self.has_header = any(part.has_header for part in parts)
        self.is_arrow = all(part.is_arrow for part in parts)
        notices = [notice for part in parts for notice in part.notices]
        self.notices = [*{notice.code: notice for notice in reversed(notices)}.values()]
        filled = [part for part in parts if part.text_names]
        for part in filled:
            if _text_names(part) != _text_names(filled[0]):
                raise TextmiError(
                    f"The texts of {filled[0].name} are in {', '.join(filled[0].text_names)}, but "
                    f"those of {part.name} in {', '.join(part.text_names)}. Shards must have the "
                    f"same columns; {option('source_column')} and {option('target_column')} "
                    "choose them."
                )

    def __iter__(self) -> Iterator[Row]:
        for part in self._parts:
            if not (names := part.unnamed_columns):
                yield from part
                continue
            for row in part:
                yield row._replace(fields={names.get(n, n): cell for n, cell in row.fields.items()})

    def arrow_tables(self) -> Iterator[Any]:
        return chain.from_iterable(part.arrow_tables() for part in self._parts)


def _text_names(part: Reader) -> list[str]:
    return [part.unnamed_columns.get(name, name).casefold() for name in part.text_names]
