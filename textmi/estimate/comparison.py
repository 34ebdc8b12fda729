"""The difference between two estimates, with its interval and p-value."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from textmi.display import Shown
from textmi.errors import TextmiError
from textmi.estimate.difference import mean_pmi
from textmi.estimate.interval import Mean, grouped_mean
from textmi.estimate.result import Estimate
from textmi.estimate.scores import PairScores
from textmi.notice import Notice

UNLIKE_LENGTH_RATIO = 1.2
SHARED_PAIRS_SHARE = 0.05


@dataclass(frozen=True, repr=False)
class Comparison(Shown):
    first: Estimate
    second: Estimate
    _difference: Mean
    paired: bool
    warnings: tuple[Notice, ...]
    """Why the two figures are not comparable."""

    @property
    def difference_bits(self) -> float:
        """The first minus the second."""
        return self._difference.value

    @property
    def ci95_bits(self) -> tuple[float, float] | None:
        return self._difference.ci95

    @property
    def p_value(self) -> float | None:
        return self._difference.p_value

    @property
    def comparable(self) -> bool:
        return not self.warnings

    def to_dict(self) -> dict[str, Any]:
        return {
            "difference_bits": self.difference_bits,
            "ci95_bits": self.ci95_bits and list(self.ci95_bits),
            "p_value": self.p_value,
            "paired": self.paired,
            "comparable": self.comparable,
            "warnings": [asdict(warning) for warning in self.warnings],
            "first": self.first.to_dict(),
            "second": self.second.to_dict(),
        }


def compare_models(
    scores: tuple[PairScores, PairScores], first: Estimate, second: Estimate
) -> Comparison:
    """Two models on one corpus: a paired test over the pairs that both scored."""
    both = scores[0].scored & scores[1].scored
    if not both.any():
        raise TextmiError("No pair was scored by both models. Check their length limits.")
    one, other = (side.select(both) for side in scores)
    gaps = one.pmi_bits - other.pmi_bits
    difference = grouped_mean(gaps, one.survey.group_hashes, one.survey.pair_hashes)
    doubts = [*_unfair_sides(first, second)]
    if both.sum() < max(first.pairs, second.pairs):
        doubts.append(_doubt(f"they skip different pairs, so only {both.sum():,} are compared"))
    if not np.array_equal(one.records["unknown_tokens"], other.records["unknown_tokens"]):
        doubts.append(
            _doubt("they treat different words as unknown, so they score different events")
        )
    higher, lower = sorted((first, second), key=lambda estimate: -estimate.mi_bits)
    if higher.h_x_given_y_bits > lower.h_x_given_y_bits:
        doubts.append(
            _doubt(
                "the higher estimate comes from the worse q(X|Y), so it is owed to a weak q(X). "
                "Judge the models by their cross-entropies"
            )
        )
    return Comparison(first, second, difference, True, tuple(doubts))


def compare_corpora(
    scores: tuple[PairScores, PairScores], first: Estimate, second: Estimate
) -> Comparison:
    """Two corpora under one model, as independent samples."""
    one, other = (side.without_skips() for side in scores)
    doubts = [*_unfair_sides(first, second)]
    lengths = [estimate.tokens / estimate.pairs for estimate in (first, second)]
    if max(lengths) > UNLIKE_LENGTH_RATIO * min(lengths):
        doubts.append(
            _doubt(
                f"their targets average {lengths[0]:.0f} and {lengths[1]:.0f} tokens, and longer "
                f"pairs hold more bits. Per token they hold {first.mi_bits / lengths[0]:.2f} and "
                f"{second.mi_bits / lengths[1]:.2f}; see also `score --by length`"
            )
        )
    shared = int(np.isin(one.survey.pair_hashes, other.survey.pair_hashes).sum())
    if shared > SHARED_PAIRS_SHARE * min(first.pairs, second.pairs):
        doubts.append(_doubt(f"they share {shared:,} pairs, so the interval is too wide"))
    return Comparison(first, second, mean_pmi(one).minus(mean_pmi(other)), False, tuple(doubts))


def _unfair_sides(first: Estimate, second: Estimate) -> Iterator[Notice]:
    for name, estimate in (("first", first), ("second", second)):
        codes = {warning.code for warning in estimate.warnings}
        if "seen_in_training" in codes:
            yield _doubt(f"the {name} includes pairs that its model was trained on")
        if "unlike_training" in codes:
            yield _doubt(f"the {name} is on text unlike its model's training data")


def _doubt(reason: str) -> Notice:
    return Notice("not_comparable", f"The two figures are not comparable: {reason}.")
