"""What the shuffled-pair controls say of an estimate."""

import math
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from textmi.display import Shown
from textmi.estimate.result import Estimate
from textmi.notice import Notice

TOLERANCE_BITS = 1.0
TOLERANCE_SHARE = 0.05
DOSE_PERCENTS = (0, 25, 50, 75, 100)
# These tell of a fault in a real corpus. In a control they are the intended result.
_EXPECTED_IN_CONTROLS = {"negative_estimate", "many_unrelated", "pmi_collapse"}


@dataclass(frozen=True)
class Dose:
    """The estimate with a share of the pairs intact, and the bounds that the real one implies."""

    intact_share: float
    mi_bits: float
    ci95_bits: tuple[float, float] | None
    low_bits: float
    high_bits: float
    within_bounds: bool


@dataclass(frozen=True, repr=False)
class Sanity(Shown):
    real: Estimate
    shuffled: Estimate | None
    """Retrained on re-paired splits: should be near zero. None where nothing was retrained."""
    mismatched: Estimate
    """Re-paired pairs under the real models: should be far below zero."""
    dose: tuple[Dose, ...] = ()

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return self.real.warnings

    @property
    def tolerance_bits(self) -> float:
        return tolerance_bits(self.real)

    @property
    def distinguishable_from_zero(self) -> bool:
        """The real interval lies above zero, and above whatever the control found."""
        floor = max(0.0, self.shuffled.mi_bits) if self.shuffled else 0.0
        return self.real.ci95_bits is not None and self.real.ci95_bits[0] > floor

    @property
    def passed(self) -> bool:
        if self.shuffled is None:
            return self.mismatched.mi_bits <= self.tolerance_bits
        near_zero = abs(self.shuffled.mi_bits) <= self.tolerance_bits
        return near_zero and all(dose.within_bounds for dose in self.dose)

    def to_dict(self) -> dict[str, Any]:
        return {
            "real": self.real.to_dict(),
            "shuffled": self.shuffled and self.shuffled.to_dict(),
            "mismatched": self.mismatched.to_dict(),
            "passed": self.passed,
            "tolerance_bits": self.tolerance_bits,
            "distinguishable_from_zero": self.distinguishable_from_zero,
            "dose": TypeAdapter(tuple[Dose, ...]).dump_python(self.dose, mode="json"),
        }


def tolerance_bits(real: Estimate) -> float:
    return TOLERANCE_BITS + TOLERANCE_SHARE * max(0.0, real.mi_bits)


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
