"""A finished run: what it has stored, and its trainings as one scorer."""

from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from textmi.data.corpus import Corpus
from textmi.data.groups import Rows
from textmi.errors import TextmiError, option
from textmi.estimate.result import Estimate
from textmi.estimate.sanity import Sanity
from textmi.estimate.score_table import ScoreTable
from textmi.models.combined import CrossFitted, MeanOfSeeds, OnePass
from textmi.models.scoring import mismatched_sample, score_table
from textmi.runs.folder import (
    MANIFEST,
    RESULT,
    SANITY,
    SCORES,
    SEEN,
    Question,
    fold_folder,
    read_as,
    read_config,
    read_folds,
    read_manifest,
    read_score_table,
    read_split,
    seed_folder,
)
from textmi.runs.legacy.leaks import find_leaks
from textmi.runs.outputs import own_files_of_run
from textmi.runs.result import read_result
from textmi.runs.staging import partial_folder
from textmi.runs.training import Training
from textmi.scorer import History, Scorer, parts_of
from textmi.training.config import Config


class StoredRun:
    """A list of trainings. A plain run has one; folds and seeds have several.

    No model is loaded until a pair needs it.
    """

    def __init__(self, path: Path, device: torch.device, fp32: bool = False) -> None:
        _check_is_run(path)
        self.folder, self.device, self._fp32 = path.resolve(), device, fp32
        self.manifest = read_manifest(path)

    def in_fp32(self) -> "StoredRun":
        return self if self._fp32 else self._in_fp32

    @cached_property
    def _in_fp32(self) -> "StoredRun":
        """It is kept, so that its models are not loaded again for each call."""
        return StoredRun(self.folder, self.device, fp32=True)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def files(self) -> list[Path]:
        return sorted(own_files_of_run(self.folder))

    @property
    def has_labels(self) -> bool:
        return self.manifest.question.labels

    @cached_property
    def config(self) -> Config:
        return read_config(self.folder)

    @property
    def estimate(self) -> Estimate:
        return read_result(self.folder).estimate

    @property
    def sanity(self) -> Sanity | None:
        path = self.folder / SANITY
        return read_as(Sanity, path) if path.exists() else None

    def split(self, name: str) -> Corpus:
        return read_split(self.folder, name, self.manifest.question)

    @property
    def seed_folders(self) -> list[Path]:
        """Each holds a run of one seed. The first is this run's own folder."""
        others = [seed_folder(self.folder, seed) for seed in self.manifest.other_seeds]
        return [self.folder, *others]

    @cached_property
    def trainings(self) -> list[Training]:
        """They come by seed, and within a seed by fold."""
        if not self.manifest.folds:
            return [Training(folder, self.device, fp32=self._fp32) for folder in self.seed_folders]
        return [
            Training(fold_folder(folder, fold), self.device, fold, self._fp32)
            for folder in self.seed_folders
            for fold in range(self.manifest.folds)
        ]

    def verify_files(self) -> None:
        """Checks that the settings and the models are those that were trained."""
        when_whole = self.folder.with_suffix("")
        if self.folder == partial_folder(when_whole) and not (self.folder / RESULT).exists():
            raise _unfinished(when_whole)
        read_config(self.folder)
        if self.manifest.folds:
            self.manifest.verify_files(self.folder)
        for training in self.trainings:
            training.verify_files()

    @property
    def history(self) -> History:
        """The epochs of the first seed. In folds, each says which `fold` it is of, from 1."""
        if not self.manifest.folds:
            return self.trainings[0].history
        return [
            epoch | {"fold": training.fold + 1}
            for training in self.trainings[: self.manifest.folds]
            for epoch in training.history
        ]

    @property
    def train_pairs(self) -> int | None:
        """In folds, this is about what each model had."""
        folder = fold_folder(self.folder, 0) if self.manifest.folds else self.folder
        provenance = read_manifest(folder).provenance
        if provenance is None:
            return None
        return provenance.pairs["test" if self.manifest.one_pass else "train"]

    @cached_property
    def scorer(self) -> Scorer:
        if folds := self.manifest.folds:
            self.manifest.verify_files(self.folder)
            by_fold = [self._mean_of_seeds(fold) for fold in range(folds)]
            return CrossFitted(read_folds(self.folder, folds), by_fold)
        scorer = self._mean_of_seeds(fold=0)
        if self.manifest.one_pass and self._stored_scores:
            return OnePass(self._stored_scores, final=scorer)
        return scorer

    def _mean_of_seeds(self, fold: int) -> Scorer:
        trainings = [training for training in self.trainings if training.fold == fold]
        return MeanOfSeeds(trainings) if len(trainings) > 1 else trainings[0]

    def scorer_for(self, corpus: Corpus) -> tuple[Scorer, Corpus]:
        self.check_given(corpus.profile.given is not None)
        return self.scorer, marking_leaks(self.scorer, corpus)

    def has_scores_of(self, corpus: Corpus) -> bool:
        """Says whether that is the run's test split, read the same way, and its table is there."""
        profile = corpus.profile
        return (
            profile.fingerprint == self.manifest.data["test"]
            and Question.of(profile.options) == self.manifest.question
            and self._stored_scores is not None
        )

    def test_scores(self, test: Corpus, sample: Rows | None = None) -> ScoreTable:
        """Gives the stored table. A run that has none scores its test split afresh.

        `sample` then marks the rows to mismatch, where those are not the usual ones.
        """
        if self._stored_scores:
            return self._stored_scores
        if self.manifest.one_pass:
            raise TextmiError(
                f"{self.folder} has no {SCORES}, and its model has learned from every pair, so "
                f"cannot score them again. Restore that file, or give new {option('pairs')}."
            )
        sample = mismatched_sample(test) if sample is None else sample
        return score_table(*self.scorer_for(test), sample)

    @cached_property
    def _stored_scores(self) -> ScoreTable | None:
        tables = [table for folder in self.seed_folders if (table := read_score_table(folder))]
        if len(tables) < len(self.seed_folders):
            return None
        return ScoreTable.mean_of_seeds(tables)

    def check_given(self, has_given: bool) -> None:
        question = self.manifest.question
        if has_given and not self.manifest.given:
            raise TextmiError(
                f"{self.name} was trained without a third text. Drop {option('given_column')} and "
                f"{option('context')}, or train with them."
            )
        if self.manifest.given and not has_given:
            keyword = "context" if question.context else "given_column"
            raise TextmiError(
                f"{self.name} was trained with a third text, and cannot score without one. Add "
                f"{option(keyword, getattr(question, keyword))}, or its like for this corpus."
            )


def marking_leaks(scorer: Scorer, corpus: Corpus) -> Corpus:
    """Marks each row that leaks from the training of the model that will score it."""
    leaked, profile = np.zeros(len(corpus), bool), corpus.profile
    for part, rows in parts_of(scorer, profile.pair_hashes):
        leaked[rows] = find_leaks(corpus if rows.all() else corpus.subset(rows), part.info.seen)
    return corpus.with_leaks(leaked)


def _unfinished(folder: Path) -> TextmiError:
    return TextmiError(
        f"{folder} has not finished training. Train again with {option('resume', True)}."
    )


def _check_is_run(folder: Path) -> None:
    if (folder / MANIFEST).exists() or (folder / SEEN).exists():
        return
    if partial_folder(folder).exists():
        raise _unfinished(folder)
    problem = f"it has no {MANIFEST}" if folder.exists() else "it does not exist"
    raise TextmiError(f"{folder} is not a run: {problem}. Give a folder that `textmi train` wrote.")
