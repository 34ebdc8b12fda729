"""A corpus: Arrow batches of pairs, and their profile. The user's files are parsed only once."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.data.groups import Groups, Rows
from textmi.data.profile import Profile, count_skips, skip_code
from textmi.errors import Notice, TextmiError
from textmi.io.files import atomic_path
from textmi.io.options import ReadOptions
from textmi.io.rows import CHUNK_CHARACTERS, CHUNK_ROWS, Reader, Row, in_chunks
from textmi.progress import progress_bar
from textmi.scorer import Example

SCHEMA = pa.schema(
    {
        "source": pa.string(),
        "target": pa.string(),
        "given": pa.string(),
        "turns": pa.string(),
        "group": pa.string(),
        "line": pa.int64(),
        "skip_code": pa.uint8(),
        "leaked": pa.bool_(),
    }
)
Batches = Callable[[], Iterator[pa.RecordBatch]]
"""Each call is one pass."""


def as_batch(rows: Sequence[Row]) -> pa.RecordBatch:
    texts = ([getattr(row, name) for row in rows] for name in SCHEMA.names[:-2])
    codes = [skip_code(row.skipped) for row in rows]
    return pa.record_batch([*texts, codes, [False] * len(rows)], schema=SCHEMA)


def usable_examples(batch: pa.RecordBatch) -> list[Example]:
    usable = batch.select(Example._fields).filter(batch["skip_code"].to_numpy() == 0)
    return [*map(Example, *(column.to_pylist() for column in usable.columns))]


def with_columns(batch: pa.RecordBatch, **changed: Any) -> pa.RecordBatch:
    return pa.record_batch([changed.get(name, batch[name]) for name in SCHEMA.names], schema=SCHEMA)


@dataclass(frozen=True)
class Corpus:
    name: str
    batches: Batches
    profile: Profile
    paths: Sequence[Path] = ()
    """The files that it came from, which no output may replace."""
    notices: Sequence[Notice] = ()

    @classmethod
    def read(cls, reader: Reader) -> Self:
        """Checks every row. The pairs then wait in a temporary file, and not in memory."""
        stored = spooled(map(as_batch, in_chunks(progress_bar("reading", "rows", reader))))
        return cls.of_reader(reader, partial(each_batch, stored))

    @classmethod
    def of_reader(cls, reader: Reader, batches: Batches, profiles: Iterable[Profile] = ()) -> Self:
        about = reader.paths, reader.notices
        return cls.of(reader.name, batches, reader.options, *about, profiles=profiles)

    @classmethod
    def of(
        cls,
        name: str,
        batches: Batches,
        options: ReadOptions,
        *more: Any,
        groups: Groups | None = None,
        profiles: Iterable[Profile] = (),
    ) -> Self:
        """`profiles` are those of its batches, if they have been made."""
        if next(batches(), None) is None:
            raise TextmiError(f"{name}: no usable pairs (no rows). Check the input.")
        profile = Profile.grouped(profiles) if profiles else Profile.of(batches, options, groups)
        return cls(name, batches, profile, *more).checked()

    def checked(self) -> Self:
        if not self.profile.usable.any():
            reasons = ", ".join(count_skips(self.profile.skip_codes))
            raise TextmiError(f"{self.name}: no usable pairs ({reasons}). Check the input.")
        return self

    def __len__(self) -> int:
        return len(self.profile)

    @property
    def text_names(self) -> Sequence[str]:
        """The columns of the source, then that of the target, where it has any."""
        return self.profile.options.columns_read

    @property
    def title(self) -> str:
        """For what is sent on, so without the folders of its files."""
        name = self.name
        for path in self.paths:
            name = name.replace(str(path), path.name)
        return name

    @property
    def leaked(self) -> Rows:
        return np.concatenate([b["leaked"].to_numpy(zero_copy_only=False) for b in self.batches()])

    def examples(self) -> Iterator[Example]:
        """Of its usable rows."""
        return (example for batch in self.batches() for example in usable_examples(batch))

    def column(self, name: str) -> Iterator[Any]:
        return (value for batch in self.batches() for value in batch[name].to_pylist())

    def beside(self, values: NDArray[Any]) -> Iterator[tuple[pa.RecordBatch, NDArray[Any]]]:
        """Each batch, with its own part of an array that has an entry for each row."""
        start = 0
        for batch in self.batches():
            yield batch, values[start : start + len(batch)]
            start += len(batch)

    def subset(self, rows: Rows, name: str = "") -> Self:
        def batches() -> Iterator[pa.RecordBatch]:
            return refilled(batch.filter(own) for batch, own in self.beside(rows) if own.any())

        profile = self.profile.select(rows)
        return replace(self, name=name or self.name, batches=batches, profile=profile)

    def sample(self, count: int) -> Self:
        """At most so many usable rows, evenly spaced."""
        usable = np.flatnonzero(self.profile.usable)
        return self.subset(marking(usable[:: -(-len(usable) // count)], len(self)))

    def with_skips(self, rows: Rows, reason: str) -> Self:
        codes = np.where(rows & self.profile.usable, skip_code(reason), self.profile.skip_codes)

        def batches() -> Iterator[pa.RecordBatch]:
            return (with_columns(batch, skip_code=own) for batch, own in self.beside(codes))

        profile = replace(self.profile, skip_codes=codes.astype(np.uint8))
        return replace(self, batches=batches, profile=profile)

    def with_leaks(self, rows: Rows) -> Self:
        """They are scored, and left out of estimates."""
        return replace(
            self, batches=lambda: (with_columns(b, leaked=own) for b, own in self.beside(rows))
        )

    def changed(self, batches: Batches, groups: Groups) -> Self:
        """With these batches in place of its own, and profiled again."""
        profile = Profile.of(batches, self.profile.options, groups)
        return replace(self, batches=batches, profile=profile)

    def as_labels(self) -> Self:
        """As it would have been read, had its targets been known for labels."""
        options = replace(self.profile.options, labels=True)

        def batches() -> Iterator[pa.RecordBatch]:
            for batch in self.batches():
                targets = map(options.target_text, batch["target"].to_pylist())
                yield with_columns(batch, target=[*targets])

        return self.of(self.name, batches, options, self.paths, self.notices)

    def reversed(self) -> Self:
        def swapped(batch: pa.RecordBatch) -> pa.RecordBatch:
            turns = [None] * len(batch)
            return with_columns(batch, source=batch["target"], target=batch["source"], turns=turns)

        options = self.profile.options
        if names := self.text_names:
            options = replace(options, columns_read=(names[-1], " + ".join(names[:-1])))
        renamed = replace(self, profile=replace(self.profile, options=options))
        return renamed.changed(lambda: map(swapped, self.batches()), self.profile.groups.reversed())


def spooled(batches: Iterable[pa.RecordBatch]) -> pa.RecordBatchFileReader:
    """In a file without a name, which the system removes however the process ends."""
    file = tempfile.TemporaryFile(prefix="textmi-")  # noqa: SIM115 (it lives as long as its reader)
    with pa.ipc.new_file(file, SCHEMA) as writer:
        for batch in batches:
            try:
                writer.write_batch(batch)
            except OSError as error:
                raise TextmiError(
                    f"Cannot keep the corpus in {tempfile.gettempdir()} ({error}). Set TMPDIR to a "
                    "folder with space for it, unpacked."
                ) from None
    return pa.ipc.open_file(pa.PythonFile(file, "r"))


def each_batch(stored: pa.RecordBatchFileReader) -> Iterator[pa.RecordBatch]:
    return map(stored.get_batch, range(stored.num_record_batches))


@contextmanager
def arrow_stream(path: Path, schema: pa.Schema) -> Iterator[pa.RecordBatchStreamWriter]:
    """The file is closed before it takes its name, as Windows needs."""
    with (
        atomic_path(path) as scratch,
        scratch.open("wb") as sink,
        pa.ipc.new_stream(sink, schema) as writer,
    ):
        yield writer


def refilled(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Small batches joined again, since a model pads less the more pairs it can sort."""
    waiting: list[pa.RecordBatch] = []
    rows = size_bytes = 0
    for batch in batches:
        rows, size_bytes = rows + len(batch), size_bytes + batch.nbytes
        if waiting and (rows > CHUNK_ROWS or size_bytes > CHUNK_CHARACTERS):
            yield pa.concat_batches(waiting)
            waiting, rows, size_bytes = [], len(batch), batch.nbytes
        waiting.append(batch)
    if waiting:
        yield pa.concat_batches(waiting)


def marking(places: NDArray[np.integer], count: int) -> Rows:
    rows = np.zeros(count, bool)
    rows[places] = True
    return rows


def random_rows(rows: Rows, count: int) -> Rows:
    """A fixed random choice of at most `count` of the marked rows."""
    marked = np.flatnonzero(rows)
    chosen = np.random.default_rng(0).choice(marked, min(count, len(marked)), replace=False)
    return marking(chosen, len(rows))
