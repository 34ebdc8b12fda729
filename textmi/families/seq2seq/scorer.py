"""The trained pair of networks, behind the seam."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from textmi.devices import out_of_memory_means, process_count, process_rank, sum_over_processes
from textmi.errors import option
from textmi.families.seq2seq.beam import beam_search
from textmi.families.seq2seq.network import Seq2Seq
from textmi.seam import CONDITIONAL, Background, Pair, TokenBits
from textmi.tokens.batch import Batch, batches_by_length
from textmi.tokens.store import TokenisedSplit
from textmi.tokens.tokeniser import Tokeniser
from textmi.tokens.vocabulary import UNKNOWN_ID

BATCH_HYPOTHESES = 256
SCORING_BATCH_TOKENS = 3000
SCORING_BATCH_PAIRS = 256


def scoring_batches(
    source_lengths: NDArray[np.integer], target_lengths: NDArray[np.integer]
) -> list[NDArray[np.intp]]:
    return batches_by_length(
        source_lengths,
        target_lengths,
        max_tokens=SCORING_BATCH_TOKENS,
        max_pairs=SCORING_BATCH_PAIRS,
    )


@torch.no_grad()
def batch_bits(network: Seq2Seq, batch: Batch, conditional: bool) -> NDArray[np.float64]:
    """(T, B), in full precision on any device."""
    with out_of_memory_means(
        f"Score with {option('device', 'cpu')}, or train with a lower max_tokens or width."
    ):
        nats = network.nats(batch.to(network.embedding.device), conditional)
    return nats.cpu().double().numpy() / math.log(2)


def sequence_bits(
    network: Seq2Seq, sources: Sequence[list[int]], targets: Sequence[list[int]], conditional: bool
) -> list[NDArray[np.float64]]:
    """Each target's bits by token, its end included."""
    lengths = (np.array([len(ids) for ids in side], int) for side in (sources, targets))
    bits = {}
    for rows in scoring_batches(*lengths):
        batch = Batch.of([sources[row] for row in rows], [targets[row] for row in rows])
        for row, column in zip(rows, batch_bits(network, batch, conditional).T, strict=True):
            bits[row] = column[: len(targets[row]) + 1]
    return [bits[row] for row in range(len(targets))]


def mean_bits(network: Seq2Seq, split: TokenisedSplit, role: str) -> float:
    """SQXENT: the split's negative log-likelihood over its number of sequences."""
    batches = scoring_batches(split.source_lengths, split.target_lengths)
    bits = sum(
        batch_bits(network, Batch.of(*split.ids(rows)), role == CONDITIONAL).sum()
        for rows in batches[process_rank() :: process_count()]
    )
    return sum_over_processes(float(bits))[0] / len(split)


@dataclass(frozen=True)
class Seq2SeqScorer:
    tokeniser: Tokeniser
    marginal: Seq2Seq
    conditional: Seq2Seq
    max_tokens: int

    @property
    def background(self) -> Background:
        # The sequences of up to L tokens number less than 2 V^L.
        limit_bits = 1 + self.max_tokens * math.log2(self.tokeniser.target_size)
        return Background(f"tokens:{self.tokeniser.signature}", limit_bits)

    def token_bits(self, pairs: Sequence[Pair]) -> list[TokenBits | None]:
        sources = self.tokeniser.encode_sources([source for source, _ in pairs])
        targets = self.tokeniser.target.encode([target for _, target in pairs])
        limit = self.max_tokens
        rows = [r for r in range(len(pairs)) if max(len(sources[r]), len(targets[r])) <= limit]
        conditional = sequence_bits(
            self.conditional, [sources[r] for r in rows], [targets[r] for r in rows], True
        )
        # q(X) is given no sources, and scores each distinct target once.
        distinct = {pairs[row][1]: targets[row] for row in rows}
        costs = sequence_bits(self.marginal, [[]] * len(distinct), list(distinct.values()), False)
        marginal = dict(zip(distinct, costs, strict=True))
        results: list[TokenBits | None] = [None] * len(pairs)
        for row, given_source in zip(rows, conditional, strict=True):
            text, ids = pairs[row][1], targets[row]
            ends = np.append(self.tokeniser.target.ends(text, ids), len(text))
            results[row] = TokenBits(marginal[text], given_source, ends, ids.count(UNKNOWN_ID))
        return results

    @torch.no_grad()
    def translate(self, sources: Sequence[str], beam: int) -> list[str | None]:
        limit, device = self.max_tokens, self.conditional.embedding.device
        ids = self.tokeniser.encode_sources(sources)
        usable = np.flatnonzero(
            [bool(text) and len(ids[r]) <= limit for r, text in enumerate(sources)]
        )
        lengths = np.array([len(ids[row]) for row in usable], int)
        results: list[str | None] = [None] * len(sources)
        for batch in batches_by_length(
            lengths, lengths, max_tokens=4000, max_pairs=max(1, BATCH_HYPOTHESES // beam)
        ):
            rows = usable[batch]
            padded = Batch.of([ids[row] for row in rows], [[]] * len(rows)).to(device)
            longest = [min(limit, 2 * len(ids[row]) + 10) for row in rows]
            found = beam_search(self.conditional.start_decoding(padded), beam, longest, device)
            for row, target in zip(rows, found, strict=True):
                results[row] = " ".join(self.tokeniser.target.decode(target).split())
        return results
