"""Short, readable results for a terminal."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tabulate import tabulate

from textmi.estimate.cautions import list_skips
from textmi.estimate.comparison import Comparison
from textmi.estimate.contrastive import Contrastive
from textmi.estimate.result import Estimate
from textmi.filtering.summary import Filtered
from textmi.runs.controls import Sanity
from textmi.seam import Pair

Lines = Sequence[tuple[str, str]]
FIGURE_HEADINGS = ("H(X)", "H(X|Y)", "MI", "95% interval", "Pairs")


def labelled(lines: Lines) -> str:
    width = max(len(label) for label, _ in lines)
    return "\n".join(f"{label:<{width}}  {value}" for label, value in lines)


def interval(ends: Sequence[float] | None) -> str:
    return f"{ends[0]:.2f} to {ends[1]:.2f}" if ends else "none"


def bits_with_interval(bits: float, ends: Sequence[float] | None) -> str:
    return f"{bits:.2f} bits a pair (95% interval {interval(ends)})"


def figures(result: Estimate) -> list[str]:
    bits = (f"{value:.2f}" for value in (result.h_x_bits, result.h_x_given_y_bits, result.mi_bits))
    return [*bits, interval(result.ci95_bits), f"{result.pairs:,}"]


def printable(name: str) -> str:
    """Users' text on one line, with no control codes for the terminal to obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)


def columns(rows: Iterable[Sequence[str]], headings: Sequence[str], style: str = "simple") -> str:
    alignment = ["left", *["right"] * (len(headings) - 1)]
    return tabulate(list(rows), headings, style, disable_numparse=True, colalign=alignment)


def breakdown(heading: str, parts: Mapping[str, Estimate]) -> str:
    rows = ([printable(label), *figures(part)] for label, part in parts.items())
    return columns(rows, [heading, *FIGURE_HEADINGS])


def estimate(result: Estimate, extra: Lines = ()) -> str:
    scored = f"{result.pairs:,} pairs, {result.tokens:,} target tokens"
    if result.groups < result.pairs:
        scored += f", {result.groups:,} groups"
    lines = [
        ("Mutual information", bits_with_interval(result.mi_bits, result.ci95_bits)),
        ("H(X)", f"{result.h_x_bits:.2f} bits for a target alone"),
        ("H(X|Y)", f"{result.h_x_given_y_bits:.2f} bits given its source"),
        (
            "Unrelated pairs",
            f"{result.unrelated_share:.1%}; allowing for them, {result.mixture_mi_bits:.2f} bits",
        ),
        ("Scored", scored),
    ]
    if result.skipped:
        lines.append(("Skipped", list_skips(result.skipped)))
    if result.unknown_token_rate:
        lines.append(("Unknown words", f"{result.unknown_token_rate:.2%} of the target tokens"))
    return labelled([*lines, *extra, ("Signature", result.signature)])


def repeats(result: Mapping[str, Any]) -> Lines:
    lines = []
    if seeds := result.get("seeds"):
        spread = f"mean {seeds['mean_bits']:.2f} bits, standard deviation {seeds['sd_bits']:.2f}"
        lines.append((f"Over {len(seeds['seeds'])} seeds", spread))
    if reverse := result.get("reverse"):
        gap = f"the gap of {result['direction_gap_bits']:.2f} is model error"
        lines.append(("Sides swapped", f"{reverse['mi_bits']:.2f} bits; {gap}"))
    return lines


def contrastive(result: Contrastive) -> Lines:
    bound = f"{result.bound_bits:.2f} bits, of a possible {result.ceiling_bits:.2f}"
    return [("Contrastive bound", bound), ("Independence", f"p = {result.p_value:.2g}")]


def sanity(result: Sanity) -> str:
    named = {"real": result.real, "shuffled": result.shuffled, "mismatched": result.mismatched}
    parts = [breakdown("Bits a pair", {name: part for name, part in named.items() if part})]
    if result.dose:
        rows = (
            [
                f"{d.intact_share:.0%}",
                f"{d.mi_bits:.2f}",
                interval((d.low_bits, d.high_bits)),
                "yes" if d.within_bounds else "NO",
            ]
            for d in result.dose
        )
        parts.append(columns(rows, ["Intact", "MI", "Bounds", "Within tolerance"]))
    rule = f"with no retraining, mismatched pairs must score under {result.tolerance_bits:.2f} bits"
    if result.shuffled:
        rule = f"the shuffled control must be within {result.tolerance_bits:.2f} bits of zero"
    rule += ", and each dose within its bounds" if result.dose else ""
    verdict = [
        ("Verdict", f"{'passed' if result.passed else 'FAILED'} ({rule})"),
        (
            "Real estimate",
            f"{'can' if result.distinguishable_from_zero else 'cannot'} be told from zero",
        ),
        *([("Meaning", meaning)] if (meaning := failed_control(result)) else []),
        ("Signature", result.real.signature),
    ]
    return "\n\n".join([*parts, labelled(verdict)])


def failed_control(result: Sanity) -> str | None:
    """What it means for the estimate that the control is out of tolerance; None if it is not."""
    if replace(result, dose=()).passed:
        return None
    if (result.shuffled or result.mismatched).mi_bits > 0:
        return "unrelated pairs score too, so the estimate is inflated. q(X) may be too weak"
    return "useless sources mislead q(X|Y), so the estimate is probably low. Use more pairs"


def demo(result: Sanity, true_bits: float, example: Pair, pairs: int) -> str:
    lines = [("True value", f"{true_bits:.2f} bits a pair")]
    if control := result.shuffled:
        lines.append(("Shuffled control", bits_with_interval(control.mi_bits, control.ci95_bits)))
    limit = f"from all {pairs:,} pairs, a contrastive bound could show {math.log2(pairs):.1f} bits"
    lines.append(("For comparison", limit))
    return f"A generated pair:\n  {example[0]}\n  {example[1]}\n\n{estimate(result.real, lines)}"


def comparison(result: Comparison) -> str:
    difference = result.difference
    p_value = "none" if difference.p_value is None else f"{difference.p_value:.2g}"
    lines = [
        ("First minus second", bits_with_interval(difference.value, difference.ci95)),
        ("p-value", f"{p_value} ({'paired' if result.paired else 'independent samples'})"),
        ("Comparable", "no: see the warnings" if result.doubts else "yes"),
    ]
    sides = breakdown("Bits a pair", {"first": result.first, "second": result.second})
    return f"{sides}\n\n{labelled(lines)}"


def filtered(result: Filtered) -> str:
    errors = (
        f"about {result.expected_good_removed:,.0f} good pairs removed, and "
        f"{result.expected_unrelated_kept:,.0f} unrelated ones kept"
    )
    return labelled(
        [
            ("Kept", f"{result.kept:,} of {result.rows:,} rows"),
            ("Removed", list_skips(result.removed) or "none"),
            ("Threshold", f"{result.threshold_bits:.2f} bits of PMI"),
            ("Unrelated pairs", f"{result.unrelated_share:.1%} of the corpus, by the fit"),
            ("Expected errors", errors),
            ("Copies of the source", f"{result.copies:,}"),
            ("Signature", result.estimate.signature),
        ]
    )
