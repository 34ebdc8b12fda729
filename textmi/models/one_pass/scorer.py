"""The finished model as a scorer of new pairs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from textmi.errors import TextmiError
from textmi.models.batching import once_each
from textmi.models.counts.arrays import Ragged
from textmi.models.counts.head import Evidence, Head, Judged
from textmi.models.counts.model import Counts, Opinion
from textmi.models.one_pass.opinion import Forecasts, PretrainedOpinion
from textmi.models.one_pass.tokens import Encoded, Tokens
from textmi.models.pretrained.decoding import Continuing
from textmi.models.pretrained.packing import Item
from textmi.models.pretrained.reading import TargetCosts
from textmi.models.seq2seq.scorer import translations
from textmi.scorer import (
    CONDITIONAL,
    MARGINAL,
    ROLES,
    UNSEEN_LABEL,
    Example,
    MemberInfo,
    ScorerInfo,
    TokenBits,
)
from textmi.training.devices import full_precision

BATCH_HYPOTHESES = 64


def info_of(tokens: Tokens, may_round: bool) -> ScorerInfo:
    info = ScorerInfo("tokens:words")
    if tokens.base:
        info = TargetCosts(tokens.base, may_round=may_round).info
    if tokens.labels:
        return replace(
            info,
            signature=f"{info.signature}|labels:{len(tokens.labels)}",
            max_sequence_bits=math.log2(len(tokens.labels)),
            labels=tuple(tokens.labels),
        )
    return replace(info, members=(MemberInfo(Path(tokens.base.name).name),) if tokens.base else ())


def as_token_bits(
    tokens: Tokens, encoded: Encoded, judged: Mapping[str, Judged]
) -> list[TokenBits]:
    """Return the bits of each row that was encoded."""
    targets, marginal, conditional = encoded.pairs.targets, judged[MARGINAL], judged[CONDITIONAL]
    all_bits = []
    for start, length, ends in zip(
        targets.starts.tolist(), targets.lengths.tolist(), encoded.ends, strict=True
    ):
        steps = slice(start, start + length)
        bits = TokenBits(marginal.bits[steps], conditional.bits[steps], ends)
        if tokens.labels:  # once the label is known, its end is certain
            # With nothing to read, q(X) can be no better than the labels' frequencies.
            alone = bits.marginal if encoded.pairs.given else marginal.prior_bits[steps]
            bits = TokenBits(
                np.append(alone, 0),
                np.append(bits.conditional, 0),
                ends.repeat(2),
                predicted=tokens.labels[conditional.likeliest[start]],
            )
        elif tokens.base:
            of_base = marginal.prior_bits[steps].sum(), conditional.prior_bits[steps].sum()
            bits = replace(bits, total_bits_by_member=[of_base])
        all_bits.append(bits)
    return all_bits


def opinions_of(tokens: Tokens, forecasts: Mapping[str, Forecasts]) -> dict[str, Opinion | None]:
    """Where the pretrained model does not read the source, its q(X) serves both roles."""
    by_role = {MARGINAL: forecasts.get(MARGINAL)}
    by_role[CONDITIONAL] = forecasts.get(CONDITIONAL, by_role[MARGINAL])
    return {
        role: None if each is None else PretrainedOpinion(each, tokens.outputs_on_host)
        for role, each in by_role.items()
    }


@dataclass(frozen=True)
class OnePassScorer:
    tokens: Tokens
    tuned: Mapping[str, TargetCosts]
    """The pretrained model in each role in which it was tuned."""
    learned_pairs: int
    counts: Counts
    heads: Mapping[str, Head]

    @property
    def info(self) -> ScorerInfo:
        return info_of(self.tokens, any(model.may_round for model in self.tuned.values()))

    @torch.no_grad()
    @full_precision()
    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        labels = set(self.tokens.labels)
        rows = [row for row, e in enumerate(examples) if not labels or e.target in labels]
        results: list[TokenBits | None] = [UNSEEN_LABEL] * len(examples)
        for row in rows:
            results[row] = None
        encoded = self.tokens.encode([examples[row] for row in rows])
        if not len(encoded.rows):
            return results
        forecasts = {role: self._forecasts(role, encoded.items[role]) for role in self.tuned}
        chunks = self.counts.evidence(encoded.pairs, opinions_of(self.tokens, forecasts))
        parts = [{role: self.heads[role].judge(each[role]) for role in ROLES} for each in chunks]
        judged = {role: Judged.joined([part[role] for part in parts]) for role in ROLES}
        for place, bits in zip(
            encoded.rows, as_token_bits(self.tokens, encoded, judged), strict=True
        ):
            results[rows[place]] = bits
        return results

    def _forecasts(self, role: str, items: Sequence[Item]) -> Forecasts:
        model = self.tuned[role]

        def of_batch(batch: Sequence[Item]) -> list[Forecasts]:
            forecasts = self.tokens.output_layer.forecast(model.states(batch), self.learned_pairs)
            return forecasts.on_host().split(batch)

        def of_distinct(distinct: Sequence[Item]) -> list[Forecasts]:
            return model.by_batch(of_batch, distinct, distinct)

        return Forecasts.joined(once_each(of_distinct, items, keys=items))

    @torch.no_grad()
    @full_precision()
    def translate(self, examples: Sequence[Example], beam: int) -> list[str | None]:
        if self.tokens.labels:
            raise TextmiError("A run on labels cannot translate. Its scores have `predicted`.")
        encoded = self.tokens.encode([example._replace(target="") for example in examples])
        lengths = encoded.pairs.source.tokens.lengths
        rows = encoded.rows.tolist()
        by_place = translations(
            lambda places: _Decoding(self, encoded, places),
            {place: int(lengths[place]) for place, row in enumerate(rows) if examples[row].source},
            beam,
            BATCH_HYPOTHESES,
            self.tokens.max_tokens,
            torch.device("cpu"),
        )
        texts: list[str | None] = [None] * len(examples)
        for place, numbers in by_place.items():
            text = encoded.vocabulary.decode(_swapped(torch.tensor(numbers), encoded).tolist())
            texts[rows[place]] = " ".join(
                self.tokens.spelling.casing.shown(Example("", text)).target.split()
            )
        return texts


def _swapped(numbers: Tensor, encoded: Encoded) -> Tensor:
    """The search takes token 0 for the end, so that changes places with the vocabulary's own."""
    end = encoded.vocabulary.end or 0
    return torch.where(numbers == 0, end, torch.where(numbers == end, 0, numbers)).long()


