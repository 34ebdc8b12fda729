"""What each result shows in a terminal or a notebook."""

import math
from collections.abc import Mapping, Sequence

from textmi.display import Block, Grid, Lines, blocks_of
from textmi.estimate.comparison import Comparison
from textmi.estimate.result import Estimate
from textmi.estimate.sanity import Sanity
from textmi.estimate.warnings import list_skips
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


def entropy_names(given: str | None) -> tuple[str, str]:
    return ("H(X|Z)", "H(X|Y,Z)") if given else ("H(X)", "H(X|Y)")


def context_phrase(rows: int) -> str:
    return (
        "the target of the row before" if rows == 1 else f"the targets of up to {rows} rows before"
    )


def unrelated(result: Estimate) -> tuple[str, str]:
    """The share, and what to make of it."""
    if result.unrelated_share_is_ceiling:
        return "unknown", "this model cannot tell them from hard pairs"
    return f"{result.unrelated_share:.1%}", f"allowing for them, {result.mixture_mi_bits:.2f} bits"


def breakdown(heading: str, parts: Mapping[str, Estimate]) -> Grid:
    rows = [[printable(label), *figures(part)] for label, part in parts.items()]
    names = entropy_names(next(iter(parts.values())).given)
    return Grid([heading, *names, *FIGURE_HEADINGS[2:]], rows)


def label_grids(result: Estimate) -> list[Grid]:
    rows = [
        [
            printable(label),
            *(f"{bits:.2f}" for bits in (own.h_x_bits, own.h_x_given_y_bits, own.mi_bits)),
            f"{own.accuracy:.1%}",
            f"{own.pairs:,}",
        ]
        for label, own in result.by_label.items()
    ]
    headings = ["Label", *entropy_names(result.given), "MI", "Accuracy", "Pairs"]
    return [Grid(headings, rows)] if rows else []


def estimate_lines(result: Estimate, extra: Lines = ()) -> Lines:
    scored = f"{result.pairs:,} pairs, {result.tokens:,} target tokens"
    if result.groups < result.pairs:
        scored += f", {result.groups:,} groups"
    alone, informed = entropy_names(result.given)
    lines = [
        ("Mutual information", bits_with_interval(result.mi_bits, result.ci95_bits)),
        (alone, f"{result.h_x_bits:.2f} bits for a target without its source"),
        (informed, f"{result.h_x_given_y_bits:.2f} bits with it"),
    ]
    if result.context:
        lines.append(("Y", context_phrase(result.context)))
    if result.given:
        lines.append(("Z", f"each row's {printable(result.given)}"))
    if result.accuracy is None:
        lines.append(("Unrelated pairs", "; ".join(unrelated(result))))
    else:
        lines.append(("Accuracy", f"{result.accuracy:.1%}"))
    lines.append(("Scored", scored))
    if result.grouped:
        lines.append(("Grouped", list_skips(result.grouped)))
    if result.skipped:
        lines.append(("Skipped", list_skips(result.skipped)))
    if result.unknown_token_rate:
        lines.append(("Unknown words", f"{result.unknown_token_rate:.2%} of the target tokens"))
    return [*lines, *extra, ("Signature", result.signature)]


@blocks_of.register
def _estimate(result: Estimate) -> list[Block]:
    return [estimate_lines(result), *label_grids(result)]


@blocks_of.register
def _trained(result: Trained) -> list[Block]:
    lines = []
    if seeds := result.seeds:
        spread = f"mean {seeds.mean_bits:.2f} bits, standard deviation {seeds.sd_bits:.2f}"
        lines.append((f"Over {len(seeds.seeds)} seeds", spread))
    if result.folds:
        lines.append(("Folds", f"{result.folds}; every pair's scores are in the run's pairs.jsonl"))
    if result.reverse:
        gap = f"the gap of {result.direction_gap_bits:.2f} is model error"
        lines.append(("Sides swapped", f"{result.reverse.mi_bits:.2f} bits; {gap}"))
    lines.append(("Run", str(result.run)))
    parts = label_grids(result.estimate)
    if result.members:
        rows = [
            [
                f"{place}: {printable(own.recipe)}",
                *(f"{bits:.2f}" for bits in (own.h_x_bits, own.h_x_given_y_bits, own.mi_bits)),
                f"{own.marginal_share:.0%}, {own.conditional_share:.0%}",
            ]
            for place, own in enumerate(result.members, 1)
        ]
        parts.append(Grid(["Member", *entropy_names(result.estimate.given), "MI", "Shares"], rows))
    return [estimate_lines(result.estimate, lines), *parts]


@blocks_of.register
def _scores(result: Scores) -> list[Block]:
    lines = []
    if found := result.contrastive:
        bound = f"{found.bound_bits:.2f} bits, of a possible {found.ceiling_bits:.2f}"
        lines = [("Contrastive bound", bound), ("Independence", f"p = {found.p_value:.2g}")]
    parts = label_grids(result.estimate)
    parts += [breakdown("Bits a pair", result.by)] if result.by else []
    if gains := result.top_words:
        rows = [[printable(word), f"{uses:,}", f"{bits:.2f}"] for word, uses, bits in gains]
        parts.append(Grid(["Words that gain most", "Uses", "Bits a use"], rows))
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
    if result.curve:
        points = {f"{point.train_pairs:,}": point.estimate for point in result.curve}
        parts.append(breakdown("Training pairs", points))
    verdict = [("Verdict", result.verdict), ("Why", result.reason), ("What to do", result.advice)]
    check = (
        f"{'passed' if result.passed else 'FAILED'} (tolerance {result.tolerance_bits:.2f} bits)"
    )
    return [verdict, *parts, [("Check", check), ("Signature", result.real.signature)]]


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
    test = f"paired by their {result.shared}" if result.paired else "independent samples"
    test += ", with q(X) left out" * (result.shared == "targets")
    lines = [
        ("First minus second", bits_with_interval(result.difference_bits, result.ci95_bits)),
        ("p-value", f"{p_value} ({test})"),
    ]
    if result.win_rate is not None:
        lines.append(("First is ahead on", f"{result.win_rate:.1%} of the rows"))
    lines.append(("Comparable", "yes" if result.comparable else "no: see the warnings"))
    return [breakdown("Bits a pair", {"first": result.first, "second": result.second}), lines]
