"""The estimate: a difference of two cross-entropies (McAllester and Stratos 2020, equation 17)."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from textmi.data.corpus import Corpus
from textmi.data.leaks import seen_source_share
from textmi.data.profile import Profile, count_skips
from textmi.display import list_counts
from textmi.errors import Notice, TextmiError
from textmi.estimate import familiarity, warnings
from textmi.estimate.bounds import theorem_1_1_limit_bits
from textmi.estimate.columns import ColumnsRead
from textmi.estimate.interval import Mean, group_sizes
from textmi.estimate.result import Estimate, Figures, LabelFigures, Member
from textmi.estimate.scores import ScoredRows
from textmi.estimate.unrelated import NO_BITS, Bits, find_unrelated
from textmi.scorer import ScorerInfo
from textmi.version import __version__


def mean_pmi(rows: ScoredRows) -> Mean:
    rows = rows.counted
    mean = rows.mean_of(rows.pmi_bits)
    return mean.across_seeds(np.subtract(*rows.mean_bits("by_seed").T))


def summarise_corpus(
    rows: ScoredRows, corpus: Corpus, info: ScorerInfo, mismatched_bits: Bits
) -> Estimate:
    """Gives the estimate with the warnings that need the corpus's texts too."""
    notices = [*corpus.notices, *warnings.about_collapse(rows, corpus)]
    notices += familiarity.about_sources(corpus, info.seen)
    return summarise(rows, info, mismatched_bits, notices)


def summarise(
    all_rows: ScoredRows,
    info: ScorerInfo,
    mismatched_bits: Bits = NO_BITS,
    notices: Iterable[Notice] = (),
) -> Estimate:
    """Gives the estimate. `mismatched_bits` holds the PMI of some mismatched pairs."""
    skipped, rows = count_skips(all_rows["skip_code"]), all_rows.counted
    if not len(rows):
        remedy = "For longer pairs, train with a higher max_tokens."
        if "unseen_label" in skipped:
            remedy = f"The run's labels are {', '.join(map(repr, info.labels[:20]))}."
        raise TextmiError(f"No pair could be scored ({list_counts(skipped)}). {remedy}")
    profile, mean, scored = rows.profile, mean_pmi(rows), all_rows.without_skips
    leaks, left_out = int(scored["leaked"].sum()), len(rows) < len(scored)
    h_x_bits, h_x_given_y_bits = _cross_entropies(rows)
    unrelated = find_unrelated(rows.pmi_bits, info, mismatched_bits)
    groups = len(group_sizes(profile.independent_hashes))
    tokens = int(rows["tokens"].sum())
    unknown_rate = int(rows["unknown_tokens"].sum()) / tokens
    all_notices = (
        *notices,
        *info.notices,
        *warnings.about_skips(skipped, len(all_rows), "the pairs to score"),
        *warnings.about_sample(groups, mean, unrelated),
        *warnings.about_leaks(leaks, len(scored), left_out),
        *warnings.about_text(rows, info, unknown_rate),
    )
    return Estimate(
        mi_bits=h_x_bits - h_x_given_y_bits,
        ci95_bits=mean.ci95,
        h_x_bits=h_x_bits,
        h_x_given_y_bits=h_x_given_y_bits,
        pairs=len(rows),
        tokens=tokens,
        groups=groups,
        grouped=profile.groups.counts,
        columns=ColumnsRead.of(profile.options.columns_read),
        given=profile.given,
        context=profile.options.context,
        accuracy=_accuracy(rows) if info.labels else None,
        by_label=_by_label(rows) if info.labels else {},
        members=_members(rows, info),
        skipped=dict(Counter(skipped) + Counter(leaked=leaks * left_out)),
        seen_pairs=leaks,
        with_leaked=_figures(scored) if left_out else None,
        seen_source_share=seen_source_share(profile, info.seen),
        unknown_token_rate=unknown_rate,
        unrelated_share=unrelated.share,
        unrelated_share_is_ceiling=unrelated.ceiling is not None,
        mixture_mi_bits=unrelated.mixture_mi_bits,
        lower_bound_limit_bits=theorem_1_1_limit_bits(groups),
        warnings=warnings.one_of_each_code(all_notices),
        signature=_signature(info, all_rows.profile),
    )


def _cross_entropies(rows: ScoredRows) -> tuple[float, float]:
    return float(rows["h_x_bits"].mean()), float(rows["h_x_given_y_bits"].mean())


def _figures(rows: ScoredRows) -> Figures:
    return Figures.of(len(rows), *_cross_entropies(rows))


def _accuracy(rows: ScoredRows) -> float:
    return float((rows["predicted"] == rows["label"]).mean())


def _by_label(rows: ScoredRows) -> dict[str, LabelFigures]:
    labels, places = np.unique(rows["label"], return_inverse=True)
    figures = {}
    for place, label in enumerate(labels):
        labelled = rows.select(places == place)
        figures[label] = LabelFigures(**vars(_figures(labelled)), accuracy=_accuracy(labelled))
    return figures


def _members(rows: ScoredRows, info: ScorerInfo) -> list[Member]:
    if not info.members:
        return []
    entropies = rows.mean_bits("by_member").tolist()
    return [
        Member(
            recipe=member.recipe,
            h_x_bits=h_x_bits,
            h_x_given_y_bits=h_x_given_y_bits,
            mi_bits=h_x_bits - h_x_given_y_bits,
            marginal_share=member.marginal_share,
            conditional_share=member.conditional_share,
        )
        for member, (h_x_bits, h_x_given_y_bits) in zip(info.members, entropies, strict=True)
    ]


def _signature(info: ScorerInfo, profile: Profile) -> str:
    asked = {
        "given": profile.given,
        "context": profile.options.context,
        "data": profile.fingerprint,
    }
    parts = (f"{name}:{value}" for name, value in asked.items() if value)
    return "|".join([f"textmi:{__version__}", info.signature, *parts])