class _Decoding:
    """Only a step's candidates, and the end, can be chosen."""

    def __init__(self, scorer: OnePassScorer, encoded: Encoded, places: list[int]) -> None:
        self._scorer, self._encoded, self._places = scorer, encoded, np.array(places)
        self._pretrained = None
        for role in scorer.tuned.keys() & {CONDITIONAL} or scorer.tuned:
            read = [encoded.items[role][place][0] for place in places]
            self._pretrained = Continuing(scorer.tuned[role], read)

    def log_q(self, tokens: Tensor) -> Tensor:
        scorer, (count, length) = self._scorer, tokens.shape
        ended = _swapped(tokens.roll(-1, 1), self._encoded)
        targets = Ragged(ended.flatten().numpy(), np.full(count, length))
        pairs = replace(self._encoded.pairs.select(self._places), targets=targets)
        opinion = None
        if self._pretrained:
            device = self._pretrained.states.device
            self._pretrained.logits(ended[:, -2].to(device) if length > 1 else None)
            states = self._pretrained.states
            last = scorer.tokens.output_layer.forecast(states, scorer.learned_pairs).on_host()
            # Only the last step is wanted, and no step's evidence holds another's forecast.
            opinion = PretrainedOpinion(last.select(targets.rows), scorer.tokens.outputs_on_host)
        chunks = scorer.counts.evidence(pairs, {CONDITIONAL: opinion})
        evidence = Evidence.joined([each[CONDITIONAL] for each in chunks])
        evidence = evidence.select(torch.arange(count) * length + length - 1)
        of_choices, is_token = scorer.heads[CONDITIONAL](evidence), evidence.tokens >= 0
        rows = torch.repeat_interleave(evidence.sizes)[is_token]
        log_q = torch.full((count, pairs.vocabulary_size), -math.inf)
        log_q[rows, _swapped(evidence.tokens[is_token], self._encoded)] = of_choices[is_token]
        log_q[:, 0] = -evidence.nats(of_choices)
        return log_q

    def keep(self, rows: Tensor) -> None:
        self._places = self._places[rows.numpy()]
        if self._pretrained:
            self._pretrained.keep(rows.to(self._pretrained.states.device))
