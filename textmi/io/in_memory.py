"""Corpora that a Python caller holds: pairs, data frames, Arrow tables and datasets."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from textmi.errors import TextmiError
from textmi.io.options import ReadOptions
from textmi.io.parquet import UNDECODED, plain_columns
from textmi.io.records import ARROW_BATCH_ROWS, Record, RecordReader, is_missing, numbered
from textmi.io.rows import BadRow


class _InMemory(RecordReader):
    takes_numbers_as_text = False

    def __init__(self, name: str, options: ReadOptions, paths: Sequence[Path] = ()) -> None:
        self._record_index = self.index
        super().__init__(name, options, paths)
        if self.has_inner_rows and self.index is not None:  # repeated, as `explode` repeats it
            self.index = self.index.take([row.line - 1 for row in self])

    def place(self, line: int) -> str:
        if self._record_index is None:
            return f"row {line}"
        return f"row {line} (index {self._record_index[line - 1 : line].tolist()[0]!r})"


class PairsInMemory(_InMemory):
    """`(source, target)` strings, or mappings."""

    def __init__(self, pairs: Sequence[Any], options: ReadOptions, index: Any = None) -> None:
        self._pairs, self.index = pairs, index
        super().__init__("the pairs given", options)

    def records(self) -> Iterator[Record]:
        return numbered(map(_as_record, self._pairs))


class PandasFrame(_InMemory):
    """Not through Arrow, which refuses a column of mixed types without saying in which row."""

    is_arrow = True

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self._frame, self.index = frame, frame.index
        self._names = _distinct(
            ".".join(map(str, label)) if isinstance(label, tuple) else str(label)
            for label in frame.columns
        )
        self.frame_columns = self._names
        super().__init__("the data frame given", options)

    def records(self) -> Iterator[Record]:
        rows = self._frame.itertuples(index=False, name=None)
        cells = ([None if is_missing(cell) else cell for cell in row] for row in rows)
        return numbered(dict(zip(self._names, row, strict=True)) for row in cells)

    def arrow_tables(self) -> Iterator[Any]:
        import pyarrow

        frame = self._frame.set_axis(self._names, axis="columns")
        yield pyarrow.Table.from_pandas(frame, preserve_index=False)


class ArrowTable(_InMemory):
    is_arrow = True

    def __init__(self, table: Any, options: ReadOptions) -> None:
        self._table = table
        _distinct(table.column_names)
        super().__init__("the table given", options)

    def records(self) -> Iterator[Record]:
        batches = self._table.select(plain_columns(self._table.schema)).to_batches(ARROW_BATCH_ROWS)
        undecoded = dict.fromkeys(self._table.column_names, UNDECODED)
        return numbered(undecoded | row for batch in batches for row in batch.to_pylist())

    def arrow_tables(self) -> Iterator[Any]:
        yield self._table


class DatasetReader(_InMemory):
    is_arrow = True

    def __init__(self, name: str, dataset: Any, options: ReadOptions, *, stored: bool) -> None:
        """A `stored` dataset is read as a file is: its user cannot retype a column."""
        self._dataset, self.takes_numbers_as_text = dataset.with_format(None), stored
        features = dataset.features.items()
        self.label_names = {key: kind.names for key, kind in features if hasattr(kind, "names")}
        super().__init__(name, options, [Path(file["filename"]) for file in dataset.cache_files])

    def records(self) -> Iterator[Record]:
        plain = self._dataset.select_columns(plain_columns(self._dataset.features.arrow_schema))
        undecoded = dict.fromkeys(self._dataset.column_names, UNDECODED)
        return numbered(
            undecoded | dict(zip(batch, values, strict=True))
            for batch in plain.iter(ARROW_BATCH_ROWS)
            for values in zip(*batch.values(), strict=True)
        )

    def arrow_tables(self) -> Iterator[Any]:
        yield from self._dataset.with_format("arrow").iter(ARROW_BATCH_ROWS)


def _as_record(pair: Any) -> Mapping[str, Any] | BadRow:
    if isinstance(pair, Mapping):
        return pair
    if isinstance(pair, Iterable) and not isinstance(pair, str) and len(texts := list(pair)) == 2:
        return {"source": texts[0], "target": texts[1]}
    return BadRow("not a pair. Give (source, target) strings")


def _distinct(labels: Iterable[str]) -> list[str]:
    names = list(labels)
    for name, count in Counter(names).items():
        if count > 1:
            raise TextmiError(f"Two columns of the table given are {name!r}. Rename one.")
    return names
