"""A filter's folder: all that it has learned, with its models and its threshold."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import torch
from pydantic import BaseModel, Field
from safetensors.numpy import load_file, save

from textmi.data.corpus import Corpus
from textmi.data.folds import Folds
from textmi.errors import TextmiError, option
from textmi.filter.classifier import Judge
from textmi.filter.encoder import Encoder
from textmi.filter.fitted import Filter
from textmi.filter.legacy.classifier import ClassifierOfFormat1, LearnedOfFormat1
from textmi.filter.saving import (
    Arrays,
    Learned,
    arrays_of_words,
    put_together,
    take_apart,
    words_of_arrays,
)
from textmi.filter.word_model import WordModel
from textmi.io.files import write_bytes, write_json
from textmi.models import open_prompt
from textmi.models.combined import CrossFitted
from textmi.models.family import Prompt
from textmi.runs import staging
from textmi.runs.folder import (
    FOLD_TABLE,
    PAIRS,
    SCORES,
    SPLITS,
    check_version,
    checksums,
    read_as,
    read_folds,
    verify_checksums,
    write_folds,
)
from textmi.runs.outputs import own_files_of_run
from textmi.runs.stored import StoredRun, marking_leaks
from textmi.scorer import Scorer

FORMAT_VERSION = 2
MANIFEST, _ARRAYS, _RUNS = "filter.json", "tables.safetensors", "runs"


@dataclass(frozen=True)
class Runs:
    """One run. A filter of format 1 may have one for each fold."""

    each: Sequence[StoredRun]
    folds: Folds | None = None

    @property
    def scorer(self) -> Scorer:
        scorers = [run.scorer for run in self.each]
        return CrossFitted(self.folds, scorers) if self.folds else scorers[0]


Origin = Runs | Prompt | WordModel
"""Where a filter's scorer comes from."""


class _Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    ranking: Literal["score", "pmi_bits", "pmi_bits_per_token", "explained_share", "ifd"]
    threshold: float | None
    drop_copies: bool
    mismatched_bar: float | None = None
    mismatched_kept: float | None = None
    runs: int = Field(ge=0, le=100)
    prompt: Prompt | None
    encoder: tuple[str, str] | None
    """Its name and its revision."""
    sha256: dict[str, str]
    learned: Learned | LearnedOfFormat1 | None

    @property
    def scores_by_words(self) -> bool:
        """Whether its only model is its own aligner."""
        return not (self.runs or self.prompt)


class StoredFilter:
    """As a model, it scores as the filter's own do."""

    def __init__(self, path: Path, device: torch.device) -> None:
        self.folder, self.device = path.resolve(), device
        check_version(path / MANIFEST, FORMAT_VERSION)
        self._manifest = read_as(_Manifest, path / MANIFEST)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def files(self) -> list[Path]:
        return [*filter(Path.is_file, self.folder.rglob("*"))]

    @property
    def has_labels(self) -> bool:
        return isinstance(self.origin, Runs) and self.origin.each[0].has_labels

    @cached_property
    def origin(self) -> Origin:
        manifest, folder = self._manifest, self.folder
        verify_checksums(folder, _tables(folder, manifest), manifest.sha256)
        if manifest.scores_by_words:
            return self._words
        runs = [StoredRun(_run_folder(folder, n), self.device) for n in range(manifest.runs)]
        return manifest.prompt or Runs(runs, read_folds(folder, len(runs)) if runs[1:] else None)

    @cached_property
    def fitted(self) -> Filter:
        manifest, origin = self._manifest, self.origin
        if isinstance(origin, Prompt):
            scorer: Scorer = open_prompt(origin, self.device)
        else:
            scorer = origin.scorer if isinstance(origin, Runs) else origin
        return Filter(
            scorer=scorer,
            ranking=manifest.ranking,
            threshold=manifest.threshold,
            drop_copies=manifest.drop_copies,
            classifier=self._classifier(),
            mismatched_bar=manifest.mismatched_bar,
            mismatched_kept=manifest.mismatched_kept,
        )

    def _classifier(self) -> Judge | None:
        learned, named = self._manifest.learned, self._manifest.encoder
        if learned is None:
            return None
        if isinstance(learned, LearnedOfFormat1):
            return ClassifierOfFormat1.load(learned, self._arrays, named, self.device)
        encoder = Encoder.load(named[0], self.device, named[1]) if named else None
        return put_together(learned, self._arrays, self._words, encoder)

    @cached_property
    def _arrays(self) -> Arrays:
        return load_file(self.folder / _ARRAYS)

    @cached_property
    def _words(self) -> WordModel:
        return words_of_arrays(self._arrays)

    def scorer_for(self, corpus: Corpus) -> tuple[Scorer, Corpus]:
        if corpus.profile.given:
            raise TextmiError(f"{self.name} is a filter, which takes no third text.")
        return self.fitted.scorer, marking_leaks(self.fitted.scorer, corpus)


