"""When a figure is doubtful, why, and what to do. docs/trust.md lists the codes."""

from collections.abc import Iterator, Mapping

from textmi.errors import Notice
from textmi.estimate.interval import Mean
from textmi.estimate.scores import PairScores
from textmi.estimate.unrelated import Mixture
from textmi.scorer import ScorerInfo

SMALL_SAMPLE_GROUPS = 100
MANY_SKIPPED_SHARE = 0.01
MANY_UNKNOWN_RATE = 0.01
MANY_UNRELATED_SHARE = 0.1
UNFAMILIAR_COST_RATIO = 1.3
_BY_DESIGN = ("example", "no_context")


def list_skips(skipped: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in skipped.items())


def about_skips(skipped: Mapping[str, int], rows: int, where: str) -> Iterator[Notice]:
    if too_long := skipped.get("too_long"):
        yield Notice(
            "too_long",
            f"{too_long:,} of {where} are over the length limit and were skipped, not cut. "
            "To keep them, train with a higher max_tokens, or split them.",
        )
    if (
        sum(skipped.values()) - sum(skipped.get(why, 0) for why in _BY_DESIGN)
        > MANY_SKIPPED_SHARE * rows
    ):
        yield Notice(
            "many_skipped",
            f"Of {where} ({rows:,}), some were skipped: {list_skips(skipped)}. The figure "
            "describes only the rest. Check that the right columns and files were read.",
        )


def about_sample(groups: int, mean: Mean, mixture: Mixture | None) -> Iterator[Notice]:
    """`mixture` is None where the model cannot tell unrelated pairs from the rest."""
    if groups < SMALL_SAMPLE_GROUPS:
        yield Notice(
            "small_sample",
            f"The sample is small: {groups} independent pairs or groups were scored, so the "
            f"interval is rough. Score at least {SMALL_SAMPLE_GROUPS}.",
        )
    if mean.value < 0:
        yield Notice(
            "negative_estimate",
            "The estimate is negative, which mutual information never is: q(X|Y) did worse than "
            "q(X). Near zero, read it as no dependence found. Far below, the model trusts sources "
            "that do not fit their targets: check the alignment, and see mixture_mi_bits.",
        )
    if (
        mixture
        and mixture.unrelated_share > MANY_UNRELATED_SHARE
        and mixture.mi_bits > max(2, mean.value + 1)
    ):
        yield Notice(
            "many_unrelated",
            f"About {mixture.unrelated_share:.0%} of the pairs look unrelated, which pulls the "
            "estimate far down. Report mixture_mi_bits beside it, or run `textmi filter`.",
        )


def about_text(scores: PairScores, info: ScorerInfo, unknown_rate: float) -> Iterator[Notice]:
    if unknown_rate > MANY_UNKNOWN_RATE:
        yield Notice(
            "many_unknown",
            f"{unknown_rate:.1%} of the target tokens are unknown words, so both cross-entropies "
            'are too low. Report that rate, or train with tokens = "subwords".',
        )
    if familiar := info.familiar_bits_per_character:
        cost = scores.bits_per_character
        if cost > UNFAMILIAR_COST_RATIO * familiar:
            yield Notice(
                "unlike_training",
                f"These targets cost {cost:.2f} bits a character, against {familiar:.2f} for the "
                "run's validation text. Check that source and target are not swapped and are "
                "cased and tokenised alike, or train on text like this.",
            )
