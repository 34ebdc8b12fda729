"""The difference between two estimates, with its interval and p-value."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from textmi.display import Shown
from textmi.errors import Notice, TextmiError
from textmi.estimate.difference import mean_pmi
from textmi.estimate.interval import Mean, grouped_mean
from textmi.estimate.pairing import Pairing, Shape
from textmi.estimate.result import Estimate
from textmi.estimate.scores import PairScores

UNLIKE_LENGTH_RATIO = 1.2
UNLIKE_SOURCE_RATIO = 1.5
UNLIKE_STRENGTH_RATIO = 1.03
SHARED_PAIRS_SHARE = 0.05
MOSTLY_COPIED_SHARE, COPIED_SHARE_GAP = 0.5, 0.2
TIE_DECIMALS = 3  # batching moves a score by less


class Side(NamedTuple):
    scores: PairScores
    estimate: Estimate
    shape: Shape


@dataclass(frozen=True, repr=False)
class Comparison(Shown):
    first: Estimate
    second: Estimate
    _difference: Mean
    warnings: tuple[Notice, ...]
    shared: str | None = None
    """What paired rows have in common: "pairs", "targets" or "sources"."""
    win_rate: float | None = None
    """The share of paired rows on which the first is ahead. A tie counts half."""

    @property
    def paired(self) -> bool:
        return self.shared is not None

    @property
    def difference_bits(self) -> float:
        """The first minus the second. With shared targets, q(X) is left out of it."""
        return self._difference.value

    @property
    def ci95_bits(self) -> tuple[float, float] | None:
        return self._difference.ci95

    @property
    def p_value(self) -> float | None:
        return self._difference.p_value

    @property
    def comparable(self) -> bool:
        return all(warning.code != "not_comparable" for warning in self.warnings)

    def to_dict(self) -> dict[str, Any]:
        return {
            "difference_bits": self.difference_bits,
            "ci95_bits": self.ci95_bits and list(self.ci95_bits),
            "p_value": self.p_value,
            "paired": self.paired,
            "shared": self.shared,
            "win_rate": self.win_rate,
            "comparable": self.comparable,
            "warnings": [asdict(warning) for warning in self.warnings],
            "first": self.first.to_dict(),
            "second": self.second.to_dict(),
        }


def compare_sides(first: Side, second: Side, pairing: Pairing | None) -> Comparison:
    """A paired test where the rows can be paired, and Welch's where they cannot."""
    shared = pairing.shared if pairing else None
    notices = [*_unfair_sides(first.estimate, second.estimate)]
    if shared != "pairs":
        notices += _unlike_shapes(first, second, shared)
    if pairing is None:
        one, other = first.scores.without_skips(), second.scores.without_skips()
        common = int(np.isin(one.survey.pair_hashes, other.survey.pair_hashes).sum())
        if common > SHARED_PAIRS_SHARE * min(first.estimate.pairs, second.estimate.pairs):
            notices.append(_doubt(f"they share {common:,} pairs, so the interval is too wide"))
        difference = mean_pmi(one).minus(mean_pmi(other))
        return Comparison(first.estimate, second.estimate, difference, tuple(notices))
    both = first.scores.scored[pairing.first] & second.scores.scored[pairing.second]
    if not both.any():
        raise TextmiError("No pair was scored on both sides. Check the models' length limits.")
    one, other = (
        first.scores.select(pairing.first[both]),
        second.scores.select(pairing.second[both]),
    )
    gaps = one.pmi_bits - other.pmi_bits
    if shared == "targets":  # both q(X) stand for one p(X), so all that differs there is noise
        gaps = other.records["h_x_given_y_bits"] - one.records["h_x_given_y_bits"].astype(float)
    if both.sum() < max(first.estimate.pairs, second.estimate.pairs):
        message = f"Only the {both.sum():,} rows that both sides hold and score are compared."
        skip_others = _doubt(f"they skip different pairs, so only {both.sum():,} are compared")
        notices.append(skip_others if shared == "pairs" else Notice("some_unpaired", message))
    if shared != "sources":
        notices += _unlike_models(one, other, shared == "pairs")
    # Each side's links hold for the gaps, so the wider of the two intervals is taken.
    means = (
        grouped_mean(gaps, s.survey.independent_hashes, s.survey.links.units) for s in (one, other)
    )
    difference = max(means, key=lambda mean: mean.variance)
    wins = float(np.mean(np.sign(gaps.round(TIE_DECIMALS)) + 1) / 2)
    return Comparison(first.estimate, second.estimate, difference, tuple(notices), shared, wins)


