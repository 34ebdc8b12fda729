"""What the shuffled-pair controls say of an estimate."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from textmi.display import Shown
from textmi.estimate.result import Estimate
from textmi.estimate.verdict import Name, Verdict, above_zero, judge, tolerance_bits
from textmi.notice import Notice

DOSE_PERCENTS = (0, 25, 50, 75, 100)
# These tell of a fault in a real corpus. In a control they are the intended result.
_EXPECTED_IN_CONTROLS = {"negative_estimate", "many_unrelated", "pmi_collapse", "texts_in_training"}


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
        return (*self.real.warnings, *_about_curve(self.curve))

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
        """No fault was found. Only the verdict says whether one could have been."""
        if self.verdict == "inflated":
            return False
        if self.shuffled is None:
            return self.mismatched.mi_bits <= self.tolerance_bits
        near_zero = abs(self.shuffled.mi_bits) <= self.tolerance_bits
        return near_zero and all(dose.within_bounds for dose in self.dose)

    def to_dict(self) -> dict[str, Any]:
        keys = ["verdict", "reason", "advice", "real", "shuffled", "mismatched", "passed"]
        keys += ["tolerance_bits", "distinguishable_from_zero", "dose", "warnings"]
        values = {key: getattr(self, key) for key in keys + ["curve"] * bool(self.curve)}
        return TypeAdapter(Any).dump_python(values, mode="json")


def _about_curve(curve: Sequence[CurvePoint]) -> Iterator[Notice]:
    if len(curve) > 1:
        half, whole = curve[-2:]
        move_bits = whole.estimate.mi_bits - half.estimate.mi_bits
        if abs(move_bits) > _half_width(whole.estimate):
            yield Notice(
                "data_limited",
                f"Going from {half.train_pairs:,} to {whole.train_pairs:,} training pairs moved "
                f"the estimate by {move_bits:+.2f} bits, which is more than its interval allows "
                "for. More data would probably move it again, so report the training size.",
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
