"""What a filter's result shows in a terminal or a notebook."""

from textmi.display import Block, blocks_of
from textmi.estimate.cautions import list_skips
from textmi.filtering.outcome import Filtered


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
