"""Re-pairing sources and targets so that none keeps its partner."""

import tempfile
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from textmi.corpus.links import FEW_PARTNERS, Keys
from textmi.corpus.rows import Corpus, Row
from textmi.corpus.survey import survey
from textmi.corpus.views import View

REPAIR_ROUNDS = 200


def new_partners(pair_hashes: NDArray[np.uint64], rng: np.random.Generator) -> NDArray[np.intp]:
    """A random permutation that gives no row the source of its own pair, or of one linked to it.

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


def _by_given(rows: NDArray[np.intp], keys: Keys | None) -> list[NDArray[np.intp]]:
    """The rows of each Z that many share, so that a new source suits its Z; and then the rest."""
    if keys is None:
        return [rows]
    _, kind, counts = np.unique(keys[rows], return_inverse=True, return_counts=True)
    kind[counts[kind] <= FEW_PARTNERS] = len(counts)
    order = kind.argsort(kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(kind[order])) + 1)


def shuffled(base: Corpus, seed: int, intact_share: float = 0.0) -> Corpus:
    """The same rows with other rows' sources, but for a random `intact_share` of them.

    A target keeps its given text.
    """
    rng = np.random.default_rng(seed)
    facts = survey(base)
    usable = rng.permutation(np.flatnonzero(facts.usable))
    moved = usable[round(intact_share * len(usable)) :]
    partners = np.arange(len(facts))
    for alike in _by_given(moved, facts.text_keys.get("given")):
        partners[alike] = alike[new_partners(facts.links.units[alike], rng)]
    # The sources wait on disk, so that only their offsets are held.
    sources = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the view)
    sizes = np.fromiter((sources.write(row.source.encode()) for row in base), np.int64)
    starts = sizes.cumsum() - sizes

    def rows() -> Iterator[Row]:
        for row, partner in zip(base, partners, strict=True):
            sources.seek(starts[partner])
            yield row._replace(source=sources.read(sizes[partner]).decode())

    return View(base, rows, f"{base.name}, shuffled")
