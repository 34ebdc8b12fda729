"""Each step's inputs. They follow from the seed and the step, so resuming needs no random state."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from textmi.config import Config
from textmi.devices import process_count, process_rank
from textmi.model.batch import Batch, batches_by_length
from textmi.model.dropout import Dropout
from textmi.tokens.store import StoredSplit
from textmi.training.graphs import LENGTH_MULTIPLE, flatten_inputs, unflatten_inputs


class StepInputs(NamedTuple):
    batch: Batch
    dropout: Dropout
    shares: Tensor
    """(T, B): each token's weight in the loss."""
    divisor: int
    """The loss times this is the batch's nats."""


class Feed:
    def __init__(self, split: StoredSplit, config: Config, device: torch.device) -> None:
        self._split, self._config, self._device = split, config, device
        self._rows = np.flatnonzero(split.skip_codes == 0)
        self.pairs = len(self._rows)
        self.tokens = self.tokens_in(self._rows)

    def tokens_in(self, rows: NDArray[np.intp]) -> int:
        return int(self._split.target_lengths[rows].sum(dtype=np.int64)) + len(rows)

    def batches(self, epoch: int) -> list[NDArray[np.intp]]:
        """Every epoch has the same number, since only ties and order are random."""
        batches = batches_by_length(
            self._split.source_lengths[self._rows],
            self._split.target_lengths[self._rows],
            max_tokens=self._config.batch_tokens,
            max_pairs=self._config.batch_pairs,
            min_pairs=self._config.batch_min_pairs,
            rng=np.random.default_rng([self._config.seed, epoch]),
        )
        return [self._rows[batch] for batch in batches]

    def steps(self, batches: Sequence[NDArray[np.intp]], first_step: int) -> Iterator[StepInputs]:
        config = self._config
        loaded = (
            self._prefetched(batches) if self._device.type == "cuda" else map(self._load, batches)
        )
        generator = torch.Generator(self._device)
        for step, (rows, on_host) in enumerate(zip(batches, loaded, strict=True), first_step):
            batch = on_host.to(self._device)
            seed = np.random.SeedSequence([config.seed, step, 1]).generate_state(1)[0]
            dropout = Dropout.draw(
                batch, config.width, config.dropout, generator.manual_seed(int(seed))
            )
            divisor = self.tokens_in(rows) if config.loss_per == "token" else config.batch_tokens
            inputs = (batch, dropout, batch.scored / divisor)
            yield StepInputs(*rank_share(*inputs, process_rank(), process_count()), divisor)

    def _load(self, rows: NDArray[np.intp]) -> Batch:
        return Batch.of(*self._split.ids(rows), LENGTH_MULTIPLE if self._config.gpu_graphs else 1)

    def _prefetched(self, batches: Iterable[NDArray[np.intp]]) -> Iterator[Batch]:
        """Pinned, and one batch ahead of the device."""
        with ThreadPoolExecutor(
            1, initializer=torch.cuda.set_device, initargs=(self._device,)
        ) as pool:
            waiting = None
            for rows in batches:
                ready, waiting = waiting, pool.submit(lambda r: self._load(r).pin_memory(), rows)
                if ready:
                    yield ready.result()
            if waiting:
                yield waiting.result()


def rank_share(
    batch: Batch, dropout: Dropout, shares: Tensor, rank: int, ranks: int
) -> tuple[Batch, Dropout, Tensor]:
    """This rank's pairs, weighted so that the ranks' mean gradient is the whole batch's."""
    if ranks == 1:
        return batch, dropout, shares
    has_pairs = rank < shares.shape[1]
    # A rank with none must still take part, so it works on the first pair with no weight.
    columns = slice(rank, None, ranks) if has_pairs else slice(1)
    return unflatten_inputs(
        [
            None if part is None else part[columns] if part.dim() == 1 else part[:, columns]
            for part in flatten_inputs(batch, dropout, shares * (ranks if has_pairs else 0))
        ]
    )
