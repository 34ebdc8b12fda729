"""The two roles over one tokeniser as a scorer, and beam search from q(X|Y)."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from textmi.data.tokeniser import Tokeniser
from textmi.data.vocabularies import END_ID, UNKNOWN_ID
from textmi.models.batching import once_each
from textmi.models.seq2seq.network import Decoding
from textmi.models.seq2seq.role import Item, Role
from textmi.scorer import Example, ScorerInfo, TokenBits
from textmi.training.batch import batches_by_length

BATCH_HYPOTHESES = 256
COPYABLE_LENGTH_RATIO = 2
"""Of `max_tokens`. In the target's tokens, a source in another script is many times as long."""


@dataclass(frozen=True)
class Seq2SeqScorer:
    tokeniser: Tokeniser
    marginal: Role
    conditional: Role
    max_tokens: int

    @property
    def info(self) -> ScorerInfo:
        # The sequences of up to L tokens number less than 2 V^L.
        limit_bits = 1 + self.max_tokens * math.log2(self.tokeniser.target_size)
        signature = f"tokens:{self.tokeniser.signature}"
        return ScorerInfo(signature, limit_bits, may_round=self.conditional.may_round)

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        alone, informed = self.items(examples)
        conditional = self.conditional.bits(list(informed.values()))
        # q(X) scores each distinct target once, with each distinct given text.
        keys = [(examples[row].target, examples[row].given) for row in alone]
        marginal = once_each(self.marginal.bits, list(alone.values()), keys)
        results: list[TokenBits | None] = [None] * len(examples)
        for (row, item), bits_alone, bits in zip(
            informed.items(), marginal, conditional, strict=True
        ):
            text = examples[row].target
            ends = np.array([*self.tokeniser.target.ends(text, item.target), len(text)])
            results[row] = TokenBits(bits_alone, bits, ends, item.target.count(UNKNOWN_ID))
        return results

    def items(self, examples: Sequence[Example]) -> tuple[dict[int, Item], dict[int, Item]]:
        """What q(X) and q(X|Y) are to score, for each row that is within the length limit."""
        encoded = enumerate(self.tokeniser.encode(examples))
        fitting = {row: ids for row, ids in encoded if ids.length <= self.max_tokens}
        givens = self._copyable(self.marginal, [examples[row].given or "" for row in fitting])
        sources = self._copyable(self.conditional, [examples[row].source for row in fitting])
        alone, informed = {}, {}
        for (row, ids), given, source in zip(fitting.items(), givens, sources, strict=True):
            alone[row] = Item(ids.target, ids.read[: ids.given_length or 0], given)
            both = [*source, END_ID, *given] if self.marginal.reads_source else source
            informed[row] = Item(ids.target, ids.read, both, ids.given_length)
        return alone, informed

    def _copyable(self, role: Role, texts: Sequence[str]) -> list[list[int]]:
        if not (role.head and role.reads_source):
            return [[]] * len(texts)
        limit = COPYABLE_LENGTH_RATIO * self.max_tokens
        return [ids[:limit] for ids in self.tokeniser.target.encode(texts)]

    @torch.no_grad()
    def translate(self, examples: Sequence[Example], beam: int) -> list[str | None]:
        _, items = self.items([example._replace(target="") for example in examples])
        found = translations(
            lambda rows: self.conditional.start_decoding([items[row] for row in rows]),
            {row: len(item.source) for row, item in items.items() if examples[row].source},
            beam,
            BATCH_HYPOTHESES,
            self.max_tokens,
            self.conditional.device,
        )
        texts = {row: " ".join(self.tokeniser.target.decode(found[row]).split()) for row in found}
        return [texts.get(row) for row in range(len(examples))]


def translations(
    start: Callable[[list[int]], Decoding],
    source_lengths: Mapping[int, int],
    beam: int,
    batch_hypotheses: int,
    max_tokens: int,
    device: torch.device,
) -> dict[int, list[int]]:
    """By row, in batches of like length."""
    rows, lengths = (np.array([*part], int) for part in (source_lengths, source_lengths.values()))
    found: dict[int, list[int]] = {}
    for batch in batches_by_length(
        lengths, lengths, max_tokens=4000, max_pairs=max(1, batch_hypotheses // beam)
    ):
        own, longest = rows[batch].tolist(), np.minimum(max_tokens, 2 * lengths[batch] + 10)
        found |= zip(own, beam_search(start(own), beam, longest.tolist(), device), strict=True)
    return found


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
