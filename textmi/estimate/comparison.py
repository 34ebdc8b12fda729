"""The difference between two estimates: which rows can be paired, the interval and the p-value."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmi.data.corpus import Corpus
from textmi.data.groups import Keys
from textmi.display import Block, Shown, bits_with_interval
from textmi.errors import Notice, TextmiError
from textmi.estimate.difference import mean_pmi
from textmi.estimate.interval import Mean, grouped_mean
from textmi.estimate.result import Estimate, breakdown
from textmi.estimate.scores import ScoredRows
from textmi.io.rows import text_hash
from textmi.scorer import Example

MATCHED_SHARE = 0.9
"""Of each corpus. With less, a paired test would leave out much of what was asked about."""
SAMPLED_PAIRS = 2000
COPIED_RUN_CHARACTERS = 12


class Pairing(NamedTuple):
    shared: str
    """"pairs", "targets" or "sources"."""
    first: NDArray[np.intp]
    second: NDArray[np.intp]


def pair_up(one: Corpus, other: Corpus) -> Pairing | None:
    """By place where the rows are in one order, and else by texts that occur once."""
    hashes = _hashes(one), _hashes(other)
    found = []
    for column, shared in enumerate(("pairs", "targets", "sources")):
        rows = _matched(hashes[0][:, column], hashes[1][:, column])
        if len(rows[0]) >= MATCHED_SHARE * max(map(len, hashes)):
            found.append(Pairing(shared, *rows))
    # Where one side differs on a few rows only, those rows are the very ones to compare.
    return max(found, key=lambda pairing: len(pairing.first), default=None)


def _hashes(corpus: Corpus) -> Keys:
    """(rows, 3). Targets count as shared only with the same Z, so that q(X|Z) is the same."""
    keys = (
        (text_hash(y, x, z or ""), text_hash(x, z or ""), text_hash(y))
        for y, x, z in zip(*map(corpus.column, Example._fields[:3]), strict=True)
    )
    return np.fromiter(keys, np.dtype((np.uint64, 3)))


def _matched(one: Keys, other: Keys) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    if len(one) == len(other) and (same := one == other).mean() >= MATCHED_SHARE:
        return np.flatnonzero(same), np.flatnonzero(same)
    first, second = _occurring_once(one), _occurring_once(other)
    _, in_first, in_second = np.intersect1d(one[first], other[second], return_indices=True)
    return first[in_first], second[in_second]


def _occurring_once(keys: Keys) -> NDArray[np.intp]:
    _, places, counts = np.unique(keys, return_index=True, return_counts=True)
    return places[counts == 1]


class Shape(NamedTuple):
    source_characters: float
    copied_share: float
    """Of the targets' stretches of COPIED_RUN_CHARACTERS, those that their sources hold too."""


def shape_of(corpus: Corpus) -> Shape:
    lengths, copied, runs = [], 0, 0
    for row in islice(corpus.examples(), SAMPLED_PAIRS):
        lengths.append(len(row.source))
        source, own = set(_runs(row.source)), _runs(row.target)
        copied, runs = copied + sum(run in source for run in own), runs + len(own)
    return Shape(float(np.mean(lengths)), copied / max(1, runs))


def _runs(text: str) -> list[str]:
    folded, size = text.casefold(), COPIED_RUN_CHARACTERS
    return [folded[start : start + size] for start in range(len(folded) - size + 1)]


UNLIKE_LENGTH_RATIO = 1.2
UNLIKE_SOURCE_RATIO = 1.5
UNLIKE_STRENGTH_RATIO = 1.03
SHARED_PAIRS_SHARE = 0.05
MOSTLY_COPIED_SHARE, COPIED_SHARE_GAP = 0.5, 0.2
TIE_DECIMALS = 3  # batching moves a score by less


