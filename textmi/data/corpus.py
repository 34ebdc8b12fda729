"""Corpora made from other corpora, without copying them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmi.io.rows import Reader, Row, View


def subset(base: Reader, chosen: NDArray[np.bool_], name: str = "") -> Reader:
    return View(base, lambda: compress(base, chosen), name)


def with_skips(base: Reader, marked: NDArray[np.bool_], reason: str) -> Reader:
    def rows() -> Iterator[Row]:
        for row, skip in zip(base, marked, strict=True):
            yield row._replace(skipped=reason) if skip else row

    return View(base, rows)


def reversed_pairs(base: Reader) -> Reader:
    return View(base, lambda: (row._replace(source=row.target, target=row.source) for row in base))


def with_options(base: Reader, **changes: Any) -> Reader:
    view = View(base, base.__iter__)
    view.options = replace(base.options, **changes)
    return view


def without_groups(base: Reader) -> Reader:
    return View(base, lambda: (row._replace(group=None) for row in base))


def random_rows(rows: NDArray[np.bool_], count: int) -> NDArray[np.bool_]:
    """A fixed random choice of at most `count` of the marked rows."""
    marked = np.flatnonzero(rows)
    chosen = np.zeros_like(rows)
    chosen[np.random.default_rng(0).choice(marked, min(count, len(marked)), replace=False)] = True
    return chosen