def _unlike_models(one: PairScores, other: PairScores, same_pairs: bool) -> Iterator[Notice]:
    if not np.array_equal(one.records["unknown_tokens"], other.records["unknown_tokens"]):
        yield _doubt("they treat different words as unknown, so they score different events")
    higher, lower = sorted((one, other), key=lambda side: -side.pmi_bits.mean())
    costs = [side.records["h_x_given_y_bits"].mean(dtype=float) for side in (higher, lower)]
    if same_pairs and costs[0] > costs[1]:
        yield _doubt(
            "the higher estimate comes from the worse q(X|Y), so it is owed to a weak q(X). "
            "Judge the models by their cross-entropies"
        )
    costs = [side.records["h_x_bits"].mean(dtype=float) for side in (one, other)]
    if not same_pairs and max(costs) > UNLIKE_STRENGTH_RATIO * min(costs):
        yield _doubt(
            f"their q(X) cost {costs[0]:.2f} and {costs[1]:.2f} bits on the same targets, so one "
            "model is the stronger whatever its sources. Train both alike"
        )


def _unlike_shapes(first: Side, second: Side, shared: str | None) -> Iterator[Notice]:
    lengths = [
        side.scores.without_skips().survey.target_characters.mean() for side in (first, second)
    ]
    if max(lengths) > UNLIKE_LENGTH_RATIO * min(lengths):
        rates = [
            100 * first.estimate.mi_bits / lengths[0],
            100 * second.estimate.mi_bits / lengths[1],
        ]
        yield _doubt(
            f"their targets average {lengths[0]:.0f} and {lengths[1]:.0f} characters, and longer "
            f"pairs hold more bits. In 100 characters they hold {rates[0]:.1f} and {rates[1]:.1f}; "
            "see also `score --by length`"
        )
    sources = [side.shape.source_characters for side in (first, second)]
    if shared == "targets" and max(sources) > UNLIKE_SOURCE_RATIO * min(sources):
        yield Notice(
            "longer_sources",
            f"The sources average {sources[0]:.0f} and {sources[1]:.0f} characters. The longer may "
            "tell more only because they say more.",
        )
    copied = {"first": first.shape.copied_share, "second": second.shape.copied_share}
    name = max(copied, key=copied.__getitem__)
    if copied[name] > max(MOSTLY_COPIED_SHARE, min(copied.values()) + COPIED_SHARE_GAP):
        yield _doubt(
            f"the {name} mostly copies its sources ({copied[name]:.0%} of its targets' text, "
            f"against {min(copied.values()):.0%}), and a copy holds many bits however poor it is"
        )


def _unfair_sides(first: Estimate, second: Estimate) -> Iterator[Notice]:
    if (first.given is None) != (second.given is None):
        yield _doubt("only one of them is given a third text")
    shown = [re.findall(r"\|examples:([^|]+)", side.signature) for side in (first, second)]
    if all(shown) and shown[0] != shown[1]:
        yield _doubt("they were prompted with different examples")
    if (first.accuracy is None) != (second.accuracy is None):
        yield _doubt("only one of them takes its targets as labels")
    for name, estimate in (("first", first), ("second", second)):
        codes = {warning.code for warning in estimate.warnings}
        if "seen_in_training" in codes:
            yield _doubt(f"the {name} includes pairs that its model was trained on")
        if "unlike_training" in codes:
            yield _doubt(f"the {name} is on text unlike its model's training data")
        if "unlike_sources" in codes:
            yield _doubt(f"the {name} has sources unlike those that its model was trained on")


def _doubt(reason: str) -> Notice:
    return Notice("not_comparable", f"The two figures are not comparable: {reason}.")
