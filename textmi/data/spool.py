"""A corpus of any size, parsed into batches that can each be loaded alone, by any process."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.data.corpus import SCHEMA, Corpus, as_batch, each_batch, refilled, spooled
from textmi.data.profile import Profile
from textmi.data.sketching import find_templates
from textmi.errors import Notice
from textmi.io.files import atomic_path
from textmi.io.rows import Reader, in_chunks

Result = TypeVar("Result")


class Piece(NamedTuple):
    """One batch."""

    load: Callable[[], pa.RecordBatch]
    rows: int
    digest: bytes
    file: int
    """Which of the reader's `files` it is from."""


def parse_here(reader: Reader, tick: Callable[[int], object]) -> list[Piece]:
    """Into a temporary file that only this process can read."""
    about: list[tuple[int, bytes, int]] = []

    def batches() -> Iterator[pa.RecordBatch]:
        for file, own in enumerate(reader.files):
            for batch in map(as_batch, in_chunks(own)):
                about.append((len(batch), _digest(batch), file))
                tick(len(batch))
                yield batch

    stored = spooled(batches())
    return [Piece(partial(stored.get_batch, n), *own) for n, own in enumerate(about)]


def parse_into(folder: Path, file: int, reader: Reader) -> tuple[list[Piece], list[Notice]]:
    """One of a corpus's files, for any process that sees the folder."""
    path, pieces = folder / f"{file}.arrow", []
    with atomic_path(path) as scratch, pa.ipc.new_file(str(scratch), SCHEMA) as writer:
        for number, batch in enumerate(map(as_batch, in_chunks(reader))):
            writer.write_batch(batch)
            pieces.append(Piece(partial(_load, path, number), len(batch), _digest(batch), file))
    return pieces, reader.notices


def applied_to(function: Callable[[pa.RecordBatch], Result], piece: Piece) -> Result:
    return function(piece.load())


def _load(path: Path, number: int) -> pa.RecordBatch:
    with path.open("rb") as file:
        return pa.ipc.open_file(file).get_batch(number)


def _itself(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch


def _digest(batch: pa.RecordBatch) -> bytes:
    return blake2b(batch.serialize(), digest_size=8).digest()


@dataclass(frozen=True)
class Spool:
    reader: Reader
    pieces: Sequence[Piece]

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """Each piece's first row, and then the number of rows."""
        return np.cumsum([0, *(piece.rows for piece in self.pieces)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def digest(self) -> str:
        return blake2b(b"".join(piece.digest for piece in self.pieces), digest_size=8).hexdigest()

    def by_file(self) -> list[range]:
        """The numbers of each file's pieces."""
        edges = np.searchsorted([p.file for p in self.pieces], range(len(self.reader.files) + 1))
        return [*map(range, edges, edges[1:])]

    def rows_at(self, places: NDArray[np.integer]) -> Iterator[pa.RecordBatch]:
        """`places` are sorted."""
        by_piece = np.split(places, np.searchsorted(places, self.starts[1:-1]))
        for piece, start, own in zip(self.pieces, self.starts, by_piece, strict=False):
            if len(own):
                yield piece.load().take(own - start)

    def subset(self, rows: NDArray[np.bool_]) -> "Spool":
        """Holds those rows in memory, in pieces as large as any other's."""
        batches = refilled(self.rows_at(np.flatnonzero(rows)))
        pieces = [Piece(partial(_itself, b), len(b), _digest(b), file=0) for b in batches]
        return Spool(self.reader, pieces)

    def batches(self) -> Iterator[pa.RecordBatch]:
        return (piece.load() for piece in self.pieces)

    def profiler(self) -> Callable[[Piece], Profile]:
        """Returns a function that profiles one piece, in any process."""
        templates = find_templates(self.batches)
        of_batch = partial(Profile.of_batch, options=self.reader.options, templates=templates)
        return partial(applied_to, of_batch)

    def corpus(self, profiles: Iterable[Profile] = ()) -> Corpus:
        """All of it. `profiles` are its pieces', if they have been made."""
        return Corpus.of_reader(self.reader, self.batches, profiles)

    def sample(self, most_rows: int) -> tuple[Corpus, NDArray[np.int64]]:
        """Rows from all over it, since crawls are sorted by site; and their places."""
        if len(self) <= most_rows:
            return self.corpus(), np.arange(len(self))
        places = np.sort(np.random.default_rng(0).choice(len(self), most_rows, False))
        stored = spooled(refilled(self.rows_at(places)))
        return Corpus.of_reader(self.reader, partial(each_batch, stored)), places
