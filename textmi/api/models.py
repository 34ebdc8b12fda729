"""A run or a pretrained model, as a Python object."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, SupportsIndex, Unpack, overload

import textmi.presentation.filtering
import textmi.presentation.results  # noqa: F401 (they tell results how to show themselves)
from textmi.api import arguments
from textmi.api.arguments import (
    Examples,
    PathLike,
    ReadKeywords,
    path_or_none,
    read_options,
    whole_number,
)
from textmi.errors import TextmiError, option
from textmi.estimate.result import Estimate
from textmi.io.files import write_bytes
from textmi.io.opening import HUB_PREFIX, PairsLike, open_reader
from textmi.io.options import ReadOptions
from textmi.models import family as seam
from textmi.models import open_pretrained
from textmi.runs.result import Member, Seeds, Trained, read_result
from textmi.runs.stored import StoredRun
from textmi.scorer import History
from textmi.training.devices import working_device
from textmi.workflows.report import Report, gather_report
from textmi.workflows.score import Scores, Shard, score, score_shard
from textmi.workflows.translate import Translated, translate


class Model:
    """What `load` returns."""

    _model: seam.Model

    @overload
    def score(
        self,
        pairs: PairsLike,
        *,
        split: str | None = None,
        out: PathLike | None = None,
        words: bool = False,
        by: str | None = None,
        contrastive: bool = False,
        resume: bool = False,
        **reading: Unpack[ReadKeywords],
    ) -> Scores: ...

    @overload
    def score(
        self,
        pairs: PairsLike,
        *,
        split: str | None = None,
        out: PathLike,
        words: bool = False,
        shard: str,
        **reading: Unpack[ReadKeywords],
    ) -> Shard: ...

    def score(
        self,
        pairs: PairsLike,
        *,
        split: str | None = None,
        out: PathLike | None = None,
        words: bool = False,
        by: str | None = None,
        contrastive: bool = False,
        resume: bool = False,
        shard: str | None = None,
        **reading: Unpack[ReadKeywords],
    ) -> Scores | Shard:
        """The estimate on a corpus. Of one that has splits, `test` unless `split` says.

        `out` names a file for each pair's scores, as the command's `--pairs` does.
        """
        if out is None and (resume or shard):
            raise TextmiError(
                f"{option('resume')} and {option('shard')} need a file for the scores. Name it "
                f"with {option('out', flag='--pairs')}."
            )
        corpus = open_reader(pairs, self._reading(reading), split)
        if out is not None and shard:
            numbers = arguments.shard_numbers(shard)
            return score_shard(self._model, corpus, Path(out), *numbers, words=words)
        return score(
            self._model,
            corpus,
            out=path_or_none(out),
            words=words,
            by=None if by is None else str(by),
            contrastive=contrastive,
            resume=resume,
        )

    def report(
        self,
        pairs: PairsLike = None,
        *,
        out: PathLike = "report.html",
        beside: "Iterable[Model | PathLike]" = (),
        split: str | None = None,
        **reading: Unpack[ReadKeywords],
    ) -> Report:
        """Writes one HTML file on `pairs`, or else on the run's own test split.

        The models in `beside` score the same pairs, to show the error of the models.
        """
        from textmi.presentation.report.page import render  # matplotlib is slow to import

        if pairs is None:
            corpus = self._own_run().split(split or "test")
        else:
            corpus = open_reader(pairs, self._reading(reading), split)
        own = pairs is None and split in (None, "test")
        others = [(m if isinstance(m, Model) else load(m))._model for m in beside]
        contents = gather_report(self._model, corpus, Path(out), others, own_test_split=own)
        write_bytes(Path(out), render(contents).encode(errors="replace"))
        return Report(contents.estimates["real"], Path(out))

    def translate(
        self,
        sources: PairsLike,
        *,
        beam: SupportsIndex = 5,
        out: PathLike | None = None,
        split: str | None = None,
        **reading: Unpack[ReadKeywords],
    ) -> Translated:
        """Beam search from q(X|Y). Given pairs, it also judges the result by their targets.

        Strings in a list are the sources themselves, so name two aligned files as `Path`s.
        """
        corpus = arguments.sources_from(sources, self._reading(reading), split)
        return translate(self._model, corpus, whole_number("beam", beam, 1, 256), path_or_none(out))

    def _reading(self, reading: ReadKeywords) -> ReadOptions:
        run = self._model
        return read_options(reading, isinstance(run, StoredRun) and run.manifest.question.labels)

    def _own_run(self) -> StoredRun:
        if not isinstance(self._model, StoredRun):
            raise TextmiError(
                f"A pretrained model has no splits of its own. Give {option('pairs')}."
            )
        return self._model


class Run(Model):
    """A folder with trained models. Get one from `train` or `load`."""

    _model: StoredRun

    def __init__(self, path: PathLike, device: str | None = None) -> None:
        self._as_named = Path(path)
        self._model = StoredRun(self._as_named, working_device(device))
        self._model.scorer  # noqa: B018 (loaded now, so that the folder may be moved afterwards)

    @property
    def path(self) -> Path:
        """As it was named, or absolute once the working folder has changed."""
        folder = self._model.folder
        return self._as_named if self._as_named.resolve() == folder else folder

    @property
    def estimate(self) -> Estimate:
        """On the run's own test split."""
        return self._result.estimate

    @property
    def seeds(self) -> Seeds | None:
        return self._result.seeds

    @property
    def reverse(self) -> Estimate | None:
        return self._result.reverse

    @property
    def direction_gap_bits(self) -> float | None:
        return self._result.direction_gap_bits

    @property
    def folds(self) -> int | None:
        return self._result.folds

    @property
    def members(self) -> list[Member] | None:
        return self._result.members

    @property
    def resumed_from_step(self) -> int:
        return self._result.resumed_from_step

    @property
    def history(self) -> History:
        return self._model.history

    @property
    def _result(self) -> Trained:
        return replace(read_result(self._model.folder), run=str(self.path))

    def to_dict(self) -> dict[str, Any]:
        """The JSON object that `textmi train` prints."""
        return self._result.to_dict()

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __str__(self) -> str:
        return str(self._result)

    def _repr_html_(self) -> str:
        return self._result._repr_html_()


