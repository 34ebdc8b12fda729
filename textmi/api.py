"""The Python API. The commands are covers over these functions."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from textmi.corpus.opening import HUB_PREFIX, PairsLike, open_corpus, open_splits, pick_split
from textmi.corpus.rows import Corpus, ReadKeywords, ReadOptions
from textmi.corpus.shuffling import shuffled
from textmi.devices import choose_device, join_processes
from textmi.errors import TextmiError
from textmi.estimate.collapse import about_collapse
from textmi.estimate.result import Estimate
from textmi.estimate.scores import PairScores, score_corpus
from textmi.estimate.summary import summarise
from textmi.model.ranks import across_ranks
from textmi.recipes import Recipe
from textmi.runs.building import read_result
from textmi.runs.checking import check_run
from textmi.runs.controls import Sanity, as_control, mismatched_estimate
from textmi.runs.making import make_run, plan_job
from textmi.runs.opening import open_scorer
from textmi.seam import Scorer

PathLike = str | os.PathLike[str]
DEFAULT_EXAMPLES = 8


@dataclass(frozen=True)
class Scores:
    """The arrays have one entry for each input pair, in order, with NaN for a skipped one."""

    estimate: Estimate
    pmi_bits: NDArray[np.float64]
    h_x_bits: NDArray[np.float64]
    h_x_given_y_bits: NDArray[np.float64]


class Model(ABC):
    def score(
        self, pairs: PairsLike, *, split: str | None = None, **reading: Unpack[ReadKeywords]
    ) -> Scores:
        """The estimate on a corpus. Of one that has splits, `test` unless `split` says."""
        scorer, corpus = scorer_for(self, open_corpus(pairs, ReadOptions(**reading), split))
        scores = score_corpus(scorer, corpus)
        bits = (
            scores.records[name].astype(np.float64) for name in ("h_x_bits", "h_x_given_y_bits")
        )
        return Scores(corpus_estimate(scorer, corpus, scores), scores.pmi_bits, *bits)

    @abstractmethod
    def _bind(self, corpus: Corpus) -> tuple[Scorer, Corpus]: ...


class Run(Model):
    """A folder with trained models. Get one from `train` or `load`."""

    def __init__(self, path: PathLike, device: str | None = None) -> None:
        self.path = Path(path)
        self._device = choose_device(device)
        join_processes(self._device)
        self._scorer = open_scorer(self.path, self._device)

    @property
    def estimate(self) -> Estimate:
        """On the run's own test split."""
        return read_result(self.path)

    def _bind(self, corpus: Corpus) -> tuple[Scorer, Corpus]:
        return self._scorer, corpus

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"


class Pretrained(Model):
    """A causal language model, prompted with examples that it takes from the corpus."""

    def __init__(self, name: str, device: str | None, examples: int) -> None:
        from textmi.pretrained.language_model import LanguageModel

        chosen = choose_device(device)
        join_processes(chosen)
        self._model, self._examples = LanguageModel.load(name, chosen), examples

    def _bind(self, corpus: Corpus) -> tuple[Scorer, Corpus]:
        from textmi.pretrained.prompts import prompted

        return prompted(self._model, corpus, self._examples)


def train(
    pairs: PairsLike,
    *,
    valid: PairsLike = None,
    test: PairsLike = None,
    config: PathLike = "default",
    settings: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    device: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    seeds: int = 1,
    both_directions: bool = False,
    **reading: Unpack[ReadKeywords],
) -> Run:
    """Fit q(X) and q(X|Y), and estimate on the test split.

    `pairs`, `valid` and `test` are each one or two paths, `hf:NAME`, (source, target) strings or
    a `datasets.Dataset`. `config` is a recipe's name or file, and `settings` overrides its keys.
    """
    given = {
        key: value for key, value in {"epochs": epochs, "seed": seed}.items() if value is not None
    }
    recipe = Recipe(os.fspath(config), {**(settings or {}), **given})
    options = ReadOptions(**reading)
    opened = open_splits(pairs, options)
    splits = {"train": opened if isinstance(opened, Corpus) else pick_split(opened, "train")}
    for name, heldout in (("valid", valid), ("test", test)):
        if heldout is not None:
            splits[name] = open_corpus(heldout, options, usual_split=name)
        elif not isinstance(opened, Corpus) and name in opened:
            splits[name] = opened[name]
    folder = make_run(
        plan_job(splits, recipe, device),
        None if out is None else Path(out),
        resume=resume,
        overwrite=overwrite,
        seeds=seeds,
        both_directions=both_directions,
    )
    return Run(folder, device)


def load(model: PathLike, *, device: str | None = None, examples: int | None = None) -> Any:
    """A run folder as a `Run`; or `hf:NAME`, which has `score` too and takes `examples`."""
    name = os.fspath(model)
    if name.startswith(HUB_PREFIX):
        count = DEFAULT_EXAMPLES if examples is None else examples
        return Pretrained(name.removeprefix(HUB_PREFIX), device, count)
    if examples is not None:
        raise TextmiError(f"--examples is for pretrained models, and {name} is a run. Drop it.")
    return Run(name, device)


def sanity(
    model: Model | PathLike,
    pairs: PairsLike = None,
    *,
    dose: bool = False,
    split: str | None = None,
    **reading: Unpack[ReadKeywords],
) -> Sanity:
    """The shuffled-pair checks: by retraining on a run's own splits, or else on `pairs`."""
    model = model if isinstance(model, Model) else load(model)
    if pairs is None:
        if not isinstance(model, Run):
            raise TextmiError("A pretrained model has no splits of its own. Give a CORPUS.")
        return check_run(model.path, across_ranks(model._scorer), model._device, dose=dose)
    if dose:
        raise TextmiError("--dose retrains on the run's own splits, so drop CORPUS.")
    corpus = open_corpus(pairs, ReadOptions(**reading), split)
    # A pretrained model's examples are its training, so its control needs none.
    control = None if isinstance(model, Run) else model.score(shuffled(corpus, seed=1)).estimate
    return Sanity(
        model.score(corpus).estimate,
        control and as_control(control),
        mismatched_estimate(*scorer_for(model, corpus)),
    )


def scorer_for(model: Model, corpus: Corpus) -> tuple[Scorer, Corpus]:
    """The model behind the seam, and the corpus with any rows that it used up marked."""
    scorer, corpus = model._bind(corpus)
    return across_ranks(scorer), corpus


def corpus_estimate(scorer: Scorer, corpus: Corpus, scores: PairScores) -> Estimate:
    return summarise(scores, scorer.background, [*corpus.notices, *about_collapse(scores, corpus)])
