"""Equation 17: the difference of the two cross-entropies, with what says how far to trust it."""

from collections.abc import Iterable, Mapping

import numpy as np

from textmi.corpus.survey import count_skips
from textmi.errors import TextmiError
from textmi.estimate import bounds, cautions
from textmi.estimate.interval import Mean, group_sizes, grouped_mean
from textmi.estimate.mixture import fit_mixture
from textmi.estimate.result import Estimate
from textmi.estimate.scores import PairScores
from textmi.notice import Notice
from textmi.seam import Background
from textmi.version import __version__


def mean_pmi(scores: PairScores) -> Mean:
    scores = scores.without_skips()
    return grouped_mean(scores.pmi_bits, scores.survey.group_hashes, scores.survey.pair_hashes)


def summarise(
    all_scores: PairScores,
    background: Background,
    notices: Iterable[Notice] = (),
    skipped_elsewhere: Mapping[str, int] | None = None,
) -> Estimate:
    skipped = count_skips(all_scores.records["skip_code"])
    scores = all_scores.without_skips()
    records = scores.records
    if not len(records):
        raise TextmiError(
            f"No pair could be scored ({cautions.list_skips(skipped)}). For longer pairs, "
            "train with a higher max_tokens."
        )
    mean, mixture = mean_pmi(scores), fit_mixture(scores.pmi_bits)
    sizes = group_sizes(scores.survey.group_hashes)
    h_x, h_x_given_y = records["h_x_bits"], records["h_x_given_y_bits"]
    h_x_bits, h_x_given_y_bits = (float(h.mean(dtype=np.float64)) for h in (h_x, h_x_given_y))
    h_x_bound, h_x_given_y_bound = (
        bounds.theorem_5_1_interval_bits(h, limit, bounds.effective_samples(sizes))
        if (limit := background.max_sequence_bits)
        else None
        for h in (h_x, h_x_given_y)
    )
    tokens = int(records["tokens"].sum(dtype=np.int64))
    unknown_rate = int(records["unknown_tokens"].sum(dtype=np.int64)) / tokens
    warnings = (
        *notices,
        *background.notices,
        *cautions.about_skips(skipped, len(all_scores.records), "the pairs to score"),
        *cautions.about_sample(len(sizes), mean, mixture),
        *cautions.about_text(scores, background, unknown_rate),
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
        skipped=skipped,
        unknown_token_rate=unknown_rate,
        unrelated_share=mixture.unrelated_share,
        mixture_mi_bits=mixture.mi_bits,
        lower_bound_limit_bits=bounds.theorem_1_1_limit_bits(len(sizes)),
        h_x_bound95_bits=h_x_bound,
        h_x_given_y_bound95_bits=h_x_given_y_bound,
        warnings=tuple(dict.fromkeys(warnings)),
        signature=f"textmi:{__version__}|{background.signature}|data:{all_scores.survey.fingerprint}",
    )
