"""The differences between estimates, with their intervals and p-values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter

from textmi.display import Block, Grid, Shown, interval, printable
from textmi.errors import Notice, TextmiError
from textmi.estimate.columns import column_lines
from textmi.estimate.difference import summarise
from textmi.estimate.pairing import Pairing, Shape
from textmi.estimate.result import Estimate, breakdown, legend
from textmi.estimate.scores import ScoredRows
from textmi.scorer import ScorerInfo

UNLIKE_LENGTH_RATIO = 1.2
UNLIKE_SOURCE_RATIO = 1.5
UNLIKE_STRENGTH_RATIO, UNLIKE_STRENGTH_BITS = 1.03, 0.1
"""Two seeds of one recipe give H(X) that differ by less."""
SHARED_PAIRS_SHARE = 0.05
MOSTLY_COPIED_SHARE, COPIED_SHARE_GAP = 0.5, 0.2
TIE_DECIMALS = 3  # batching moves a score by less


class Side(NamedTuple):
    name: str
    info: ScorerInfo
    scores: ScoredRows
    estimate: Estimate
    shape: Shape


@dataclass(frozen=True)
class Difference:
    """The first minus the second."""

    first: str
    second: str
    difference_bits: float
    ci95_bits: tuple[float, float] | None
    p_value: float | None
    win_rate: float | None
    """The share of paired rows on which the first is ahead. A tie counts half."""


def _of_first_two(name: str) -> Any:
    return property(lambda comparison: getattr(comparison.differences[0], name))


@dataclass(frozen=True, repr=False)
class Comparison(Shown):
    estimates: dict[str, Estimate]
    """By name, on the rows that are compared. With shared targets, all have the best q(X)."""
    differences: list[Difference]
    """Of every two, starting with the first and the second."""
    shared: str | None
    """What paired rows have in common: "pairs", "targets" or "sources"."""
    warnings: tuple[Notice, ...]
    _counts_seeds: bool

    difference_bits, ci95_bits = _of_first_two("difference_bits"), _of_first_two("ci95_bits")
    p_value, win_rate = _of_first_two("p_value"), _of_first_two("win_rate")

    @property
    def first(self) -> Estimate:
        return next(iter(self.estimates.values()))

    @property
    def second(self) -> Estimate:
        return list(self.estimates.values())[1]

    @property
    def paired(self) -> bool:
        return self.shared is not None

    @property
    def comparable(self) -> bool:
        return all(warning.code != "not_comparable" for warning in self.warnings)

    def to_dict(self) -> dict[str, Any]:
        keys = ["difference_bits", "ci95_bits", "p_value", "paired", "shared", "win_rate"]
        keys += ["comparable", "warnings", "first", "second", "estimates", "differences"]
        return TypeAdapter(Any).dump_python({key: getattr(self, key) for key in keys}, mode="json")

    def _blocks(self) -> list[Block]:
        rows = [
            [
                printable(f"{each.first} minus {each.second}"),
                f"{each.difference_bits:.2f}",
                interval(each.ci95_bits),
                "none" if each.p_value is None else f"{each.p_value:.2g}",
                "" if each.win_rate is None else f"{each.win_rate:.1%} of rows",
            ]
            for each in self.differences
        ]
        test = f"paired by their {self.shared}" if self.paired else "of independent samples"
        if self.shared == "targets":
            test += ", so all are shown with the lowest of their H(X)"
        if len(rows) > 1:
            test += "; p is not adjusted for the number of tests"
        luck = "is in the intervals"
        if not self._counts_seeds:
            luck = "is not in the intervals, since a model was trained with one seed"
        lines = [*legend(self.first), ("Test", test), ("Luck of training", luck)]
        lines.append(("Comparable", "yes" if self.comparable else "no: see the warnings"))
        for name, estimate in self.estimates.items():
            lines += column_lines(estimate.columns, f"Columns of {printable(name)}")
        headings = ["Difference", "Bits", "95% interval", "p", "Ahead on"]
        return [breakdown("Bits a pair", self.estimates), Grid(headings, rows), lines]


def compare_sides(sides: Sequence[Side], pairing: Pairing | None) -> Comparison:
    """A paired test where the rows can be paired, and Welch's where they cannot."""
    shared = pairing.shared if pairing else None
    notices = list(_unfair_sides(sides))
    if pairing:
        paired = [side.scores.select(rows) for side, rows in zip(sides, pairing.rows, strict=True)]
        in_all = np.all(
            [side.scores.is_counted[rows] for side, rows in zip(sides, pairing.rows, strict=True)],
            0,
        )
        if not in_all.any():
            raise TextmiError("No pair was scored on all sides. Check the models' length limits.")
        if in_all.sum() < max(side.estimate.pairs for side in sides):
            message = f"Only the {in_all.sum():,} rows that all hold out and score are compared."
            notices.append(Notice("some_unpaired", message))
        compared = [scores.select(in_all) for scores in paired]
    else:
        compared = [side.scores.counted for side in sides]
    sides = [side._replace(scores=scores) for side, scores in zip(sides, compared, strict=True)]
    for one, other in combinations(sides, 2):
        if shared != "pairs":
            notices += _unlike_shapes(one, other, shared)
        notices += _unlike_models(one, other, shared)
    if shared == "targets":
        sides = _with_best_marginal(sides)
    return Comparison(
        {side.name: _on_its_rows(side) if pairing else side.estimate for side in sides},
        [_difference(one, other, shared) for one, other in combinations(sides, 2)],
        shared,
        tuple(dict.fromkeys(notices)),
        all(side.info.seeds > 1 for side in sides),
    )


