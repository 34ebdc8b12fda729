"""Equation 17: the difference of the two cross-entropies, with what says how far to trust it."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from textmi.data.profile import Profile, count_skips
from textmi.errors import Notice, TextmiError
from textmi.estimate import bounds, familiarity
from textmi.estimate import warnings as cautions
from textmi.estimate.interval import Mean, group_sizes, grouped_mean
from textmi.estimate.result import Estimate, LabelFigures
from textmi.estimate.scores import PairScores
from textmi.estimate.unrelated import fit_mixture, unrelated_ceiling
from textmi.scorer import ScorerInfo
from textmi.version import __version__


def mean_pmi(scores: PairScores) -> Mean:
    scores = scores.without_skips()
    return grouped_mean(
        scores.pmi_bits, scores.survey.independent_hashes, scores.survey.links.units
    )


def summarise(
    all_scores: PairScores,
    info: ScorerInfo,
    notices: Iterable[Notice] = (),
    skipped_elsewhere: Mapping[str, int] | None = None,
    mismatched_median_bits: Callable[[], float] | None = None,
) -> Estimate:
    """`mismatched_median_bits` is called only where the model is too weak to do without it."""
    skipped = count_skips(all_scores.records["skip_code"])
    scores = all_scores.without_skips()
    records, facts = scores.records, scores.survey
    if not len(records):
        remedy = "For longer pairs, train with a higher max_tokens."
        if "unseen_label" in skipped:
            remedy = f"The run's labels are {', '.join(map(repr, all_scores.labels[:20]))}."
        raise TextmiError(f"No pair could be scored ({cautions.list_skips(skipped)}). {remedy}")
    mean, mixture = mean_pmi(scores), fit_mixture(scores.pmi_bits)
    unrelated_share = mixture.unrelated_share
    # A model that had few pairs to learn from is often sure, and wrong.
    well_trained = all(notice.code != "small_sample" for notice in info.notices)
    is_sure = not unrelated_share or (well_trained and mixture.tells_apart(scores.pmi_bits))
    is_sure = is_sure and not scores.labels  # an unrelated source often has the right label
    if mismatched_median_bits and not is_sure:
        ceiling = unrelated_ceiling(scores.pmi_bits, mismatched_median_bits())
        unrelated_share = min(unrelated_share, ceiling)
    sizes = group_sizes(facts.independent_hashes)
    h_x, h_x_given_y = records["h_x_bits"], records["h_x_given_y_bits"]
    h_x_bits, h_x_given_y_bits = (float(h.mean(dtype=np.float64)) for h in (h_x, h_x_given_y))
    h_x_bound, h_x_given_y_bound = (
        bounds.theorem_5_1_interval_bits(h, limit, bounds.effective_samples(sizes))
        if (limit := info.max_sequence_bits)
        else None
        for h in (h_x, h_x_given_y)
    )
    tokens = int(records["tokens"].sum(dtype=np.int64))
    unknown_rate = int(records["unknown_tokens"].sum(dtype=np.int64)) / tokens
    warnings = (
        *notices,
        *info.notices,
        *cautions.about_skips(skipped, len(all_scores.records), "the pairs to score"),
        *cautions.about_sample(len(sizes), mean, mixture if is_sure else None),
        *familiarity.about_overlap(facts, info.memory),
        *cautions.about_text(scores, info, unknown_rate),
    )
    for reason, count in (skipped_elsewhere or {}).items():
        skipped[reason] = skipped.get(reason, 0) + count
    return Estimate(
        mi_bits=h_x_bits - h_x_given_y_bits,
        ci95_bits=mean.ci95,
        h_x_bits=h_x_bits,
        h_x_given_y_bits=h_x_given_y_bits,
        pairs=len(records),
        tokens=tokens,
        groups=len(sizes),
        grouped=facts.links.counts,
        given=facts.given,
        context=facts.options.context,
        accuracy=_accuracy(records) if scores.labels else None,
        by_label=_by_label(scores),
        skipped=skipped,
        seen_pairs=int(familiarity.seen_pairs(facts, info.memory).sum()),
        unknown_token_rate=unknown_rate,
        unrelated_share=unrelated_share,
        unrelated_share_is_ceiling=not is_sure,
        mixture_mi_bits=mixture.mi_bits,
        lower_bound_limit_bits=bounds.theorem_1_1_limit_bits(len(sizes)),
        h_x_bound95_bits=h_x_bound,
        h_x_given_y_bound95_bits=h_x_given_y_bound,
        bounds_vacuous=h_x_bound[0] <= h_x_given_y_bound[1]
        if h_x_bound and h_x_given_y_bound
        else None,
        warnings=tuple(dict.fromkeys(warnings)),
        signature=_signature(info, all_scores.survey),
    )


def _accuracy(records: NDArray[np.void]) -> float:
    return float(np.mean(records["predicted"] == records["label"]))


def _by_label(scores: PairScores) -> dict[str, LabelFigures]:
    figures = {}
    for place, label in enumerate(scores.labels):
        if len(own := scores.records[scores.records["label"] == place]):
            h_x, h_x_given_y = (
                float(own[h].mean(dtype=float)) for h in ("h_x_bits", "h_x_given_y_bits")
            )
            figures[label] = LabelFigures(
                len(own), h_x - h_x_given_y, h_x, h_x_given_y, _accuracy(own)
            )
    return figures


def _signature(info: ScorerInfo, facts: Profile) -> str:
    asked = {"given": facts.given, "context": facts.options.context, "data": facts.fingerprint}
    parts = (f"{name}:{value}" for name, value in asked.items() if value)
    return "|".join([f"textmi:{__version__}", info.signature, *parts])
