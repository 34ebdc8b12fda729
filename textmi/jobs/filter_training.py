"""Learning from the noisy corpus itself, so that no pair is scored by a model that saw it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from textmi.data.corpus import Corpus, marking
from textmi.data.groups import Rows
from textmi.data.splitting import shuffle_keys
from textmi.errors import TextmiError, option
from textmi.filter.fitted import find_copies, pmi_threshold
from textmi.filter.learning import draw_sample, fit_word_model
from textmi.filter.word_model import WordModel
from textmi.jobs.filter_options import FilterOptions
from textmi.jobs.inputs import open_recipe
from textmi.models.scoring import score_corpus
from textmi.runs.fitting import fit_run
from textmi.runs.folder import settings_hash
from textmi.runs.plan import plan_training
from textmi.runs.stored import StoredRun
from textmi.scorer import Scorer
from textmi.training.devices import choose_device

MIN_TRAINING_PAIRS = 40
FOLDS = 2
HELDOUT_PAIRS = 200  # no estimate is taken from them, so few are enough
NETWORKS, COUNTS = "plain", "counts"


def train_on_corpus(
    corpus: Corpus, options: FilterOptions, ranks_by_bits: bool, max_pairs: int, work: Path
) -> StoredRun | WordModel:
    """The filter's own score needs only its aligner. A ranking by bits gets the whole model of
    counts, whose q(X) is far better. Each later round learns from what the last would keep."""
    if options.config is None and (options.settings or options.epochs):
        options = replace(options, config=NETWORKS)  # those are its keys
    trusted = corpus.profile.usable
    if options.drop_copies:
        trusted = trusted & ~np.concatenate([find_copies(batch) for batch in corpus.batches()])
    allowed = trusted
    for rounds_left in reversed(range(options.rounds)):
        pairs = _distinct(corpus, trusted, max_pairs)
        trained: StoredRun | WordModel
        if options.config is None and not ranks_by_bits:
            trained = _align(corpus, pairs, options, max_pairs)
        else:
            trained = _train(pairs, options, work)
        scorer: Scorer = trained if isinstance(trained, WordModel) else trained.scorer
        if rounds_left and (bits := pmi_threshold(scorer, corpus)) is not None:
            trusted = allowed & (score_corpus(scorer, corpus).pmi_bits >= bits)
    return trained


def _distinct(corpus: Corpus, allowed: Rows, max_pairs: int) -> Corpus:
    """Choose one of each pair, at random."""
    rows = np.flatnonzero(allowed)
    keys = shuffle_keys(corpus.profile.pair_hashes[rows], 0)
    rows = rows[np.unique(keys, return_index=True)[1]][:max_pairs]
    if len(rows) < MIN_TRAINING_PAIRS:
        raise _too_few(corpus)
    return corpus.subset(marking(rows, len(corpus)))


def _align(corpus: Corpus, pairs: Corpus, options: FilterOptions, max_pairs: int) -> WordModel:
    if not (sample := draw_sample(pairs, max_pairs)):
        raise _too_few(corpus)
    return fit_word_model(corpus, sample, options.folds)


def _train(pairs: Corpus, options: FilterOptions, work: Path) -> StoredRun:
    """The run's folder is named for its plan, so that a job which was stopped finds it again."""
    # The user's groups may be too few to make each fold's own splits from.
    pairs = replace(pairs, profile=replace(pairs.profile, group_hashes=pairs.profile.pair_hashes))
    recipe = open_recipe(
        replace(options, config=options.config or COUNTS), heldout_max_pairs=HELDOUT_PAIRS
    )
    device, folds = choose_device(options.device), options.folds or FOLDS
    plan = plan_training({"train": pairs}, recipe, device, folds=folds)
    settings = settings_hash(plan.config.model_dump())
    folder = work / f"{plan.fingerprints['test']}-{settings}-{plan.config.seed}-{folds}"
    return fit_run(folder, plan, resume=True)


def _too_few(corpus: Corpus) -> TextmiError:
    return TextmiError(
        f"{corpus.name} has too few related pairs to train a filter on. Give thousands, or "
        f"pass {option('model')} with a run or hf:NAME."
    )
