"""Scoring split among the processes that torchrun started."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch.distributed as dist

from textmi.scorer import Example, Scorer, ScorerInfo, TokenBits
from textmi.training.devices import process_count, process_rank


@dataclass(frozen=True)
class AcrossRanks:
    """Every rank calls it with the same pairs, scores its own share, and gets all the results."""

    scorer: Scorer

    @property
    def info(self) -> ScorerInfo:
        return self.scorer.info

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        count = process_count()
        shares: list[Any] = [None] * count
        dist.all_gather_object(shares, self.scorer.token_bits(examples[process_rank() :: count]))
        return [shares[row % count][row // count] for row in range(len(examples))]


def across_ranks(scorer: Scorer) -> Scorer:
    return AcrossRanks(scorer) if process_count() > 1 else scorer
