"""What a filter's result shows in a terminal, a notebook or a page."""

from textmi.display import Block, Grid, Lines, blocks_of
from textmi.filtering.decision import MEANINGS
from textmi.filtering.outcome import Filtered
from textmi.filtering.review import Review
from textmi.presentation.templates import TEMPLATES

SHOWN_CHARACTERS = 600
_UNITS = {
    "score": "on the score, which is log2 of the odds that a pair is good",
    "pmi_bits": "bits of PMI",
    "pmi_bits_per_token": "bits of PMI a token",
    "ifd": "of IFD, and under 1",
}


@blocks_of.register
def _filtered(result: Filtered) -> list[Block]:
    rows = [
        (f"{reason}: {MEANINGS[reason]}" if reason in MEANINGS else reason, f"{count:,}")
        for reason, count in result.removed.items()
    ]
    return [_summary(result), *([Grid(("Removed for", "Rows"), rows)] if rows else [])]


def _summary(result: Filtered) -> Lines:
    cut = result.threshold
    lines = [
        ("Kept", f"{result.kept:,} of {result.rows:,} rows"),
        ("Threshold", "none" if cut is None else f"{cut:.2f} {_UNITS[result.ranked_by]}"),
    ]
    if result.ranked_by == "score":
        translations = f"translations from {' to '.join(result.languages or ())}"
        other = "no translations, so length, numbers and language do not count"
        lines.append(("Taken for", translations if result.languages else other))
    if result.expected_good_removed is not None:
        errors = (
            f"up to about {result.expected_good_removed:,.0f} good pairs removed, and "
            f"{result.expected_unrelated_kept:,.0f} bad ones kept"
        )
        lines.append(("Unrelated pairs", f"{result.unrelated_share:.1%} of the corpus, by the fit"))
        lines.append(("Expected errors", errors))
    lines.append(("Copies of the source", f"{result.copies:,}"))
    return [*lines, ("Signature", result.estimate.signature)]


def render_review(result: Filtered, review: Review) -> str:
    return TEMPLATES.get_template("filtering.html").render(
        result=result,
        summary=_summary(result),
        review=review,
        meanings=MEANINGS,
        characters=SHOWN_CHARACTERS,
    )
