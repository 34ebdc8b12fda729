"""Training on the noisy corpus itself, so that no pair is scored by a model that saw it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from textmi.data.corpus import subset, without_groups
from textmi.data.profile import survey
from textmi.data.splitting import shuffle_keys
from textmi.errors import TextmiError, option
from textmi.estimate.scores import score_corpus
from textmi.filtering.threshold import choose_threshold
from textmi.io.rows import Reader
from textmi.models.folds import CrossFitted, Folds
from textmi.runs.recipes import Recipe
from textmi.runs.stored import StoredRun
from textmi.workflows.train import plan_job, train

RECIPE, FOLDS, ROUNDS, TRAIN_PAIRS = "plain", 2, 1, 100_000
HELDOUT_PAIRS = 200  # no estimate is taken from them, so few are enough
MIN_TRAINING_PAIRS = 20


@dataclass(frozen=True, kw_only=True)
class CrossFitting:
    recipe: Recipe
    device: torch.device
    folds: int = FOLDS
    rounds: int = ROUNDS
    max_pairs: int = TRAIN_PAIRS

    def fit(self, corpus: Reader, allowed: NDArray[np.bool_], work: Path) -> CrossFitted:
        """Each later round trains on the sampled pairs that the round before would keep.

        Trainings are kept in `work` under their own signatures, so a stopped job continues.
        """
        hashes = survey(corpus).pair_hashes
        rows = np.flatnonzero(allowed)
        rows = rows[np.unique(shuffle_keys(hashes[rows], 0), return_index=True)[1]]
        in_sample = np.zeros(len(hashes), bool)
        in_sample[rows[: self.max_pairs]] = True
        _check_enough(corpus, in_sample)
        sample = without_groups(subset(corpus, in_sample))
        folds = Folds.over(survey(corpus), self.folds)
        scorer = self._round(sample, folds, np.ones(int(in_sample.sum()), bool), work)
        for _ in range(self.rounds - 1):
            scores = score_corpus(scorer, sample)
            threshold = choose_threshold(scorer, sample, scores)
            scorer = self._round(sample, folds, scores.pmi_bits >= threshold.bits, work)
        return scorer

    def _round(
        self, sample: Reader, folds: Folds, trusted: NDArray[np.bool_], work: Path
    ) -> CrossFitted:
        scorers = []
        for fold in range(self.folds):
            chosen = trusted & (folds.of(survey(sample).pair_hashes) != fold)
            _check_enough(sample, chosen)
            job = plan_job({"train": subset(sample, chosen)}, self.recipe, self.device)
            name = f"{job.fingerprints['train']}-{job.config.settings_hash()}-{job.config.seed}"
            scorers.append(StoredRun(train(job, work / name, resume=True), job.device).scorer)
        return CrossFitted(folds, scorers)


def _check_enough(corpus: Reader, chosen: NDArray[np.bool_]) -> None:
    if chosen.sum() < MIN_TRAINING_PAIRS:
        raise TextmiError(
            f"{corpus.name} has too few related pairs to train a filter on. Give thousands, or "
            f"pass {option('model')} with a run or hf:NAME."
        )
