"""A scorer: examples in; per-token bits under q(X) and q(X|Y) out.

Scoring and filters know only this, so a trained network, a pretrained model and a generator's
exact probabilities are interchangeable.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from textmi.errors import Notice


class Example(NamedTuple):
    source: str
    target: str
    given: str | None = None
    """Z, which both roles see."""
    turns: str | None = None
    """Of a source that is a conversation: the JSON list of its turns' `role` and `content`."""


Pair = tuple[str, str]
"""A source, then its target."""
MARGINAL, CONDITIONAL = ROLES = ("marginal", "conditional")
"""q(X) and q(X|Y); or, with a given text, q(X|Z) and q(X|Y,Z)."""
History = list[dict[str, float]]
"""For each epoch: `epoch`, and `train_ROLE_bits` and `valid_ROLE_bits` a pair for each role."""


@dataclass(frozen=True)
class TokenBits:
    """One target's tokens. The last is the end of the sequence."""

    marginal: NDArray[np.floating]
    """-log2 q(token | earlier tokens)"""
    conditional: NDArray[np.floating]
    """-log2 q(token | earlier tokens, source)"""
    ends: NDArray[np.integer]
    """The offset in the target, in characters, at which each token ends."""
    unknown_tokens: int = 0
    predicted: str | None = None
    """Of a closed set of targets, the one that q(X|Y) finds most likely."""
    total_bits_by_seed: Sequence[tuple[float, float]] = ()
    """Where these bits are the mean of several trainings'."""
    total_bits_by_member: Sequence[tuple[float, float]] = ()
    """Where they are the joint work of several models: each one's alone."""

    def __bool__(self) -> bool:
        return len(self.ends) > 0

    @property
    def total_bits(self) -> tuple[float, float]:
        """The whole target's cost under q(X), and under q(X|Y)."""
        return sum(self.marginal.tolist()), sum(self.conditional.tolist())

    @property
    def pmi_bits(self) -> float:
        marginal, conditional = self.total_bits
        return marginal - conditional


UNSEEN_LABEL = TokenBits(np.empty(0), np.empty(0), np.empty(0, int))
"""For a target outside a closed set. Like None it is false, since the pair has no score."""


BF16_MARK = "products:bf16"
"""It is a part of the signature of a scorer that multiplies so."""


class MemberInfo(NamedTuple):
    recipe: str
    marginal_share: float | None = None
    conditional_share: float | None = None
    """Its mean weight in each role, where the members are weighed as wholes."""


@dataclass(frozen=True)
class ScorerInfo:
    """What a scorer says of itself, for signatures, bounds and warnings."""

    signature: str
    max_sequence_bits: float | None = None
    """log2 of the number of token sequences within its length limit, if it has one."""
    seen: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Hashes and counts of the pairs that it was trained on."""
    familiar_bits_per_character: float | None = None
    """The cost of held-out text of its own kind under q(X)."""
    notices: tuple[Notice, ...] = ()
    labels: tuple[str, ...] = ()
    """Every target that it can score, if those are a closed set."""
    seeds: int = 1
    """How many trainings its bits are the mean of."""
    members: tuple[MemberInfo, ...] = ()
    example_hashes: frozenset[int] = frozenset()
    """Of the pairs that its prompt shows."""
    may_round: bool = False
    """Whether it multiplies in bf16 on a device that has that."""


class Scorer(Protocol):
    @property
    def info(self) -> ScorerInfo: ...

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        """One entry a pair, in order. None for a pair that is over the length limit."""
        ...


@runtime_checkable
class Translator(Protocol):
    """A scorer whose q(X|Y) can also generate."""

    def translate(self, examples: Sequence[Example], beam: int) -> list[str | None]:
        """Targets are not read. None for a source that is empty or over the length limit."""
        ...


@runtime_checkable
class Partitioned(Protocol):
    """A scorer that gives each pair to the one of its parts that was not trained on it."""

    def parts(self, pair_hashes: NDArray[np.uint64]) -> list[tuple[Scorer, NDArray[np.bool_]]]:
        """Gives each part that has any of these pairs, with the rows that are its own."""
        ...


def parts_of(
    scorer: Scorer, pair_hashes: NDArray[np.uint64]
) -> list[tuple[Scorer, NDArray[np.bool_]]]:
    if isinstance(scorer, Partitioned):
        return scorer.parts(pair_hashes)
    return [(scorer, np.ones(len(pair_hashes), bool))]
