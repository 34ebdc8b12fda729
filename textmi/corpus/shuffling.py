"""Re-pairing sources and targets so that none keeps its partner."""

import tempfile
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from textmi.corpus.rows import Corpus, Row
from textmi.corpus.survey import survey
from textmi.corpus.views import View

REPAIR_ROUNDS = 200


def new_partners(pair_hashes: NDArray[np.uint64], rng: np.random.Generator) -> NDArray[np.intp]:
    """A random permutation that gives no row the source of its own pair, or of a copy of it.

    Where one pair makes up most of the rows that is impossible, and some clashes remain.
    """
    partners = rng.permutation(len(pair_hashes))
    for _ in range(REPAIR_ROUNDS):
        clashes = np.flatnonzero(pair_hashes[partners] == pair_hashes)
        if not len(clashes):
            break
        for row, other in zip(clashes, rng.integers(len(partners), size=len(clashes)), strict=True):
            if pair_hashes[row] not in (pair_hashes[other], pair_hashes[partners[other]]):
                partners[[row, other]] = partners[[other, row]]
    return partners


def shuffled(base: Corpus, seed: int, intact_share: float = 0.0) -> Corpus:
    """The same rows with other rows' sources, but for a random `intact_share` of them."""
    rng = np.random.default_rng(seed)
    facts = survey(base)
    usable = rng.permutation(np.flatnonzero(facts.usable))
    moved = usable[round(intact_share * len(usable)) :]
    partners = np.arange(len(facts))
    partners[moved] = moved[new_partners(facts.pair_hashes[moved], rng)]
    # The sources wait on disk, so that only their offsets are held.
    sources = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the view)
    sizes = np.fromiter((sources.write(row.source.encode()) for row in base), np.int64)
    starts = sizes.cumsum() - sizes

    def rows() -> Iterator[Row]:
        for row, partner in zip(base, partners, strict=True):
            sources.seek(starts[partner])
            yield row._replace(source=sources.read(sizes[partner]).decode())

    return View(base, rows, f"{base.name}, shuffled")
