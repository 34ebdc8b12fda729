"""From a run's score table to its result. Nothing here runs a model."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmi.data.profile import count_skips
from textmi.estimate.difference import summarise, summarise_corpus
from textmi.estimate.familiarity import about_splits
from textmi.estimate.result import Estimate, Figures
from textmi.estimate.sanity import about_move
from textmi.estimate.score_table import ScoreTable
from textmi.estimate.scores import ScoredRows, per_pair_batches
from textmi.estimate.warnings import about_skips, one_of_each_code
from textmi.io.rows import CHUNK_ROWS
from textmi.models.family import Plan
from textmi.runs.folder import PAIRS
from textmi.runs.outputs import write_scores
from textmi.runs.result import Seeds, Trained
from textmi.scorer import ScorerInfo

_ABOUT_ONE_SEED = ("negative_estimate", "many_unrelated", "unlike_training", "data_limited")


def sum_up_test_split(
    plan: Plan[Any],
    scores: ScoreTable,
    info: ScorerInfo,
    too_long_training_pairs: int,
    valid_skip_codes: NDArray[np.uint8],
) -> Estimate:
    """Gives the estimate on the test split, which counts what the other splits skipped too."""
    train, valid = plan.splits["train"], plan.splits["valid"]
    skipped_in_train = Counter(count_skips(train.profile.skip_codes))
    skipped_in_train += Counter(too_long=too_long_training_pairs)
    skipped_in_valid = Counter(count_skips(valid_skip_codes))
    notices = [
        *plan.notices,
        *about_splits(plan.splits),
        *about_skips(skipped_in_train, len(train), "the pairs of the train split"),
        *about_skips(skipped_in_valid, len(valid), "the pairs of the valid split"),
    ]
    rows = scores.real_rows(plan.splits["test"], info)
    estimate = summarise(rows, info, scores.mismatched_pmi_bits, notices)
    skipped = Counter(estimate.skipped) + skipped_in_train + skipped_in_valid
    return replace(estimate, skipped=dict(skipped))


def sum_up_corpus(folder: Path, plan: Plan[Any], scores: ScoreTable, info: ScorerInfo) -> Estimate:
    """Gives the estimate of a run that held out every row in turn, and writes each row's scores."""
    corpus = replace(plan.splits["test"], notices=plan.notices)
    rows = scores.real_rows(corpus, info)
    estimate = summarise_corpus(rows, corpus, info, scores.mismatched_pmi_bits)
    _write_pairs(folder, rows)
    return estimate


def sum_up_seeds(
    folder: Path,
    plan: Plan[Any],
    scores: ScoreTable,
    info: ScorerInfo,
    results: dict[int, Trained],
) -> Trained:
    """Gives the result of the seeds' mean. `results` has each seed's, with the run's own first."""
    first = next(iter(results.values()))
    rows = scores.real_rows(plan.splits["test"], info)
    notices = [notice for notice in first.warnings if notice.code not in _ABOUT_ONE_SEED]
    estimate = summarise(rows, info, scores.mismatched_pmi_bits, notices)
    if plan.folds or plan.one_pass:
        _write_pairs(folder, rows)
    mi_bits = [h_x - h_x_given_y for h_x, h_x_given_y in rows.counted.mean_bits("by_seed").tolist()]
    result = replace(
        first,
        estimate=replace(estimate, skipped=first.estimate.skipped),
        seeds=Seeds(list(results), mi_bits, statistics.fmean(mi_bits), statistics.stdev(mi_bits)),
    )
    halfways = [each.halfway for each in results.values() if each.halfway]
    if first.seeds and first.halfway:  # it is already the mean of so many seeds
        earlier = len(first.seeds.seeds)
        halfways[:earlier] = [first.halfway] * earlier
    return with_halfway(result, _mean_figures(halfways)) if halfways else result


def with_halfway(result: Trained, halfway: Figures) -> Trained:
    """Adds what one pass had found half way, with a warning if the estimate has moved since."""
    estimate = result.estimate
    move = about_move(halfway.mi_bits, halfway.pairs, estimate, estimate.pairs)
    estimate = replace(estimate, warnings=one_of_each_code([*estimate.warnings, *move]))
    return replace(result, estimate=estimate, halfway=halfway)


def _mean_figures(figures: Sequence[Figures]) -> Figures:
    return Figures.of(
        pairs=round(statistics.fmean(each.pairs for each in figures)),
        h_x_bits=statistics.fmean(each.h_x_bits for each in figures),
        h_x_given_y_bits=statistics.fmean(each.h_x_given_y_bits for each in figures),
    )


def _write_pairs(folder: Path, rows: ScoredRows) -> None:
    write_scores(folder / PAIRS, per_pair_batches(rows.table.to_batches(CHUNK_ROWS)))
