"""What the controls' intervals, taken together, say of an estimate."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from textmi.estimate.result import Estimate

Name = Literal["sound", "no_dependence", "inflated", "inconclusive"]
TOLERANCE_BITS = 1.0
TOLERANCE_SHARE = 0.05
LEAKED_SHARE = 0.1
_WEAK_MARGINAL = "q(X) is too weak. Train with more epochs or more text, and do not report this."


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
            f"{against}: useless sources mislead q(X|Y), so the estimate is probably low.",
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
    if real.seen_pairs > LEAKED_SHARE * real.pairs:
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
        f"{found}, and the estimate is clearly above it."
        + ("" if shuffled else " Nothing was retrained, so a weak q(X) may go unseen."),
        "Report it with both cross-entropies, the control and the signature.",
    )


def _inconclusive(reason: str, advice: str) -> Verdict:
    return Verdict("inconclusive", reason, advice)
