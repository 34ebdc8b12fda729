"""Per-row results as a pandas DataFrame."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas


def data_frame(columns: Mapping[str, Any], index: Any) -> "pandas.DataFrame":
    """With each row's place as `index`. A masked array of integers gets pandas' nullable type."""
    import pandas

    frame = pandas.DataFrame(
        {
            name: pandas.arrays.IntegerArray(
                values.data.astype(np.int64), np.ma.getmaskarray(values)
            )
            if np.ma.isMaskedArray(values)
            else values
            for name, values in columns.items()
        }
    )
    frame.insert(0, "index", frame.index)
    return frame if index is None else frame.set_axis(index)
