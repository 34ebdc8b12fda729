"""Corpora made from other corpora, without copying them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmi.corpus.rows import Corpus, Row


class View(Corpus):
    def __init__(self, base: Corpus, rows: Callable[[], Iterable[Row]], name: str = "") -> None:
        super().__init__(name or base.name, base.options, base.paths)
        self.notices = base.notices
        self.text_names = base.text_names
        self._rows = rows

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows())


def subset(base: Corpus, chosen: NDArray[np.bool_], name: str = "") -> Corpus:
    return View(base, lambda: compress(base, chosen), name)


def with_skips(base: Corpus, marked: NDArray[np.bool_], reason: str) -> Corpus:
    def rows() -> Iterator[Row]:
        for row, skip in zip(base, marked, strict=True):
            yield row._replace(skipped=reason) if skip else row

    return View(base, rows)


def reversed_pairs(base: Corpus) -> Corpus:
    return View(base, lambda: (row._replace(source=row.target, target=row.source) for row in base))


def with_options(base: Corpus, **changes: Any) -> Corpus:
    view = View(base, base.__iter__)
    view.options = replace(base.options, **changes)
    return view


def without_groups(base: Corpus) -> Corpus:
    return View(base, lambda: (row._replace(group=None) for row in base))


def random_rows(rows: NDArray[np.bool_], count: int) -> NDArray[np.bool_]:
    """A fixed random choice of at most `count` of the marked rows."""
    marked = np.flatnonzero(rows)
    chosen = np.zeros_like(rows)
    chosen[np.random.default_rng(0).choice(marked, min(count, len(marked)), replace=False)] = True
    return chosen


def regrouped(base: Corpus, word: str) -> Corpus:
    """By the column named `word`, if the corpus has one. Otherwise with no groups at all."""
    view = View(base, lambda: (row._replace(group=_cell(row, word)) for row in base))
    view.options = replace(base.options, group=word)
    return view


def _cell(row: Row, name: str) -> str | None:
    return None if row.fields.get(name) is None else str(row.fields[name])
