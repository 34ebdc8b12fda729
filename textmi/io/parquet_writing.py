"""Rows into Parquet, with one type a column that holds each of its values exactly."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import IO, Any

from textmi.errors import TextmiError
from textmi.io.records import JsonNumber

GROUP_ROWS = 10_000
FLOAT_DIGITS = 17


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


def as_tables(columns: Mapping[str, Any], cells: Iterator[list[Any]]) -> Iterator[Any]:
    import pyarrow as pa

    known: dict[object, Any] = {int: pa.int64(), float: pa.float64(), str: pa.string()}
    known |= {list[str]: pa.list_(pa.string()), list[float]: pa.list_(pa.float64())}
    types = [known.get(kind, kind) for kind in columns.values()]
    rows = list(islice(cells, GROUP_ROWS))
    while True:
        arrays = [pa.array([_typed(row[n]) for row in rows], kind) for n, kind in enumerate(types)]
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
                found = [_type_of([_typed(row.get(name)) for row in rows])]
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


def _typed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _typed(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [*map(_typed, value)]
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
            f"({' '.join(str(error).split())[:200]}). Write .jsonl."
        ) from None
