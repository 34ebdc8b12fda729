"""Beam search from q(X|Y)."""

import math
from collections.abc import Sequence

import torch

from textmi.families.seq2seq.network import Decoding
from textmi.tokens.vocabulary import END_ID


@torch.no_grad()
def beam_search(
    decoding: Decoding, beam: int, max_tokens: Sequence[int], device: torch.device
) -> list[list[int]]:
    """For each source, the finished hypothesis with the best log-probability per token.

    A hypothesis that ends keeps its place in the beam, and the search stops when all have ended.
    """
    count = len(max_tokens)
    owners = torch.arange(count, device=device).repeat_interleave(beam)
    decoding.keep(owners)
    limits = torch.tensor(max_tokens, device=device)[owners]
    tokens = torch.full((count * beam, 1), END_ID, device=device)
    lengths = torch.zeros(count * beam, device=device)
    ended = lengths.bool()
    totals = torch.full((count, beam), -math.inf, device=device)
    totals[:, 0] = 0
    while not (ended | totals.flatten().isinf()).all():
        log_q = decoding.log_q(tokens)
        end_cost = log_q[:, END_ID].masked_fill(ended, 0)
        log_q[ended | (lengths >= limits)] = -math.inf
        log_q[:, END_ID] = end_cost
        lengths += ~ended
        candidates = totals.view(-1, 1) + log_q
        choices = (candidates / lengths[:, None]).view(count, -1).topk(beam).indices
        totals = candidates.view(count, -1).gather(1, choices)
        parents = owners * beam + choices.flatten() // log_q.shape[1]
        chosen = choices.flatten() % log_q.shape[1]
        tokens = torch.cat([tokens[parents], chosen[:, None]], dim=1)
        lengths = lengths[parents]
        decoding.keep(parents)
        ended = chosen == END_ID
    return [ids[: ids.index(END_ID)] for ids in tokens[::beam, 1:].tolist()]
