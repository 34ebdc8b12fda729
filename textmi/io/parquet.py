"""Parquet files, a few rows at a time."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from textmi.errors import TextmiError
from textmi.io.lines import MAX_LINE_BYTES, InputFile
from textmi.io.options import ReadOptions
from textmi.io.records import ARROW_BATCH_ROWS, Record, RecordReader, numbered


class ParquetFile(RecordReader):
    is_arrow = True

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        self._file = file
        super().__init__(file.name, options, file.paths)

    def records(self) -> Iterator[Record]:
        with self._reading():
            yield from numbered(row for table in self.arrow_tables() for row in table.to_pylist())

    def arrow_tables(self) -> Iterator[Any]:
        import pyarrow.parquet

        with self._file.open_seekable() as raw, self._reading():
            file = pyarrow.parquet.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False)
            for group in map(file.metadata.row_group, range(file.num_row_groups)):
                if group.total_byte_size > 2 * MAX_LINE_BYTES * (group.num_rows + 1):
                    raise MemoryError
            with closing(file.iter_batches(ARROW_BATCH_ROWS, use_threads=False)) as batches:
                yield from (pyarrow.Table.from_batches([batch]) for batch in batches)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        import pyarrow

        try:
            yield
        except MemoryError:
            raise TextmiError(
                f"{self.name} holds rows far over the limit of {MAX_LINE_BYTES:,} bytes a text. "
                "Split the texts, or drop the large columns."
            ) from None
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise TextmiError(
                f"{self.name} cannot be read as Parquet ({error}). Fetch or write it again."
            ) from None
