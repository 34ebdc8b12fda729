"""Beam search from q(X|Y), on the plain model."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from textmi.model.batch import Batch, batches_by_length
from textmi.model.dropout import NO_DROPOUT
from textmi.model.reference import LayerState, Memory, Network, State
from textmi.model.scorer import LSTMScorer
from textmi.tokens.vocabulary import END_ID

BATCH_HYPOTHESES = 256


def translate(models: LSTMScorer, texts: Sequence[str], beam: int) -> list[str | None]:
    """None for a source that is empty or over the length limit."""
    network = models.conditional
    limit = network.config.max_tokens
    sources = models.tokeniser.encode_sources(texts)
    usable = np.array(
        [row for row, text in enumerate(texts) if text and len(sources[row]) <= limit], int
    )
    lengths = np.array([len(sources[row]) for row in usable], int)
    results: list[str | None] = [None] * len(texts)
    for batch in batches_by_length(
        lengths, lengths, max_tokens=4000, max_pairs=max(1, BATCH_HYPOTHESES // beam)
    ):
        rows = usable[batch]
        longest = [min(limit, 2 * len(sources[row]) + 10) for row in rows]
        found = beam_search(network, [sources[row] for row in rows], beam, longest)
        for row, ids in zip(rows, found, strict=True):
            results[row] = " ".join(models.tokeniser.target.decode(ids).split())
    return results


@torch.no_grad()
def beam_search(
    network: Network, sources: Sequence[list[int]], beam: int, max_tokens: Sequence[int]
) -> list[list[int]]:
    """For each source, the finished hypothesis with the best log-probability per token.

    A hypothesis that ends keeps its place in the beam, and the search stops when all have ended.
    """
    device, count = network.embedding.device, len(sources)
    memory = network.encode(Batch.of(sources, [[]] * count).to(device))
    owners = torch.arange(count, device=device).repeat_interleave(beam)
    memory = Memory(
        memory.states[owners],
        memory.values[owners],
        memory.padding[owners],
        _pick(memory.last, owners),
    )
    state = network.first_state(count * beam, memory)
    output = torch.zeros_like(state.upper.hidden)
    limits = torch.tensor(max_tokens, device=device)[owners]
    tokens = torch.full((count * beam, 1), END_ID, device=device)
    lengths = torch.zeros(count * beam, device=device)
    ended = lengths.bool()
    totals = torch.full((count, beam), -math.inf, device=device)
    totals[:, 0] = 0
    while not (ended | totals.flatten().isinf()).all():
        inputs = network.embed(tokens[:, -1], NO_DROPOUT.target)
        output, state = network.decode_step(inputs, output, state, memory)
        log_q = network.logits(output).log_softmax(-1)
        end_cost = log_q[:, END_ID].masked_fill(ended, 0)
        log_q[ended | (lengths >= limits)] = -math.inf
        log_q[:, END_ID] = end_cost
        lengths += ~ended
        candidates = totals.view(-1, 1) + log_q
        choices = (candidates / lengths[:, None]).view(count, -1).topk(beam).indices
        totals = candidates.view(count, -1).gather(1, choices)
        parents = owners * beam + choices.flatten() // network.target_size
        chosen = choices.flatten() % network.target_size
        tokens = torch.cat([tokens[parents], chosen[:, None]], dim=1)
        output, state, lengths = output[parents], _pick(state, parents), lengths[parents]
        ended = chosen == END_ID
    return [ids[: ids.index(END_ID)] for ids in tokens[::beam, 1:].tolist()]


def _pick(state: State, rows: Tensor) -> State:
    return State(*(LayerState(layer.hidden[rows], layer.cell[rows]) for layer in state))
