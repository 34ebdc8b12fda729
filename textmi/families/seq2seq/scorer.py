"""The two roles over one tokeniser, behind the seam."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from textmi.families.seq2seq.beam import beam_search
from textmi.families.seq2seq.role import Item, Role
from textmi.seam import Background, Example, TokenBits
from textmi.tokens.batch import batches_by_length
from textmi.tokens.tokeniser import Tokeniser
from textmi.tokens.vocabulary import END_ID, UNKNOWN_ID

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
    def background(self) -> Background:
        # The sequences of up to L tokens number less than 2 V^L.
        limit_bits = 1 + self.max_tokens * math.log2(self.tokeniser.target_size)
        return Background(f"tokens:{self.tokeniser.signature}", limit_bits)

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        alone, informed = self.items(examples)
        conditional = self.conditional.bits(list(informed.values()))
        # q(X) scores each distinct target once, with each distinct given text.
        distinct = {examples[row][1:]: item for row, item in alone.items()}
        marginal = dict(zip(distinct, self.marginal.bits(list(distinct.values())), strict=True))
        results: list[TokenBits | None] = [None] * len(examples)
        for (row, (ids, *_)), costs in zip(informed.items(), conditional, strict=True):
            text = examples[row].target
            ends = np.array([*self.tokeniser.target.ends(text, ids), len(text)])
            results[row] = TokenBits(
                marginal[examples[row][1:]], costs, ends, ids.count(UNKNOWN_ID)
            )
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
        usable = np.array([row for row in items if examples[row].source], int)
        lengths = np.array([len(items[row].source) for row in usable], int)
        results: list[str | None] = [None] * len(examples)
        for batch in batches_by_length(
            lengths, lengths, max_tokens=4000, max_pairs=max(1, BATCH_HYPOTHESES // beam)
        ):
            decoding = self.conditional.start_decoding([items[row] for row in usable[batch]])
            longest = np.minimum(self.max_tokens, 2 * lengths[batch] + 10).tolist()
            found = beam_search(decoding, beam, longest, self.conditional.device)
            for row, target in zip(usable[batch], found, strict=True):
                results[row] = " ".join(self.tokeniser.target.decode(target).split())
        return results
