"""What the texts at hand say for each token that they hold, at each step of the target.

Shapes: B pairs, T steps, J positions of a text to copy from, and C candidates: the distinct tokens
of a pair. Step t's evidence depends on no target token from t on.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from textmi.data.vocabularies import END_ID
from textmi.training.batch import Ids, padded
from textmi.training.devices import to_device

DEPTHS = (1, 2, 4, 8)
"""A position matches a step at depth d if the d tokens before each are the same."""
RECENT_TOKENS = 20
NEARBY_TOKENS = 8
OWN_FEATURES = (len(DEPTHS) + 2, len(DEPTHS) + 2)
"""For each candidate, and for the step as a whole."""
SOURCE_FEATURES = (len(DEPTHS) + 2, len(DEPTHS) + 3)
_HASH_MULTIPLE = 0x2545F4914F6CDD1D


class Evidence(NamedTuple):
    by_candidate: Tensor  # (B, T, C, features)
    by_step: Tensor  # (B, T, features)
    present: Tensor  # (B, T, C): the candidate has occurred, and so can be copied


class Text(NamedTuple):
    slots: Tensor  # (B, J): each token's place among the candidates
    real: Tensor  # (B, J): False for padding
    contexts: Tensor  # (depths, B, J): a hash of the tokens before each position

    @classmethod
    def of(cls, texts: Sequence[Ids], candidates: Tensor) -> Self:
        tokens, lengths = (to_device(part, candidates.device) for part in padded(texts))
        tokens = tokens.t().contiguous()
        # The start of a text reads as any number of ends, so a copy from the start matches fully.
        contexts = [_delayed(tokens, 1)]
        for depth in DEPTHS[:-1]:
            multiple = _HASH_MULTIPLE + 2 * depth
            contexts.append(contexts[-1] + _delayed(contexts[-1], depth) * multiple)
        real = torch.arange(tokens.shape[1], device=tokens.device) < lengths[:, None]
        return cls(torch.searchsorted(candidates, tokens), real, torch.stack(contexts))


def _delayed(values: Tensor, steps: int) -> Tensor:
    return torch.nn.functional.pad(values, (steps, 0), value=END_ID)[:, :-steps]


@dataclass(frozen=True)
class Texts:
    """A batch of targets, with the sources in the target's own tokens where a role reads any."""

    candidates: Tensor  # (B, C), ascending. The last is repeated as padding, and never present
    target: Text
    source: Text | None
    real_steps: tuple[Tensor, Tensor]
    """The pair and the step of each target token. Picking by a mask would wait for the device."""

    @classmethod
    def of(
        cls, sources: Sequence[Ids] | None, targets: Sequence[Ids], device: torch.device
    ) -> Self:
        beside = [[]] * len(targets) if sources is None else sources
        distinct = [sorted({END_ID, *y, *x}) for y, x in zip(beside, targets, strict=True)]
        most = max(map(len, distinct))
        table = np.array([ids + ids[-1:] * (most - len(ids)) for ids in distinct], np.int64)
        candidates = to_device(torch.from_numpy(table), device)
        source = None if sources is None else Text.of(sources, candidates)
        lengths = torch.tensor([len(target) + 1 for target in targets])
        is_real = torch.arange(int(lengths.max())) < lengths[:, None]
        pairs, steps = to_device(is_real.nonzero().T, device)
        return cls(candidates, Text.of(targets, candidates), source, (pairs, steps))

    def evidence(self, steps: slice) -> Evidence:
        places = torch.arange(self.target.slots.shape[1], device=self.candidates.device)
        age = places[steps, None] - places
        earlier = (age > 0).expand(len(self.candidates), -1, -1)
        recent = (-age.clamp(min=0) / RECENT_TOKENS).exp() * earlier
        own = self._counts(
            self.target, [earlier, *self._matches(self.target, steps, earlier), recent]
        )
        if self.source is None:
            return Evidence(own.log1p(), own.sum(2).log1p(), own[..., 0] > 0)
        real = self.source.real[:, None]
        nearby, related = self._trail(self.source, steps)
        everywhere = real.expand_as(nearby)
        weights = [everywhere, *self._matches(self.source, steps, real), nearby * real]
        found = self._counts(self.source, weights)
        counts = torch.cat([own, found], -1)
        by_step = torch.cat([counts.sum(2).log1p(), related[..., None]], -1)
        return Evidence(counts.log1p(), by_step, own[..., 0] + found[..., 0] > 0)

    def _matches(self, text: Text, steps: slice, allowed: Tensor) -> Tensor:
        """(depths, B, T, J)"""
        return (self.target.contexts[:, :, steps, None] == text.contexts[:, :, None]) & allowed

    def _counts(self, text: Text, weights: list[Tensor]) -> Tensor:
        """(B, T, C, features): each weighting of the positions, summed for each candidate."""
        stacked = torch.stack([part.float() for part in weights], -1)
        counts = stacked.new_zeros(*stacked.shape[:2], self.candidates.shape[1], len(weights))
        return counts.scatter_add_(2, text.slots[:, None, :, None].expand_as(stacked), stacked)

    def _trail(self, source: Text, steps: slice) -> tuple[Tensor, Tensor]:
        """Where the target has lately agreed with the source (B, T, J), and how often (B, T)."""
        # From far enough back that each of `steps` has all of its recent ones.
        first, stop, _ = steps.indices(self.target.slots.shape[1])
        start = max(0, first - NEARBY_TOKENS)
        agree = self._matches(source, slice(start, stop), source.real[:, None])[0].float()
        agree /= agree.sum(2, keepdim=True).clamp(min=1)  # a frequent token points nowhere
        pool = torch.nn.functional.avg_pool2d
        reach = (NEARBY_TOKENS, 1, NEARBY_TOKENS, 0)
        window = (NEARBY_TOKENS + 1, NEARBY_TOKENS + 2)
        spread = torch.nn.functional.pad(agree, reach)
        nearby = pool(pool(spread, (window[0], 1), 1), (1, window[1]), 1) * (window[0] * window[1])
        bigrams = source.contexts[1].masked_fill(~source.real, 0).sort().values
        own = self.target.contexts[1].contiguous()
        shared = bigrams.gather(1, torch.searchsorted(bigrams, own).clamp(max=bigrams.shape[1] - 1))
        places = torch.arange(own.shape[1], device=own.device)
        related = 4 * ((shared == own).cumsum(1) - 1) / (places + 4)
        return nearby[:, first - start :], related[:, steps]
