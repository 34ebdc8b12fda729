"""Re-pairing sources and targets so that none keeps its partner."""

import marshal
import tempfile
from dataclasses import replace
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.data.corpus import Corpus, each_batch, marking, spooled, with_columns
from textmi.data.groups import FEW_ROWS, Keys, most_rows_joined

REPAIR_ROUNDS = 200


def new_partners(
    units: Keys, sources: Keys, targets: Keys, rng: np.random.Generator
) -> NDArray[np.intp]:
    """A random permutation that gives no row the source of its own pair or of one joined to it,
    nor its own target, which may be another pair's source.

    Where one pair makes up most of the rows that is impossible, and some clashes remain.
    """
    # A frequent text, such as "yes", must still meet itself, or the two sides would be dependent.
    in_both = np.isin(targets, sources)
    texts, counts = np.unique(targets[in_both], return_counts=True)
    kept_apart = np.isin(targets, texts[counts <= most_rows_joined(len(targets))])

    def clash(rows: Any, givers: Any) -> Any:
        is_own_target = kept_apart[rows] & (sources[givers] == targets[rows])
        return (units[rows] == units[givers]) | is_own_target

    partners = rng.permutation(len(units))
    if len(np.unique(units)) < 2:
        return partners
    for _ in range(REPAIR_ROUNDS):
        clashes = np.flatnonzero(clash(slice(None), partners))
        if not len(clashes):
            break
        for row, other in zip(clashes, rng.integers(len(partners), size=len(clashes)), strict=True):
            if not (clash(row, partners[other]) or clash(other, partners[row])):
                partners[[row, other]] = partners[[other, row]]
    return partners


def by_given(rows: NDArray[np.intp], keys: Keys | None) -> list[NDArray[np.intp]]:
    """The rows of each Z that many share, so that a new source suits its Z; and then the rest."""
    if keys is None:
        return [rows]
    _, kind, counts = np.unique(keys[rows], return_inverse=True, return_counts=True)
    kind[counts[kind] <= FEW_ROWS] = len(counts)
    order = kind.argsort(kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(kind[order])) + 1)


def shuffled(base: Corpus, seed: int, intact_share: float = 0.0) -> Corpus:
    """The same rows with other rows' sources, but for a random `intact_share` of them.

    A target keeps its given text.
    """
    rng, profile = np.random.default_rng(seed), base.profile
    usable = rng.permutation(np.flatnonzero(profile.usable))
    moved = usable[round(intact_share * len(usable)) :]
    partners = np.arange(len(base))
    for alike in by_given(moved, profile.text_keys.get("given")):
        keys = (profile.groups.units, profile.text_keys["source"], profile.text_keys["target"])
        units, source_keys, target_keys = (column[alike] for column in keys)
        partners[alike] = alike[new_partners(units, source_keys, target_keys, rng)]
    with tempfile.TemporaryFile() as file:  # so that only the sources' offsets are held
        sources = zip(base.column("source"), base.column("turns"), strict=True)
        sizes = np.fromiter((file.write(marshal.dumps(source)) for source in sources), np.int64)
        starts = sizes.cumsum() - sizes

        def source_of(row: int) -> tuple[str, str | None]:
            file.seek(starts[row])
            return marshal.loads(file.read(sizes[row]))

        def re_paired(batch: pa.RecordBatch, rows: NDArray[np.intp]) -> pa.RecordBatch:
            texts, turns = zip(*map(source_of, rows), strict=True)
            return with_columns(batch, source=texts, turns=turns)

        batches = partial(each_batch, spooled(starmap(re_paired, base.beside(partners))))
    groups = profile.groups.with_random_sources(marking(moved, len(base)))
    return replace(base.changed(batches, groups), name=f"{base.name}, shuffled")
