"""Re-pairing sources and targets so that none keeps its partner."""

import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmi.data.groups import FEW_PARTNERS, Keys, is_category
from textmi.data.profile import survey
from textmi.io.rows import Reader, Row, View

REPAIR_ROUNDS = 200


def new_partners(
    units: Keys, sources: Keys, targets: Keys, rng: np.random.Generator
) -> NDArray[np.intp]:
    """A random permutation that gives no row the source of its own pair or of one linked to it,
    nor its own target, which may be another pair's source.

    Where one pair makes up most of the rows that is impossible, and some clashes remain.
    """
    # A category, such as "yes", must still meet itself, or the two sides would be dependent.
    in_both = np.isin(targets, sources)
    texts, counts = np.unique(targets[in_both], return_counts=True)
    kept_apart = np.isin(targets, texts[~is_category(texts, counts, len(targets))])

    def clash(rows: Any, givers: Any) -> Any:
        is_own_target = kept_apart[rows] & (sources[givers] == targets[rows])
        return (units[rows] == units[givers]) | is_own_target

    partners = rng.permutation(len(units))
    for _ in range(REPAIR_ROUNDS):
        clashes = np.flatnonzero(clash(slice(None), partners))
        if not len(clashes):
            break
        for row, other in zip(clashes, rng.integers(len(partners), size=len(clashes)), strict=True):
            if not (clash(row, partners[other]) or clash(other, partners[row])):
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


def shuffled(base: Reader, seed: int, intact_share: float = 0.0) -> Reader:
    """The same rows with other rows' sources, but for a random `intact_share` of them.

    A target keeps its given text.
    """
    rng = np.random.default_rng(seed)
    facts = survey(base)
    usable = rng.permutation(np.flatnonzero(facts.usable))
    moved = usable[round(intact_share * len(usable)) :]
    partners = np.arange(len(facts))
    for alike in _by_given(moved, facts.text_keys.get("given")):
        keys = (facts.links.units, facts.text_keys["source"], facts.text_keys["target"])
        units, source_keys, target_keys = (column[alike] for column in keys)
        partners[alike] = alike[new_partners(units, source_keys, target_keys, rng)]
    # The sources wait on disk, so that only their offsets are held.
    sources = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the view)
    sizes = np.fromiter((sources.write(row.source.encode()) for row in base), np.int64)
    starts = sizes.cumsum() - sizes

    def rows() -> Iterator[Row]:
        for row, partner in zip(base, partners, strict=True):
            sources.seek(starts[partner])
            yield row._replace(source=sources.read(sizes[partner]).decode())

    return View(base, rows, f"{base.name}, shuffled")
