"""The user's own columns of some of a corpus's rows, as a table that a run can keep."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from textmi.io.options import ReadOptions
from textmi.io.parquet import UNDECODED, typed
from textmi.io.rows import Reader

if TYPE_CHECKING:
    import pandas

_RESERVED = "textmi:"
POSITION = f"{_RESERVED}position"
"""The column of each row's place in the input, from 0."""
_INDEX_NAMES = b"index_names"


def own_columns(
    reader: Reader, wanted: Iterable[tuple[int, str, str]], options: ReadOptions
) -> pa.Table | None:
    """Reads the input again, for the rows with each line, source and target in turn.

    Gives None if it does not hold them in that order.
    """
    rows, positions, records = enumerate(reader), [], []
    for key in wanted:
        for position, row in rows:
            if (row.line, row.source, options.target_text(row.target)) == key:
                positions.append(position)
                records.append({k: v for k, v in row.fields.items() if v is not UNDECODED})
                break
        else:
            return None
    names = dict.fromkeys(name for record in records for name in record)
    columns = {_as_text(name): _as_array([row.get(name) for row in records]) for name in names}
    columns[POSITION] = pa.array(positions, pa.int64())
    index_names = []
    if reader.index is not None:
        index = reader.index.take(positions)
        for level, name in enumerate(index.names):
            columns[f"{_RESERVED}index:{level}"] = _as_array(list(index.get_level_values(level)))
            index_names.append(name)
    return pa.table(columns, metadata={_INDEX_NAMES: json.dumps(index_names, default=str)})


def users_columns(table: pa.Table) -> pa.Table:
    return table.select([name for name in table.column_names if not name.startswith(_RESERVED)])


def row_labels(table: pa.Table) -> "pandas.Index":
    """Gives a pandas input's own index, or else the rows' places in the input."""
    import pandas

    names = json.loads(table.schema.metadata[_INDEX_NAMES])
    levels = [table[f"{_RESERVED}index:{level}"].to_pylist() for level in range(len(names))]
    if len(levels) > 1:
        return pandas.MultiIndex.from_arrays(levels, names=names)
    if levels:
        return pandas.Index(levels[0], name=names[0])
    return pandas.Index(table[POSITION].to_numpy())


def _as_array(values: Sequence[Any]) -> pa.Array:
    """A column that has no single type is kept as text."""
    try:
        return pa.array([typed(value) for value in values])
    except (pa.ArrowException, ValueError, TypeError, ArithmeticError):
        return pa.array([None if value is None else _as_text(value) for value in values])


def _as_text(value: Any) -> str:
    """JSON can spell half of a surrogate pair, which Arrow refuses."""
    return str(value).encode(errors="replace").decode()
