"""Each step's inputs. They follow from the seed and the step, so resuming needs no random state."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numpy.typing import NDArray

from textmi.training import devices
from textmi.training.batch import Batch, batches_by_length
from textmi.training.config import TrainingConfig
from textmi.training.devices import is_cuda
from textmi.training.graphs import LENGTH_MULTIPLE
from textmi.training.network import Noise, StepInputs, shard_of
from textmi.training.ranks import process_count, process_rank
from textmi.training.token_store import TokenisedSplit


class TrainingBatches:
    def __init__(self, split: TokenisedSplit, config: TrainingConfig, device: torch.device) -> None:
        self._split, self._config, self._device = split, config, device
        self.pairs = len(split)
        self.tokens = self.tokens_in(np.arange(len(split)))

    def tokens_in(self, rows: NDArray[np.intp]) -> int:
        return int(self._split.target_lengths[rows].sum(dtype=np.int64)) + len(rows)

    def batches(self, epoch: int) -> list[NDArray[np.intp]]:
        """Every epoch has the same number, since only ties and order are random."""
        return batches_by_length(
            self._split.source_lengths,
            self._split.target_lengths,
            max_tokens=self._config.batch_tokens,
            max_pairs=self._config.batch_pairs,
            min_pairs=self._config.batch_min_pairs,
            rng=np.random.default_rng([self._config.seed, epoch]),
        )

    def divisor(self, rows: NDArray[np.intp]) -> int:
        """A batch's loss times this is its nats."""
        config = self._config
        return self.tokens_in(rows) if config.loss_per == "token" else config.batch_tokens

    def steps(
        self,
        batches: Sequence[NDArray[np.intp]],
        first_step: int,
        draw_noise: Callable[[Batch, torch.Generator], Noise],
    ) -> Iterator[StepInputs]:
        config = self._config
        loaded = self._prefetched(batches) if is_cuda(self._device) else map(self._load, batches)
        generator = torch.Generator(self._device)
        for step, (rows, on_host) in enumerate(zip(batches, loaded, strict=True), first_step):
            batch = on_host.to(self._device)
            seed = np.random.SeedSequence([config.seed, step, 1]).generate_state(1)[0]
            noise = draw_noise(batch, generator.manual_seed(int(seed)))
            ranks = process_count()  # their gradients are averaged, so each weighs that much more
            inputs = StepInputs(batch, noise, batch.scored / self.divisor(rows))
            yield inputs if ranks == 1 else shard_of(inputs, process_rank(), ranks, ranks)

    def _load(self, rows: NDArray[np.intp]) -> Batch:
        graphed = self._config.gpu_path == "graphs" and is_cuda(self._device)
        return self._split.batch(rows, LENGTH_MULTIPLE if graphed else 1)

    def _prefetched(self, batches: Iterable[NDArray[np.intp]]) -> Iterator[Batch]:
        """Pinned, and one batch ahead of the device."""
        with ThreadPoolExecutor(
            1, initializer=devices.cuda.set_device, initargs=(self._device,)
        ) as pool:
            waiting = None
            for rows in batches:
                ready, waiting = waiting, pool.submit(lambda r: self._load(r).pin_memory(), rows)
                if ready:
                    yield ready.result()
            if waiting:
                yield waiting.result()
