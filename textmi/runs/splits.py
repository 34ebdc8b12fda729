"""A run's splits as text, which any family can train from again."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from textmi.data.profile import skip_code, skip_reason
from textmi.errors import TextmiError, option
from textmi.io.options import ReadOptions
from textmi.io.rows import Reader, Row, in_chunks
from textmi.io.streams import write_stream
from textmi.runs.layout import SPLITS, reading

_SCHEMA = pa.schema(
    {
        "source": pa.string(),
        "target": pa.string(),
        "line": pa.int64(),
        "group": pa.string(),
        "skip_code": pa.uint8(),
        "given": pa.string(),
    }
)
"""Format 1 has no `given`, and further columns of one tokeniser's ids, which are not read."""


def _path(folder: Path, name: str) -> Path:
    return folder / SPLITS / f"{name}.arrow"


def write_split(folder: Path, name: str, corpus: Reader) -> None:
    (folder / SPLITS).mkdir(parents=True, exist_ok=True)
    chunks = (
        [(*row[:4], skip_code(row.skipped), row.given) for row in rows]
        for rows in in_chunks(corpus)
    )
    write_stream(_path(folder, name), _SCHEMA, chunks)


class StoredSplit(Reader):
    def __init__(self, folder: Path, name: str, options: ReadOptions) -> None:
        super().__init__(f"the {name} split", options, [_path(folder, name)])
        if not self.paths[0].exists():
            raise TextmiError(
                f"{folder} has no {name} split in its {SPLITS}/ folder. Restore it, or give "
                f"{option('pairs')}."
            )

    def __iter__(self) -> Iterator[Row]:
        with reading(self.paths[0]) as path, pa.OSFile(str(path)) as file:
            for batch in pa.ipc.open_stream(file):
                known = [name for name in _SCHEMA.names if name in batch.schema.names]
                for cells in batch.select(known).to_pylist():
                    yield Row(skipped=skip_reason(cells.pop("skip_code")), **cells)
