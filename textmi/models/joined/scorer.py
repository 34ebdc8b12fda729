"""The two joined roles as a scorer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from textmi.models.batching import once_each
from textmi.models.joined.role import JoinedRole
from textmi.models.seq2seq.scorer import translations
from textmi.scorer import Example, MemberInfo, ScorerInfo, TokenBits

BATCH_HYPOTHESES = 64


@dataclass(frozen=True)
class JoinedScorer:
    marginal: JoinedRole
    conditional: JoinedRole
    member_names: Sequence[str]

    @property
    def info(self) -> ScorerInfo:
        shares = self.marginal.join.shares.tolist(), self.conditional.join.shares.tolist()
        members = (*map(MemberInfo, self.member_names, *shares),)
        of_base = self.conditional.pretrained.info
        may_round = of_base.may_round or any(role.may_round for role in self.conditional.scratch)
        return replace(of_base, members=members, may_round=may_round)

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        fitting = [*self.marginal.tokens.items(examples)]
        # q(X) scores each distinct target once, with each distinct given text.
        alone = [item for _, _, item, _ in fitting]
        marginal = once_each(self.marginal.bits, alone, keys=[item.pretrained for item in alone])
        conditional = self.conditional.bits([informed for *_, informed in fitting])
        results: list[TokenBits | None] = [None] * len(examples)
        for (row, frame, _, _), (bits_alone, totals_alone), (bits, totals) in zip(
            fitting, marginal, conditional, strict=True
        ):
            by_member = [*zip(totals_alone, totals, strict=True)]
            results[row] = TokenBits(bits_alone, bits, frame.ends, total_bits_by_member=by_member)
        return results

    @torch.no_grad()
    def translate(self, examples: Sequence[Example], beam: int) -> list[str | None]:
        role, tokens = self.conditional, self.conditional.tokens
        found = tokens.items([example._replace(target="") for example in examples])
        items = {row: informed for row, _, _, informed in found if examples[row].source}
        ranks = translations(
            lambda rows: role.start_decoding([items[row] for row in rows]),
            {row: len(item.pretrained[0]) for row, item in items.items()},
            beam,
            BATCH_HYPOTHESES,
            tokens.max_tokens,
            role.device,
        )
        texts = {row: " ".join(tokens.decode(own).split()) for row, own in ranks.items()}
        return [texts.get(row) for row in range(len(examples))]