def _with_best_marginal(sides: Sequence[Side]) -> list[Side]:
    """Their q(X) all stand for one p(X), so whatever differs between those is noise."""
    best = min(sides, key=lambda side: side.scores["h_x_bits"].mean())

    def changed(side: Side) -> Side:
        table = side.scores.table.drop_columns("h_x_bits")
        table = table.append_column("h_x_bits", best.scores.table["h_x_bits"])
        signature = f"{side.estimate.signature}|marginal:{best.name}"
        estimate = side.estimate if side is best else replace(side.estimate, signature=signature)
        return side._replace(scores=ScoredRows(table, side.scores.profile), estimate=estimate)

    return [changed(side) for side in sides]


def _on_its_rows(side: Side) -> Estimate:
    """Gives its estimate on the compared rows, so that the figures subtract to the difference."""
    on_rows = summarise(side.scores, side.info)
    keys = ("mi_bits", "ci95_bits", "h_x_bits", "h_x_given_y_bits", "pairs", "tokens", "groups")
    return replace(side.estimate, **{key: getattr(on_rows, key) for key in keys})


def _difference(first: Side, second: Side, shared: str | None) -> Difference:
    one, other, wins = first.scores, second.scores, None
    if shared:
        gaps = one.pmi_bits - other.pmi_bits
        # Each side's groups hold for the gaps, so the wider of the two intervals is taken.
        mean = max((rows.mean_of(gaps) for rows in (one, other)), key=lambda mean: mean.variance)
        wins = float(np.mean(np.sign(gaps.round(TIE_DECIMALS)) + 1) / 2)
    else:
        mean = one.mean_of(one.pmi_bits).minus(other.mean_of(other.pmi_bits))
    weights = (0 if shared == "targets" else 1, -1)
    by_seed = [rows.mean_bits("by_seed") @ weights for rows in (one, other)]
    if first.info.signature == second.info.signature:  # a seed's luck is then on both sides
        by_seed = [by_seed[0] - by_seed[1]]
    for values in by_seed:
        mean = mean.across_seeds(values)
    return Difference(first.name, second.name, mean.value, mean.ci95, mean.p_value, wins)


def _unlike_models(first: Side, second: Side, shared: str | None) -> Iterator[Notice]:
    one, other = first.scores, second.scores
    if shared is None:
        common = int(np.isin(one.profile.pair_hashes, other.profile.pair_hashes).sum())
        if common > SHARED_PAIRS_SHARE * min(len(one), len(other)):
            yield _doubt(f"they share {common:,} pairs, so the interval is too wide")
    if shared not in ("pairs", "targets"):
        return
    if not np.array_equal(one["unknown_tokens"], other["unknown_tokens"]):
        yield _doubt("they treat different words as unknown, so they score different events")
    strong, weak = sorted((first, second), key=lambda side: side.scores["h_x_bits"].mean())
    low, high = (side.scores["h_x_bits"].mean() for side in (strong, weak))
    if high <= UNLIKE_STRENGTH_RATIO * low + UNLIKE_STRENGTH_BITS:
        return
    if shared == "targets":
        yield _doubt(
            f"their q(X) cost {low:.2f} and {high:.2f} bits on the same targets, so {strong.name} "
            "is the stronger whatever its sources. Train both alike"
        )
    elif weak.scores.pmi_bits.mean() > strong.scores.pmi_bits.mean():
        yield _doubt(
            f"the higher estimate of {weak.name} is owed to a weak q(X), which costs {high:.2f} "
            f"bits against {low:.2f}. Judge the models by their cross-entropies"
        )


def _unlike_shapes(first: Side, second: Side, shared: str | None) -> Iterator[Notice]:
    lengths = [side.scores.profile.target_characters.mean() for side in (first, second)]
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
    copied = {side.name: side.shape.copied_share for side in (first, second)}
    name = max(copied, key=copied.__getitem__)
    if copied[name] > max(MOSTLY_COPIED_SHARE, min(copied.values()) + COPIED_SHARE_GAP):
        yield _doubt(
            f"{name} mostly copies its sources ({copied[name]:.0%} of its targets' text, "
            f"against {min(copied.values()):.0%}), and a copy holds many bits however poor it is"
        )


def _unfair_sides(sides: Sequence[Side]) -> Iterator[Notice]:
    estimates = [side.estimate for side in sides]
    if len({estimate.given is None for estimate in estimates}) > 1:
        yield _doubt("only some of them are given a third text")
    if (
        len({mark for e in estimates for mark in re.findall(r"\|examples:([^|]+)", e.signature)})
        > 1
    ):
        yield _doubt("they were prompted with different examples")
    if len({estimate.accuracy is None for estimate in estimates}) > 1:
        yield _doubt("only some of them take their targets as labels")
    for name, _, _, estimate, _ in sides:
        codes = {warning.code for warning in estimate.warnings}
        if estimate.includes_leaks:
            yield _doubt(f"{name} includes pairs that its model was trained on")
        if "unlike_training" in codes:
            yield _doubt(f"{name} is on text unlike its model's training data")
        if "unlike_sources" in codes:
            yield _doubt(f"{name} has sources unlike those that its model was trained on")


def _doubt(reason: str) -> Notice:
    return Notice("not_comparable", f"The figures are not comparable: {reason}.")