def check_destination(folder: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    """Only an earlier filter is ever replaced, and only if nothing has been added to it."""
    elsewhere = f"Choose another {option('save')}"
    for path in inputs:
        if path.resolve().is_relative_to(folder.resolve()):
            raise TextmiError(f"{folder} holds {path}, which this job uses. {elsewhere}.")
    if not folder.parent.is_dir():
        raise TextmiError(f"Cannot write {folder}: create the folder {folder.parent} first.")
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    own = {folder / MANIFEST, folder / _ARRAYS, folder / FOLD_TABLE}
    own = own.union(*map(own_files_of_run, folder.glob(f"{_RUNS}/*")))
    if not (folder / MANIFEST).exists() or {*filter(Path.is_file, folder.rglob("*"))} - own:
        raise TextmiError(f"{folder} holds more than a filter, so it is left alone. {elsewhere}.")
    if not overwrite:
        raise TextmiError(
            f"{folder} holds a filter. {elsewhere}, or pass {option('overwrite', True)}."
        )


def save_filter(out: Path, fitted: Filter, origin: Origin) -> None:
    """Without the runs' texts. The folder takes its name only when it is whole."""
    out = out.resolve()
    scratch = out.with_name(f".{out.name}.saving")
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        scratch.mkdir()
        _write_filter(scratch, fitted, origin)
        staging.discard(out)
        scratch.rename(out)
    except OSError as error:
        # A failed copy names its source, even where the destination's disk is full.
        if error.filename2 or not error.filename or str(scratch) in str(error.filename):
            error.filename, error.filename2 = str(out), None
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _write_filter(folder: Path, fitted: Filter, origin: Origin) -> None:
    runs = origin.each if isinstance(origin, Runs) else ()
    for number, run in enumerate(runs):
        # Only a one-pass run needs its score table in order to score.
        left_out = [PAIRS] if run.manifest.one_pass else [PAIRS, SCORES]
        for path in filter(Path.is_file, run.files):
            if path.parent.name != SPLITS and path.name not in left_out:
                copy = _run_folder(folder, number) / path.relative_to(run.folder)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
    if isinstance(origin, Runs) and origin.folds:
        write_folds(folder, origin.folds)
    learned, encoder = None, None
    arrays = arrays_of_words(origin) if isinstance(origin, WordModel) else {}
    if fitted.classifier:
        learned, arrays = take_apart(fitted.classifier)
        encoder = fitted.classifier.encoder
    if arrays:
        write_bytes(folder / _ARRAYS, save(arrays))
    rule = "ranking", "threshold", "drop_copies", "mismatched_bar", "mismatched_kept"
    manifest = _Manifest(
        **{name: getattr(fitted, name) for name in rule},
        runs=len(runs),
        prompt=origin if isinstance(origin, Prompt) else None,
        encoder=(encoder.name, encoder.revision) if encoder else None,
        sha256={},
        learned=learned,
    )
    manifest.sha256 = checksums(folder, _tables(folder, manifest))
    write_json(folder / MANIFEST, manifest.model_dump())


def _tables(folder: Path, manifest: _Manifest) -> list[Path]:
    tables = [folder / _ARRAYS] if manifest.learned or manifest.scores_by_words else []
    return [*tables, folder / FOLD_TABLE] if manifest.runs > 1 else tables


def _run_folder(folder: Path, number: int) -> Path:
    return folder / _RUNS / str(number + 1)
