"""The Python API. Each function takes the options of `jobs/options.py`, and runs one of `jobs/`."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from textmi.errors import is_on_command_line
from textmi.estimate.comparison import Comparison as Comparison
from textmi.estimate.result import Estimate as Estimate
from textmi.estimate.result import Member
from textmi.estimate.sanity import Sanity as Sanity
from textmi.filter.result import Filtered as Filtered
from textmi.io.kept_rows import as_paths
from textmi.io.lines import STANDARD_INPUT
from textmi.jobs import options
from textmi.jobs.batches import batch_scorer as batch_scorer_job
from textmi.jobs.compare import compare as compare_job
from textmi.jobs.demo import Demo as Demo
from textmi.jobs.demo import demo as demo_job
from textmi.jobs.filter import filter_pairs as filter_job
from textmi.jobs.filter_options import FilterOptions
from textmi.jobs.gaussian import Gaussians as Gaussians
from textmi.jobs.gaussian import gaussian as gaussian_job
from textmi.jobs.held_out import held_out as held_out_job
from textmi.jobs.inputs import Promptable, in_precision, open_model
from textmi.jobs.report import Report as Report
from textmi.jobs.report import report as report_job
from textmi.jobs.sanity import sanity as sanity_job
from textmi.jobs.score import Shard as Shard
from textmi.jobs.score import score as score_job
from textmi.jobs.scored import Scores as Scores
from textmi.jobs.stages import FILTER_STAGES
from textmi.jobs.stored_filter import StoredFilter
from textmi.jobs.table import table as table_job
from textmi.jobs.train import train as train_job
from textmi.jobs.translate import Translated as Translated
from textmi.jobs.translate import translate as translate_job
from textmi.models import family
from textmi.progress import begin_stage, plan_stages, showing_progress
from textmi.report.table import Table as Table
from textmi.runs.outline import Outline as Outline
from textmi.runs.result import Trained, read_result
from textmi.runs.stored import StoredRun
from textmi.scorer import History
from textmi.training.devices import choose_device
from textmi.training.ranks import run_job

if TYPE_CHECKING:
    import pandas

Arguments = ParamSpec("Arguments")
Options = TypeVar("Options")
Result = TypeVar("Result")


@contextmanager
def _as_a_job() -> Iterator[None]:
    with showing_progress():
        begin_stage("")  # a command's display is already open, and says that it is starting
        yield


def _takes(
    kind: Callable[Arguments, Options], distributed: bool = True
) -> Callable[[Callable[[Options], Result]], Callable[Arguments, Result]]:
    """Gives a function of one `kind` of options the fields of that kind as its arguments."""

    def decorate(job: Callable[[Options], Result]) -> Callable[Arguments, Result]:
        def call(*args: Any, **keywords: Any) -> Result:
            asked = kind(*args, **keywords)
            with _as_a_job():
                return run_job(partial(job, asked)) if distributed else job(asked)

        return _described(call, job, kind)

    return decorate


def _method_takes(
    kind: Callable[Arguments, Options],
) -> Callable[[Callable[[Any, Options], Result]], Callable[Concatenate[Any, Arguments], Result]]:
    def decorate(job: Callable[[Any, Options], Result]) -> Any:
        def call(self: Any, *args: Any, **keywords: Any) -> Result:
            asked = kind(*args, **keywords)
            with _as_a_job():
                return run_job(partial(job, self, asked))

        return _described(
            call, job, kind, inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
        )

    return decorate


def _described(call: Any, job: Any, kind: Any, *first: inspect.Parameter) -> Any:
    """For `help` and for a notebook's completions."""
    call.__name__, call.__qualname__ = job.__name__, job.__qualname__
    call.__doc__ = kind.__doc__
    call.__signature__ = inspect.Signature([*first, *inspect.signature(kind).parameters.values()])
    return call


class Model:
    """What `load` returns."""

    _model: family.Model
    _device: str | None

    @_method_takes(options.ScoreOptions)
    def score(self, asked: options.ScoreOptions) -> Scores | Any:  # with `shard`, a `Shard`
        return score_job(in_precision(self._model, asked), asked, self._device)

    @_method_takes(options.ReportOptions)
    def report(self, asked: options.ReportOptions) -> Report:
        return report_job(self._model, asked)

    @_method_takes(options.TranslateOptions)
    def translate(self, asked: options.TranslateOptions) -> Translated:
        return translate_job(self._model, asked)


def _of_result(name: str) -> Any:
    return property(lambda run: getattr(run._result, name))


class Run(Model):
    """A folder with trained models. Get one from `train` or `load`."""

    _model: StoredRun

    def __init__(
        self, path: options.PathLike, device: str | None = None, precision: str = "auto"
    ) -> None:
        self._as_named, self._device, self._precision = Path(path), device, precision
        self._model = StoredRun(self._as_named, choose_device(device), fp32=precision == "fp32")
        self._model.verify_files()

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            Run,
            (self._model.folder, self._device, self._precision),
            {"_as_named": self._as_named},
        )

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
    folds, resumed_from_step = map(_of_result, ("folds", "resumed_from_step"))
    one_pass, halfway = map(_of_result, ("one_pass", "halfway"))

    @property
    def members(self) -> list[Member] | None:
        return self.estimate.members or None

    @property
    def history(self) -> History:
        return self._model.history

    @_method_takes(options.HeldOutOptions)
    def held_out(self, asked: options.HeldOutOptions) -> Scores:
        return held_out_job(self._model, asked)

    def to_pandas(self) -> "pandas.DataFrame":
        """The held-out rows, with the columns that they came with, and their scores."""
        return self.held_out().to_pandas()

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


class _Opened(Model):
    def __init__(self, model: family.Model, device: str | None = None) -> None:
        self._model, self._device = model, device

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._model.name!r})"


class Pretrained(_Opened):
    """A language model, prompted with examples: the user's, or some from the corpus."""


class Filter(_Opened):
    """What `filter_pairs` saved. As its `model`, it is applied, and nothing is fitted."""


@_takes(options.LoadOptions, distributed=False)
def load(asked: options.LoadOptions) -> Run | Any:  # or `Pretrained`, or `Filter`
    opened = open_model(asked.model, asked)
    if isinstance(opened, StoredRun):
        return Run(asked.model, asked.device, asked.precision)
    if isinstance(opened, Promptable) and not is_on_command_line():
        opened.load_now()  # a command checks its other arguments first
    return (Filter if isinstance(opened, StoredFilter) else Pretrained)(opened, asked.device)


@_takes(options.TrainOptions)
def train(asked: options.TrainOptions) -> Run | Any:  # with `dry_run`, an `Outline`
    made = train_job(asked)
    return made if isinstance(made, Outline) else Run(made, asked.device)


@_takes(FilterOptions)
def filter_pairs(asked: FilterOptions) -> Filtered:
    if Path(STANDARD_INPUT) not in as_paths(asked.out):  # a stream has no end to count towards
        plan_stages(*FILTER_STAGES)
    return filter_job(asked)


sanity = _takes(options.SanityOptions)(sanity_job)
compare = _takes(options.CompareOptions)(compare_job)
batch_scorer = _takes(options.BatchOptions, distributed=False)(batch_scorer_job)
table = _takes(options.TableOptions)(table_job)
demo = _takes(options.DemoOptions)(demo_job)
gaussian = _takes(options.GaussianOptions)(gaussian_job)
