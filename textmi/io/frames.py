"""Per-row results as a data frame that can be joined to the one that was read."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from textmi.io.kept_rows import free_name
from textmi.io.rows import Reader

if TYPE_CHECKING:
    import pandas


class FrameLabels(NamedTuple):
    """The labels of an input's rows and columns, if it was a pandas DataFrame."""

    rows: Any = None
    columns: Sequence[str] = ()

    @classmethod
    def of(cls, reader: Reader) -> "FrameLabels":
        return cls(reader.index, reader.frame_columns)


def data_frame(
    table: pa.Table, labels: FrameLabels, own_columns: pa.Table | None = None
) -> "pandas.DataFrame":
    """Lists stay lists, and counts stay whole. A name that the input uses gets a prefix.

    Any of the input's `own_columns` come first.
    """
    frame = table.to_pandas()
    for name in table.column_names:
        if pa.types.is_list(table[name].type):
            frame[name] = table[name].to_pylist()
        elif name == "tokens":
            frame[name] = frame[name].astype("Int64")
    # An input that has `pmi_bits` holds earlier scores, which these are meant to replace.
    if own_columns is not None or "pmi_bits" not in labels.columns:
        frame.columns = [free_name(name, labels.columns) for name in table.column_names]
    if own_columns is not None:
        frame = own_columns.to_pandas().join(frame, how="right")
    return frame if labels.rows is None else frame.set_axis(labels.rows)
