"""Parquet in, a few rows at a time, and out, with a type a column that holds each value exactly."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import IO, Any

from textmi.errors import TextmiError
from textmi.io.lines import MAX_LINE_BYTES, InputFile, printable
from textmi.io.options import ReadOptions
from textmi.io.records import ARROW_BATCH_ROWS, Record, RecordReader, numbered
from textmi.io.rows import JsonNumber

GROUP_ROWS = 10_000
FLOAT_DIGITS = 17
UNDECODED = b""
"""Stands for each cell of a column that can hold no text."""
_NO_TEXT = re.compile(r"(^|: )(\w*binary|map<|extension<datasets)")


def plain_columns(schema: Any) -> list[str]:
    """Those worth decoding: not bytes, maps, images or sounds, unless they are parts of turns."""
    kinds = {field.name: str(field.type) for field in schema}
    return [name for name, kind in kinds.items() if "role: " in kind or not _NO_TEXT.search(kind)]


class ParquetFile(RecordReader):
    is_arrow = True

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        self._file, self.name = file, file.name
        with self._opened() as opened:
            self._schema = opened.schema_arrow
        with suppress(LookupError, TypeError, ValueError, AttributeError):  # not from `datasets`
            features = json.loads(self._schema.metadata[b"huggingface"])["info"]["features"].items()
            self.label_names = {
                name: kind["names"]
                for name, kind in features
                if "names" in kind and "_type" in kind
            }
        super().__init__(file.name, options, file.paths)

    def records(self) -> Iterator[Record]:
        undecoded = dict.fromkeys(self._schema.names, UNDECODED)
        with self._reading():
            for_text = self._tables(plain_columns(self._schema))
            yield from numbered(undecoded | row for table in for_text for row in _rows_of(table))

    def arrow_tables(self) -> Iterator[Any]:
        return self._tables(None)

    def _tables(self, columns: list[str] | None) -> Iterator[Any]:
        import pyarrow

        with self._opened() as file:
            for group in map(
                file.metadata.row_group, range(file.num_row_groups) if columns else ()
            ):
                read = tuple(f"{name}." for name in columns or ())
                chunks = map(group.column, range(group.num_columns))
                used = (chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(read))
                size_bytes = sum(chunk.total_uncompressed_size for chunk in used)
                if size_bytes > 2 * MAX_LINE_BYTES * (group.num_rows + 1):
                    raise MemoryError
            batches = file.iter_batches(ARROW_BATCH_ROWS, columns=columns, use_threads=False)
            with closing(batches):
                yield from (pyarrow.Table.from_batches([batch]) for batch in batches)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import pyarrow.parquet

        with self._file.open_seekable() as raw, self._reading():
            yield pyarrow.parquet.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False)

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
                f"{self.name} cannot be read as Parquet ({printable(str(error))}). Fetch or "
                "write it again."
            ) from None


def _rows_of(table: Any) -> Iterable[dict[str, Any]]:
    if not any("arrow.json" in str(kind) for kind in table.schema.types):
        return table.to_pylist()
    import datasets  # which stores values of mixed types, such as a turn's content, as JSON

    return map(datasets.Features.from_arrow_schema(table.schema).decode_example, table.to_pylist())


def write_parquet(out: IO[bytes], path: Path, tables: Iterable[Any]) -> None:
    """There must be at least one table, if only an empty one."""
    import pyarrow.parquet

    with _refusing(path), ExitStack() as stack:
        writer, waiting = None, []
        for table in tables:
            writer = writer or stack.enter_context(pyarrow.parquet.ParquetWriter(out, table.schema))
            waiting.append(table)
            if sum(map(len, waiting)) >= GROUP_ROWS or len(waiting) >= GROUP_ROWS // 10:
                writer.write_table(pyarrow.concat_tables(waiting))
                waiting = []
        if writer and waiting:
            writer.write_table(pyarrow.concat_tables(waiting))


def check_parquet(path: Path, tables: Iterable[Any]) -> None:
    """Refuses tables that one Parquet file cannot hold."""
    with _refusing(path):
        schemas = {table.schema.remove_metadata() for table in tables}
        if len(schemas) > 1:
            raise ValueError("the shards differ in their columns or types")
        if any("struct<>" in str(field.type) for schema in schemas for field in schema):
            raise ValueError("it holds objects with no fields")


def as_tables(columns: Mapping[str, Any], cells: Iterator[list[Any]]) -> Iterator[Any]:
    import pyarrow as pa

    known: dict[object, Any] = {int: pa.int64(), float: pa.float64(), str: pa.string()}
    known |= {list[str]: pa.list_(pa.string()), list[float]: pa.list_(pa.float64())}
    types = [known.get(kind, kind) for kind in columns.values()]
    rows = list(islice(cells, GROUP_ROWS))
    while True:
        arrays = [pa.array([typed(row[n]) for row in rows], kind) for n, kind in enumerate(types)]
        types = [pa.string() if pa.types.is_null(array.type) else array.type for array in arrays]
        yield pa.table(arrays, schema=pa.schema(zip(columns, types, strict=True)))
        if not (rows := list(islice(cells, GROUP_ROWS))):
            return


def column_types(path: Path, records: Iterator[Mapping[str, Any]]) -> dict[str, Any]:
    """From all the records, since a late one may be the first with a fraction or a field."""
    import pyarrow as pa

    types: dict[str, Any] = {}
    while rows := list(islice(records, GROUP_ROWS)):
        for name in dict.fromkeys(name for row in rows for name in row):
            with _refusing(path, f"the column {name!r}"):
                found = [_type_of([typed(row.get(name)) for row in rows])]
                found.append(types.get(name, pa.null()))
                if {*found} == {pa.int64(), pa.uint64()}:
                    found = [pa.uint64()]
                schemas = [pa.schema({name: kind}) for kind in found]
                types[name] = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    return types


def _type_of(values: Sequence[Any]) -> Any:
    import pyarrow as pa

    # Arrow would take a true among numbers for 1, and a text among bytes for bytes.
    kinds = {type(value) for value in values} - {type(None)}
    if len(kinds) > 1 and kinds & {bool, bytes}:
        raise ValueError(f"it mixes {' and '.join(sorted(kind.__name__ for kind in kinds))}")
    try:
        return pa.array(values).type
    except OverflowError:
        return pa.array(values, pa.uint64()).type


def typed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: typed(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [*map(typed, value)]
    if not isinstance(value, JsonNumber):
        return value
    if value.lstrip("-").isdecimal():
        return int(value)
    number = float(value)
    digits = "".join(map(str, Decimal(value).as_tuple().digits)).strip("0")
    if not math.isfinite(number) or len(digits) > FLOAT_DIGITS or (digits and not number):
        raise ValueError(f"{value[:40]} does not fit a 64-bit number")
    return number


@contextmanager
def _refusing(path: Path, what: str = "a column") -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, ValueError, TypeError, ArithmeticError) as error:
        raise TextmiError(
            f"Cannot write {path}: {what} has no single type that Parquet can hold "
            f"({printable(' '.join(str(error).split())[:200])}). Write .jsonl."
        ) from None