class Side(NamedTuple):
    scores: ScoredRows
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

    def _blocks(self) -> list[Block]:
        p_value = "none" if self.p_value is None else f"{self.p_value:.2g}"
        test = f"paired by their {self.shared}" if self.paired else "independent samples"
        test += ", with q(X) left out" * (self.shared == "targets")
        lines = [
            ("First minus second", bits_with_interval(self.difference_bits, self.ci95_bits)),
            ("p-value", f"{p_value} ({test})"),
        ]
        if self.win_rate is not None:
            lines.append(("First is ahead on", f"{self.win_rate:.1%} of the rows"))
        lines.append(("Comparable", "yes" if self.comparable else "no: see the warnings"))
        return [breakdown("Bits a pair", {"first": self.first, "second": self.second}), lines]


def compare_sides(first: Side, second: Side, pairing: Pairing | None) -> Comparison:
    """A paired test where the rows can be paired, and Welch's where they cannot."""
    shared = pairing.shared if pairing else None
    notices = [*_unfair_sides(first.estimate, second.estimate)]
    if shared != "pairs":
        notices += _unlike_shapes(first, second, shared)
    if pairing is None:
        one, other = first.scores.without_skips, second.scores.without_skips
        common = int(np.isin(one.profile.pair_hashes, other.profile.pair_hashes).sum())
        if common > SHARED_PAIRS_SHARE * min(first.estimate.pairs, second.estimate.pairs):
            notices.append(_doubt(f"they share {common:,} pairs, so the interval is too wide"))
        difference = mean_pmi(one).minus(mean_pmi(other))
        return Comparison(first.estimate, second.estimate, difference, tuple(notices))
    both = first.scores.is_scored[pairing.first] & second.scores.is_scored[pairing.second]
    if not both.any():
        raise TextmiError("No pair was scored on both sides. Check the models' length limits.")
    one, other = (
        first.scores.select(pairing.first[both]),
        second.scores.select(pairing.second[both]),
    )
    gaps = one.pmi_bits - other.pmi_bits
    if shared == "targets":  # both q(X) stand for one p(X), so all that differs there is noise
        gaps = other["h_x_given_y_bits"] - one["h_x_given_y_bits"]
    if both.sum() < max(first.estimate.pairs, second.estimate.pairs):
        message = f"Only the {both.sum():,} rows that both sides hold and score are compared."
        skip_others = _doubt(f"they skip different pairs, so only {both.sum():,} are compared")
        notices.append(skip_others if shared == "pairs" else Notice("some_unpaired", message))
    if shared != "sources":
        notices += _unlike_models(one, other, shared == "pairs")
    # Each side's links hold for the gaps, so the wider of the two intervals is taken.
    means = (
        grouped_mean(gaps, s.profile.independent_hashes, s.profile.links.units)
        for s in (one, other)
    )
    difference = max(means, key=lambda mean: mean.variance)
    wins = float(np.mean(np.sign(gaps.round(TIE_DECIMALS)) + 1) / 2)
    return Comparison(first.estimate, second.estimate, difference, tuple(notices), shared, wins)


def _unlike_models(one: ScoredRows, other: ScoredRows, same_pairs: bool) -> Iterator[Notice]:
    if not np.array_equal(one["unknown_tokens"], other["unknown_tokens"]):
        yield _doubt("they treat different words as unknown, so they score different events")
    higher, lower = sorted((one, other), key=lambda side: -side.pmi_bits.mean())
    costs = [side["h_x_given_y_bits"].mean() for side in (higher, lower)]
    if same_pairs and costs[0] > costs[1]:
        yield _doubt(
            "the higher estimate comes from the worse q(X|Y), so it is owed to a weak q(X). "
            "Judge the models by their cross-entropies"
        )
    costs = [side["h_x_bits"].mean() for side in (one, other)]
    if not same_pairs and max(costs) > UNLIKE_STRENGTH_RATIO * min(costs):
        yield _doubt(
            f"their q(X) cost {costs[0]:.2f} and {costs[1]:.2f} bits on the same targets, so one "
            "model is the stronger whatever its sources. Train both alike"
        )


def _unlike_shapes(first: Side, second: Side, shared: str | None) -> Iterator[Notice]:
    lengths = [
        side.scores.without_skips.profile.target_characters.mean() for side in (first, second)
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
