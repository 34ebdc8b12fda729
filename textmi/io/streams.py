"""Arrow streams, which can be read back without being held in memory."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from textmi.io.files import atomic_path


def write_stream(path: Path, schema: pa.Schema, chunks: Iterable[Sequence[Sequence[Any]]]) -> None:
    """Each chunk is a list of rows. The file is closed before it is renamed, as Windows needs."""
    with (
        atomic_path(path) as scratch,
        scratch.open("wb") as sink,
        pa.ipc.new_stream(sink, schema) as writer,
    ):
        for rows in filter(None, chunks):
            writer.write_batch(pa.record_batch(list(zip(*rows, strict=True)), schema=schema))
