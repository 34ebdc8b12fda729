"""A first state for the decoder from the product of two texts' summaries.

Attention averages over positions, so it can hardly discover what neither Y nor Z says alone.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from textmi.training.batch import Batch


class Interaction(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_given = nn.Linear(3 * width, width)
        self.from_source = nn.Linear(3 * width, width)
        self.to_cell = nn.Linear(width, width, bias=False)
        nn.init.zeros_(self.to_cell.weight)

    def forward(self, states: Tensor, batch: Batch) -> Tensor:
        """The upper layer's cell (B, W), from the encoder's `states` (B, S, W).

        q(X|Z) has this path too, with a constant in place of the source's summary.
        """
        given_ends = batch.source_lengths if batch.given_lengths is None else batch.given_lengths
        given = _summary(states, torch.zeros_like(given_ends), given_ends)
        source = torch.ones_like(given)
        if batch.given_lengths is not None:
            source = _summary(states, given_ends, batch.source_lengths)
        both = self.from_given(given).tanh() * self.from_source(source).tanh()
        return self.to_cell(both)


def _summary(states: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
    """(B, 3W): a text's first, mean and last state, each at one scale."""
    places = torch.arange(states.shape[1], device=states.device)
    starts, ends = starts[:, None], ends[:, None]
    picks = torch.stack(
        [places == starts, (places >= starts) & (places < ends), places == ends - 1], 1
    )
    return layer_norm(picks.to(states.dtype) @ states, states.shape[-1:]).flatten(1)
