"""What the shuffled-pair controls say of an estimate."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter

from textmi.display import Block, Grid, Shown, interval
from textmi.errors import Notice
from textmi.estimate.columns import column_lines
from textmi.estimate.result import Estimate, breakdown, legend

Name = Literal["sound", "no_dependence", "inflated", "inconclusive"]
TOLERANCE_BITS = 1.0
TOLERANCE_SHARE = 0.05
_WEAK_MARGINAL = (
    "The model of targets alone, q(X), is too weak. Train with more epochs or more text, and do "
    "not report this."
)

_HEADLINES = {
    "sound": "passed: sound, as wrongly paired texts tell about nothing",
    "no_dependence": "passed: no dependence was found",
    "inflated": "FAILED: the estimate is inflated",
    "inconclusive": "FAILED: inconclusive",
}

_PAIRINGS = {
    "real": "the pairs as they were given",
    "shuffled": "sources swapped among the pairs, and learned afresh; should be near 0",
    "mismatched": "sources swapped, under the real models; far below 0 if sources are used",
}
_DOSE_HEADINGS = ["Pairs left intact", "Estimate", "Expected", "Close enough"]


class Verdict(NamedTuple):
    name: Name
    reason: str
    advice: str


def tolerance_bits(real: Estimate) -> float:
    return TOLERANCE_BITS + TOLERANCE_SHARE * max(0.0, real.mi_bits)


def above_zero(real: Estimate, shuffled: Estimate | None) -> bool:
    """The real interval lies above zero, and above whatever the control found."""
    floor = max(0.0, shuffled.mi_bits) if shuffled else 0.0
    return real.ci95_bits is not None and real.ci95_bits[0] > floor


def judge(
    real: Estimate, shuffled: Estimate | None, mismatched: Estimate, stray_doses: Sequence[float]
) -> Verdict:
    """The first rule that applies. docs/trust.md lists them.

    `stray_doses` are the intact shares at which the estimate was out of bounds.
    """
    control, tolerance = shuffled or mismatched, tolerance_bits(real)
    if not (real.ci95_bits and control.ci95_bits and mismatched.ci95_bits):
        return _inconclusive("All pairs are one group, so there is no interval.", "Score more.")
    (low, high), (control_low, control_high) = real.ci95_bits, control.ci95_bits
    uses_source = low > mismatched.ci95_bits[1]
    found = (
        f"{'The shuffled control is' if shuffled else 'Mismatched pairs score'} "
        f"{control.mi_bits:.2f} bits ({control_low:.2f} to {control_high:.2f})"
    )
    against = f"{found}, against a tolerance of {tolerance:.2f}"
    if control_low > tolerance:
        return Verdict("inflated", f"{against}: unrelated pairs score too.", _WEAK_MARGINAL)
    if not uses_source and mismatched.ci95_bits[0] > TOLERANCE_BITS:
        reason = f"Pairs score {mismatched.mi_bits:.2f} bits with the wrong sources too."
        return Verdict("inflated", reason, _WEAK_MARGINAL)
    if shuffled and control_high < -tolerance:
        return _inconclusive(
            f"{against}: useless sources mislead the model, so the estimate is probably low.",
            "Train on more pairs.",
        )
    if control_high > tolerance or (shuffled and control_low < -tolerance):
        return _inconclusive(f"{against}, so it does not rule out a bias.", "Score more pairs.")
    if not uses_source and high <= tolerance:
        return Verdict(
            "no_dependence",
            "The pairs score no better with their own sources than with others'.",
            "Report that this model found none. If you expected some, check the alignment.",
        )
    if not (uses_source and above_zero(real, shuffled)):
        return _inconclusive(
            f"The estimate ({low:.2f} to {high:.2f}) cannot be told from zero or from its controls"
            + (", though the sources do matter to the model." if uses_source else "."),
            "Use more pairs, and `textmi filter` if some may be misaligned.",
        )
    if real.includes_leaks:
        return _inconclusive(
            f"{real.seen_pairs:,} of the {real.pairs:,} pairs were trained on, which no shuffling "
            "exposes.",
            "Score pairs that the model has not seen.",
        )
    if stray_doses:
        return _inconclusive(
            f"With {stray_doses[0]:.0%} of the pairs intact, the estimate is out of bounds.",
            "Train on more pairs.",
        )
    return Verdict(
        "sound",
        f"{against} bits. The real pairs give clearly more."
        + ("" if shuffled else " Nothing was retrained, so an inflated estimate may go unseen."),
        "This does not show that the estimate is right: the models' errors on real pairs can be "
        "large. Report H(X), H(X|Y), the control and the signature with it.",
    )


def _inconclusive(reason: str, advice: str) -> Verdict:
    return Verdict("inconclusive", reason, advice)


DOSE_PERCENTS = (0, 25, 50, 75, 100)
# These tell of a fault in a real corpus. In a control they are the intended result.
_EXPECTED_IN_CONTROLS = {
    "negative_estimate",
    "many_unrelated",
    "pmi_collapse",
    "seen_in_training",
    "data_limited",
}


@dataclass(frozen=True)
class Dose:
    """The estimate with a share of the pairs intact, and the bounds that the real one implies."""

    intact_share: float
    mi_bits: float
    ci95_bits: tuple[float, float] | None
    low_bits: float
    high_bits: float
    within_bounds: bool


@dataclass(frozen=True)
class CurvePoint:
    train_pairs: int
    estimate: Estimate


@dataclass(frozen=True, repr=False)
class Sanity(Shown):
    real: Estimate
    shuffled: Estimate | None
    """Retrained on re-paired splits: should be near zero. None where nothing was retrained."""
    mismatched: Estimate
    """Re-paired pairs under the real models: should be far below zero."""
    dose: tuple[Dose, ...] = ()
    curve: tuple[CurvePoint, ...] = ()
    """Retrained on less of the training split, with the run itself last."""

    @property
    def warnings(self) -> tuple[Notice, ...]:
        if len(self.curve) < 2:
            return self.real.warnings
        half, whole = self.curve[-2:]
        # The curve speaks for itself, in place of what one pass saw half way.
        others = (notice for notice in self.real.warnings if notice.code != "data_limited")
        move = about_move(
            half.estimate.mi_bits, half.train_pairs, whole.estimate, whole.train_pairs
        )
        return (*others, *move)

    @property
    def tolerance_bits(self) -> float:
        return tolerance_bits(self.real)

    @property
    def distinguishable_from_zero(self) -> bool:
        return above_zero(self.real, self.shuffled)

    @property
    def verdict(self) -> Name:
        return self._judged.name

    @property
    def headline(self) -> str:
        return _HEADLINES[self.verdict]

    @property
    def reason(self) -> str:
        return self._judged.reason

    @property
    def advice(self) -> str:
        return self._judged.advice

    @property
    def _judged(self) -> Verdict:
        return judge(
            self.real,
            self.shuffled,
            self.mismatched,
            [dose.intact_share for dose in self.dose if not dose.within_bounds],
        )

    @property
    def passed(self) -> bool:
        return self.verdict in ("sound", "no_dependence")

    def to_dict(self) -> dict[str, Any]:
        keys = ["verdict", "reason", "advice", "real", "shuffled", "mismatched", "passed"]
        keys += ["tolerance_bits", "distinguishable_from_zero", "dose", "warnings"]
        if self.curve:
            keys.append("curve")
        values = {key: getattr(self, key) for key in keys}
        return TypeAdapter(Any).dump_python(values, mode="json")

    def _blocks(self) -> list[Block]:
        named = {"real": self.real, "shuffled": self.shuffled, "mismatched": self.mismatched}
        parts = [breakdown("Bits a pair", {name: part for name, part in named.items() if part})]
        if self.dose:
            rows = (
                [
                    f"{d.intact_share:.0%}",
                    f"{d.mi_bits:.2f}",
                    interval((d.low_bits, d.high_bits)),
                    "yes" if d.within_bounds else "NO",
                ]
                for d in self.dose
            )
            parts.append(Grid(_DOSE_HEADINGS, list(rows)))
        if self.curve:
            points = {f"{point.train_pairs:,}": point.estimate for point in self.curve}
            parts.append(breakdown("Training pairs", points))
        verdict = [("Check", self.headline), ("Why", self.reason), ("What to do", self.advice)]
        meanings = [(name, _PAIRINGS[name]) for name, part in named.items() if part]
        origin = [*column_lines(self.real.columns), self.real.signature_line]
        return [verdict, *parts, [*meanings, *legend(self.real)], origin]


def about_move(
    earlier_bits: float, earlier_pairs: int, estimate: Estimate, pairs: int
) -> Iterator[Notice]:
    """Warns if the estimate from fewer training pairs lies outside the present one's interval."""
    move_bits = estimate.mi_bits - earlier_bits
    if abs(move_bits) > _half_width(estimate):
        yield Notice(
            "data_limited",
            f"Going from {earlier_pairs:,} to {pairs:,} training pairs moved the estimate by "
            f"{move_bits:+.2f} bits, which is more than its interval allows for. More data would "
            "probably move it again, so report the training size.",
        )


def judge_dose(intact_share: float, estimate: Estimate, real: Estimate) -> Dose:
    """The truth lies between share x real - 1 bit and share x real; allow for both errors."""
    high = intact_share * real.mi_bits
    slack = tolerance_bits(real) + math.hypot(
        _half_width(estimate), intact_share * _half_width(real)
    )
    within = high - 1 - slack <= estimate.mi_bits <= high + slack
    return Dose(intact_share, estimate.mi_bits, estimate.ci95_bits, high - 1, high, within)


def _half_width(estimate: Estimate) -> float:
    return estimate.ci95_bits[1] - estimate.mi_bits if estimate.ci95_bits else 0.0


def as_control(estimate: Estimate) -> Estimate:
    kept = tuple(w for w in estimate.warnings if w.code not in _EXPECTED_IN_CONTROLS)
    return replace(estimate, warnings=kept)
