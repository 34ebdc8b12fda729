"""What each result shows in a terminal or a notebook."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from textmi.display import Block, Grid, Lines, blocks_of
from textmi.estimate.cautions import list_skips
from textmi.estimate.comparison import Comparison
from textmi.estimate.result import Estimate
from textmi.estimate.sanity import Sanity
from textmi.filtering.outcome import Filtered
from textmi.runs.result import Trained
from textmi.workflows.demo import Demo
from textmi.workflows.report import Report
from textmi.workflows.score import Scores, Shard
from textmi.workflows.translate import Translated

FIGURE_HEADINGS = ("H(X)", "H(X|Y)", "MI", "95% interval", "Pairs")
SHOWN_TRANSLATIONS = 10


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


def breakdown(heading: str, parts: Mapping[str, Estimate]) -> Grid:
    rows = [[printable(label), *figures(part)] for label, part in parts.items()]
    return Grid([heading, *FIGURE_HEADINGS], rows)


def estimate_lines(result: Estimate, extra: Lines = ()) -> Lines:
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
    return [*lines, *extra, ("Signature", result.signature)]


@blocks_of.register
def _estimate(result: Estimate) -> list[Block]:
    return [estimate_lines(result)]


@blocks_of.register
def _trained(result: Trained) -> list[Block]:
    lines = []
    if seeds := result.seeds:
        spread = f"mean {seeds.mean_bits:.2f} bits, standard deviation {seeds.sd_bits:.2f}"
        lines.append((f"Over {len(seeds.seeds)} seeds", spread))
    if result.reverse:
        gap = f"the gap of {result.direction_gap_bits:.2f} is model error"
        lines.append(("Sides swapped", f"{result.reverse.mi_bits:.2f} bits; {gap}"))
    return [estimate_lines(result.estimate, [*lines, ("Run", str(result.run))])]


@blocks_of.register
def _scores(result: Scores) -> list[Block]:
    lines = []
    if found := result.contrastive:
        bound = f"{found.bound_bits:.2f} bits, of a possible {found.ceiling_bits:.2f}"
        lines = [("Contrastive bound", bound), ("Independence", f"p = {found.p_value:.2g}")]
    parts = [breakdown("Bits a pair", result.by)] if result.by else []
    return [estimate_lines(result.estimate, lines), *parts]


@blocks_of.register
def _shard(result: Shard) -> list[Block]:
    return [
        f"Shard {result.shard} scored {result.rows:,} rows into {result.folder}. When all have "
        "ended, run this command with --resume in place of --shard."
    ]


@blocks_of.register
def _report(result: Report) -> list[Block]:
    return [estimate_lines(result.estimate, [("Report", str(result.path))])]


def translation_summary(result: Translated) -> str:
    if result.bleu is None:
        return f"Translated {result.sources - result.not_translated:,} sources."
    return (
        f"BLEU {result.bleu:.2f}  {result.bleu_signature}\n"
        f"chrF {result.chrf:.2f}  {result.chrf_signature}"
    )


@blocks_of.register
def _translated(result: Translated) -> list[Block]:
    first = [printable(line) for line in result.translations[:SHOWN_TRANSLATIONS]]
    shown = [*first, *["…"] * (result.sources > len(first))]
    return [*([] if result.out else ["\n".join(shown)]), translation_summary(result)]


@blocks_of.register
def _sanity(result: Sanity) -> list[Block]:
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
        parts.append(Grid(["Intact", "MI", "Bounds", "Within tolerance"], list(rows)))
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
    return [*parts, verdict]


def failed_control(result: Sanity) -> str | None:
    """What it means for the estimate that the control is out of tolerance; None if it is not."""
    if replace(result, dose=()).passed:
        return None
    if (result.shuffled or result.mismatched).mi_bits > 0:
        return "unrelated pairs score too, so the estimate is inflated. q(X) may be too weak"
    return "useless sources mislead q(X|Y), so the estimate is probably low. Use more pairs"


@blocks_of.register
def _demo(result: Demo) -> list[Block]:
    control, pairs = result.shuffled, result.pairs
    limit = f"from all {pairs:,} pairs, a contrastive bound could show {math.log2(pairs):.1f} bits"
    lines = [
        ("True value", f"{result.true_mi_bits:.2f} bits a pair"),
        ("Shuffled control", bits_with_interval(control.mi_bits, control.ci95_bits)),
        ("For comparison", limit),
    ]
    example = "\n  ".join(["A generated pair:", *result.example])
    return [example, estimate_lines(result.estimate, lines)]


@blocks_of.register
def _comparison(result: Comparison) -> list[Block]:
    p_value = "none" if result.p_value is None else f"{result.p_value:.2g}"
    lines = [
        ("First minus second", bits_with_interval(result.difference_bits, result.ci95_bits)),
        ("p-value", f"{p_value} ({'paired' if result.paired else 'independent samples'})"),
        ("Comparable", "yes" if result.comparable else "no: see the warnings"),
    ]
    return [breakdown("Bits a pair", {"first": result.first, "second": result.second}), lines]


@blocks_of.register
def _filtered(result: Filtered) -> list[Block]:
    errors = (
        f"about {result.expected_good_removed:,.0f} good pairs removed, and "
        f"{result.expected_unrelated_kept:,.0f} unrelated ones kept"
    )
    return [
        [
            ("Kept", f"{result.kept:,} of {result.rows:,} rows"),
            ("Removed", list_skips(result.removed) or "none"),
            ("Threshold", f"{result.threshold_bits:.2f} bits of PMI"),
            ("Unrelated pairs", f"{result.unrelated_share:.1%} of the corpus, by the fit"),
            ("Expected errors", errors),
            ("Copies of the source", f"{result.copies:,}"),
            ("Signature", result.estimate.signature),
        ]
    ]
