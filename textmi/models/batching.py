"""The one loop by which every network scores: run each batch, and put the results in order."""

from collections.abc import Callable, Hashable, Sequence
from itertools import chain
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from textmi.progress import progress_bar
from textmi.training.devices import (
    few_threads_beside,
    full_precision,
    in_halves,
    out_of_memory_means,
    side_by_side,
)

Item = TypeVar("Item")
Result = TypeVar("Result")


@torch.no_grad()
@full_precision()
def run_in_batches(
    work: Callable[[Sequence[Item]], list[Result]],
    items: Sequence[Item],
    batches: Sequence[NDArray[np.intp]],
    device: torch.device,
    *,
    remedy: str,
    is_thread_safe: bool = True,
    shows_progress: bool = True,
) -> list[Result]:
    """Return the result of `work` for each item. `batches` hold the items' numbers.

    A batch that does not fit in memory is halved. `remedy` is for one item that does not.
    """
    with (
        progress_bar("reading", "texts", total=len(items), disable=not shows_progress) as bar,
        out_of_memory_means(remedy),
        few_threads_beside(device),
    ):

        def run(rows: NDArray[np.intp]) -> list[Result]:
            results = in_halves(work, [items[row] for row in rows])
            bar.update(len(rows))
            return results

        by_batch = side_by_side(run, batches, device) if is_thread_safe else map(run, batches)
        by_row = dict(zip(chain(*batches), chain(*by_batch), strict=True))
    return [by_row[row] for row in range(len(items))]


def once_each(
    score: Callable[[Sequence[Item]], Sequence[Result]],
    items: Sequence[Item],
    keys: Sequence[Hashable],
) -> list[Result]:
    """Return `score(items)`, having scored only one of the items that share a key."""
    distinct = dict(zip(keys, items, strict=True))
    by_key = dict(zip(distinct, score(list(distinct.values())), strict=True))
    return [by_key[key] for key in keys]
