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


def data_frame(table: pa.Table, labels: FrameLabels) -> "pandas.DataFrame":
    """Lists stay lists, and counts stay whole. A name that the input uses gets a prefix."""
    frame = table.to_pandas()
    for name in table.column_names:
        if name.startswith("word"):
            frame[name] = table[name].to_pylist()
        elif name == "tokens":
            frame[name] = frame[name].astype("Int64")
    # An input that has `pmi_bits` holds earlier scores, which these are meant to replace.
    if "pmi_bits" not in labels.columns:
        frame.columns = [free_name(name, labels.columns) for name in table.column_names]
    return frame if labels.rows is None else frame.set_axis(labels.rows)
