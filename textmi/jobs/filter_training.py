"""Training on the noisy corpus itself, so that no pair is scored by a model that saw it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from textmi.data.corpus import Corpus, marking
from textmi.data.folds import Folds, deal_folds
from textmi.data.groups import Rows
from textmi.data.splitting import shuffle_keys
from textmi.errors import TextmiError, option
from textmi.filter.fitted import find_copies, pmi_threshold
from textmi.jobs.filter_options import FilterOptions
from textmi.jobs.stored_filter import Runs
from textmi.models.scoring import score_corpus
from textmi.runs.fitting import fit_run
from textmi.runs.folder import settings_hash
from textmi.runs.plan import plan_training
from textmi.runs.recipes import Recipe
from textmi.runs.stored import StoredRun
from textmi.training.devices import choose_device

MIN_TRAINING_PAIRS = 20


def train_in_folds(
    corpus: Corpus, recipe: Recipe, options: FilterOptions, max_pairs: int, work: Path
) -> Runs:
    """Each later round trains on the sampled pairs that the round before would keep."""
    allowed = corpus.profile.usable
    if options.drop_copies:
        allowed = allowed & ~np.concatenate([*map(find_copies, corpus.batches())])
    rows, hashes = np.flatnonzero(allowed), corpus.profile.pair_hashes
    fold_of = deal_folds(corpus.profile, options.folds)
    folds = Folds.over(hashes, fold_of, options.folds)
    # One of each pair, or of a frequent pair one in each fold; in a random order.
    keys = shuffle_keys(hashes + (fold_of - folds.of(hashes)).astype(np.uint64), 0)
    in_sample = marking(rows[np.unique(keys[rows], return_index=True)[1]][:max_pairs], len(corpus))
    sample, fold_of = _enough_of(corpus, in_sample), fold_of[in_sample]
    # The user's groups may be too few to make each training's own splits from.
    sample = replace(
        sample, profile=replace(sample.profile, group_hashes=sample.profile.pair_hashes)
    )
    trusted = np.ones(len(sample), bool)
    for rounds_left in reversed(range(options.rounds)):
        trainings = (_enough_of(sample, trusted & (fold_of != n)) for n in range(options.folds))
        runs = Runs([_train(own, recipe, options, work) for own in trainings], folds)
        if rounds_left and (bits := pmi_threshold(runs.scorer, sample)) is not None:
            trusted = score_corpus(runs.scorer, sample).pmi_bits >= bits
    return runs


def _train(pairs: Corpus, recipe: Recipe, options: FilterOptions, work: Path) -> StoredRun:
    """Under its own signature, so that a job which was stopped finds it again."""
    plan = plan_training({"train": pairs}, recipe, choose_device(options.device))
    settings = settings_hash(plan.config.model_dump())
    folder = work / f"{plan.fingerprints['train']}-{settings}-{plan.config.seed}"
    return fit_run(folder, plan, resume=True)


def _enough_of(corpus: Corpus, chosen: Rows) -> Corpus:
    if chosen.sum() < MIN_TRAINING_PAIRS:
        raise TextmiError(
            f"{corpus.name} has too few related pairs to train a filter on. Give thousands, or "
            f"pass {option('model')} with a run or hf:NAME."
        )
    return corpus.subset(chosen)
