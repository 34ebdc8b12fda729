"""The Python API. Each function makes its job's options from its arguments, and runs that job."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from textmi.estimate.comparison import Comparison as Comparison
from textmi.estimate.result import Estimate as Estimate
from textmi.estimate.sanity import Sanity as Sanity
from textmi.filter.result import Filtered as Filtered
from textmi.jobs import options
from textmi.jobs.compare import compare as compare_job
from textmi.jobs.demo import Demo as Demo
from textmi.jobs.demo import demo as demo_job
from textmi.jobs.filter import filter_pairs as filter_job
from textmi.jobs.gaussian import Gaussians as Gaussians
from textmi.jobs.gaussian import gaussian as gaussian_job
from textmi.jobs.inputs import open_model
from textmi.jobs.report import Report as Report
from textmi.jobs.report import report as report_job
from textmi.jobs.sanity import sanity as sanity_job
from textmi.jobs.score import Scores as Scores
from textmi.jobs.score import Shard as Shard
from textmi.jobs.score import score as score_job
from textmi.jobs.table import table as table_job
from textmi.jobs.train import train as train_job
from textmi.jobs.translate import Translated as Translated
from textmi.jobs.translate import translate as translate_job
from textmi.models import family
from textmi.report.table import Table as Table
from textmi.runs.result import Trained, read_result
from textmi.runs.stored import StoredRun
from textmi.scorer import History
from textmi.training.devices import choose_device
from textmi.training.ranks import run_job

Arguments = ParamSpec("Arguments")
Options = TypeVar("Options")
Result = TypeVar("Result")


def _function(
    name: str, kind: Callable[Arguments, Options], job: Callable[[Options], Result]
) -> Callable[Arguments, Result]:
    def call(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return run_job(partial(job, kind(*args, **keywords)))

    return _described(call, name, kind)


def _method(
    name: str, kind: Callable[Arguments, Options], job: Callable[[family.Model, Options], Result]
) -> Callable[Concatenate["Model", Arguments], Result]:
    def call(self: "Model", /, *args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return run_job(partial(job, self._model, kind(*args, **keywords)))

    return _described(
        call, name, kind, inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    )


def _described(call: Any, name: str, kind: Any, *first: inspect.Parameter) -> Any:
    """For `help` and for a notebook's completions."""
    call.__name__ = call.__qualname__ = name
    call.__doc__ = kind.__doc__
    call.__signature__ = inspect.Signature([*first, *inspect.signature(kind).parameters.values()])
    return call


class Model:
    """What `load` returns."""

    _model: family.Model
    # With `shard`, the result is a `Shard`.
    score = _method("score", options.ScoreOptions, cast("Callable[[Any, Any], Scores]", score_job))
    report = _method("report", options.ReportOptions, report_job)
    translate = _method("translate", options.TranslateOptions, translate_job)


def _of_result(name: str) -> Any:
    return property(lambda run: getattr(run._result, name))


class Run(Model):
    """A folder with trained models. Get one from `train` or `load`."""

    _model: StoredRun

    def __init__(self, path: options.PathLike, device: str | None = None) -> None:
        self._as_named, self._device = Path(path), device
        self._model = StoredRun(self._as_named, choose_device(device))
        self._model.scorer  # noqa: B018 (loaded now, so that the folder may be moved afterwards)

    def __reduce__(self) -> tuple[Any, ...]:
        return Run, (self.path, self._device)

    @property
    def path(self) -> Path:
        """As it was named, or absolute once the working folder has changed."""
        folder = self._model.folder
        return self._as_named if self._as_named.resolve() == folder else folder

    @property
    def estimate(self) -> Estimate:
        """On the run's own test split."""
        return self._result.estimate

    seeds, reverse, direction_gap_bits = map(_of_result, ("seeds", "reverse", "direction_gap_bits"))
    folds, members, resumed_from_step = map(_of_result, ("folds", "members", "resumed_from_step"))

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

    def __init__(self, model: family.Model) -> None:
        self._model = model

    def __repr__(self) -> str:
        return f"Pretrained({self._model.name!r})"


def load(model: options.PathLike, **flags: Any) -> "Run | Any":
    """A `Run`, of its folder; or `Pretrained`, of `hf:NAME`.

    The keywords are `device`, and for `hf:NAME` a `template` and `examples`: a count, or pairs.
    """
    given = options.LoadOptions(model, **flags)
    opened = open_model(model, given)
    return Run(model, given.device) if isinstance(opened, StoredRun) else Pretrained(opened)


train = _function("train", options.TrainOptions, lambda given: Run(train_job(given), given.device))
sanity = _function("sanity", options.SanityOptions, sanity_job)
compare = _function("compare", options.CompareOptions, compare_job)
filter_pairs = _function("filter_pairs", options.FilterOptions, filter_job)
table = _function("table", options.TableOptions, table_job)
demo = _function("demo", options.DemoOptions, demo_job)
gaussian = _function("gaussian", options.GaussianOptions, gaussian_job)