class Pretrained(Model):
    """A language model, prompted with examples: the user's, or some from the corpus."""

    def __init__(
        self, name: str, device: str | None, examples: Examples, template: str | None = None
    ) -> None:
        shown = arguments.examples_from(examples)
        self._model = open_pretrained(name, working_device(device), shown, template)

    def __repr__(self) -> str:
        return f"Pretrained({self._model.name!r})"


@overload
def load(model: os.PathLike[str], *, device: str | None = None) -> Run: ...
@overload
def load(
    model: PathLike,
    *,
    device: str | None = None,
    examples: Examples = None,
    template: str | None = None,
) -> Run | Pretrained: ...
def load(
    model: PathLike,
    *,
    device: str | None = None,
    examples: Examples = None,
    template: str | None = None,
) -> Run | Pretrained:
    """A run folder; or `hf:NAME`, which takes a `template`, and `examples`: a count, or pairs."""
    name = os.fspath(model)
    if name.startswith(HUB_PREFIX):
        return Pretrained(name.removeprefix(HUB_PREFIX), device, examples, template)
    for keyword, value in (("examples", examples), ("template", template)):
        if value is not None:
            raise TextmiError(
                f"{option(keyword)} is for pretrained models, and {name} is a run. Drop it."
            )
    return Run(name, device)


ModelLike = Model | PathLike


def as_model(
    model: ModelLike, device: str | None, examples: Examples, template: str | None = None
) -> Model:
    if isinstance(model, Model):
        return model
    return load(model, device=device, examples=examples, template=template)
