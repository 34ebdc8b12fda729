"""A finished run: what it has stored, and its models as a scorer."""

from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load_file

from textmi.data.corpus import Corpus
from textmi.data.leaks import find_leaks
from textmi.errors import TextmiError, option
from textmi.estimate.result import Estimate
from textmi.estimate.sanity import Sanity
from textmi.models import find_family
from textmi.models.combined import CrossFitted, MeanOfSeeds, fold_folder, read_folds
from textmi.runs import migrate
from textmi.runs.folder import (
    HISTORY,
    MANIFEST,
    SANITY,
    SEEN,
    Split,
    read_as,
    read_config,
    read_manifest,
    read_split,
    reading,
    seed_folder,
)
from textmi.runs.outputs import own_files_of_run
from textmi.runs.result import read_result
from textmi.runs.staging import partial_folder
from textmi.scorer import ROLES, History, Scorer, parts_of
from textmi.training.config import Config
from textmi.training.ranks import DistributedScorer, WithInfo

_LEARNED_FROM: tuple[Split, ...] = ("train", "valid", "extra")
_EPOCH_KEYS = {"epoch", *(f"{part}_{role}_bits" for part in ("train", "valid") for role in ROLES)}


class StoredRun:
    """Its models are loaded when they are first needed."""

    def __init__(self, path: Path, device: torch.device) -> None:
        _check_is_run(path)
        self.folder, self.device = path.resolve(), device
        self.manifest = read_manifest(path)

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
    def history(self) -> History:
        epochs = read_as(History, self.folder / HISTORY)
        with reading(self.folder / HISTORY):
            if missing := {key for entry in epochs for key in _EPOCH_KEYS - entry.keys()}:
                raise ValueError(f"an epoch has no {min(missing)}")
        return epochs

    @property
    def sanity(self) -> Sanity | None:
        path = self.folder / SANITY
        return read_as(Sanity, path) if path.exists() else None

    @property
    def train_pairs(self) -> int | None:
        """With folds, about what each model had."""
        folder = fold_folder(self.folder, 0) if self.manifest.folds else self.folder
        made = read_manifest(folder).provenance
        return made.pairs["train"] if made else None

    def split(self, name: str) -> Corpus:
        return read_split(self.folder, name, self.manifest.question)

    @cached_property
    def models(self) -> Scorer:
        """As its family loads them, with whatever else that family's scorers can do."""
        family = find_family(self.config.family, self.manifest.question.labels)
        self.manifest.verify_files(self.folder)
        if count := self.manifest.folds:
            parts = (StoredRun(fold_folder(self.folder, n), self.device) for n in range(count))
            return CrossFitted(read_folds(self.folder, count), [part.scorer for part in parts])
        with reading(self.folder / MANIFEST):
            return family.load(self.folder, self.config, self.device)

    @cached_property
    def scorer(self) -> Scorer:
        folders = [seed_folder(self.folder, seed) for seed in self.manifest.other_seeds]
        if not folders:
            return self._one_seed()
        seeds: list[Any] = [
            self._one_seed(),
            *(StoredRun(own, self.device).scorer for own in folders),
        ]
        if not isinstance(first := seeds[0], CrossFitted):
            return MeanOfSeeds(seeds)
        by_fold = zip(*(each.scorers for each in seeds), strict=True)
        return CrossFitted(first.folds, [*map(MeanOfSeeds, by_fold)])

    def _one_seed(self) -> Scorer:
        own, config, manifest = self.models.info, self.config, self.manifest
        if manifest.folds:  # each fold's run has its own info
            return self.models
        with reading(self.folder / SEEN) as path:
            seen = migrate.seen(load_file(path))
        data = (f"{name}:{manifest.data[name]}" for name in _LEARNED_FROM if name in manifest.data)
        recipe = f"recipe:{config.recipe}-{manifest.settings_hash}"
        info = replace(
            own,
            signature="|".join([recipe, own.signature, *data, f"seed:{config.seed}"]),
            seen=seen,
            familiar_bits_per_character=manifest.familiar_bits_per_character,
            notices=(*own.notices, *manifest.notices),
        )
        return DistributedScorer(
            WithInfo(self.models, info),
            partial(_models, self.folder, manifest.sha256),
            self.device,
        )

    def scorer_for(self, corpus: Corpus) -> tuple[Scorer, Corpus]:
        self.check_given(corpus.profile.given is not None)
        return self.scorer, marking_leaks(self.scorer, corpus)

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
    leaked, profile = np.zeros(len(corpus), bool), corpus.profile
    for part, own in parts_of(scorer, profile.pair_hashes):
        leaked[own] = find_leaks(profile if own.all() else profile.select(own), part.info.seen)
    return corpus.with_leaks(leaked)


def _models(folder: Path, sha256: dict[str, str], device: torch.device) -> Scorer:
    if (run := StoredRun(folder, device)).manifest.sha256 != sha256:
        raise TextmiError(f"{folder} has been replaced since it was loaded. Load it again.")
    return run.models


def _check_is_run(folder: Path) -> None:
    if (folder / MANIFEST).exists() or (folder / SEEN).exists():
        return
    if partial_folder(folder).exists():
        raise TextmiError(
            f"{folder} has not finished training. Train again with {option('resume', True)}."
        )
    problem = f"it has no {MANIFEST}" if folder.exists() else "it does not exist"
    raise TextmiError(f"{folder} is not a run: {problem}. Give a folder that `textmi train` wrote.")
