"""Runs, two models, two corpora, or each model on a corpus of its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from textmi.data.corpus import Corpus
from textmi.errors import TextmiError, option
from textmi.estimate.comparison import Comparison, Side, compare_sides
from textmi.estimate.pairing import pair_up, shape_of
from textmi.io.opening import HUB_PREFIX, path_names
from textmi.jobs.inputs import open_model, read_corpus
from textmi.jobs.measuring import measure
from textmi.jobs.options import CompareOptions, ModelFlags
from textmi.jobs.stages import READING, scoring_stage
from textmi.models.family import Model, Prompted
from textmi.progress import begin_stage, plan_stages
from textmi.runs.folder import is_run
from textmi.runs.stored import StoredRun


def compare(options: CompareOptions) -> Comparison:
    begin_stage(READING)
    models, corpora = _models_and_corpora(options)
    if isinstance(models[0], Prompted):
        models[:2] = models[0].beside(models[1], corpora)
    stages = [scoring_stage(f"scoring side {n}", len(each)) for n, each in enumerate(corpora, 1)]
    plan_stages(*stages)
    measured = []
    for stage, model, corpus in zip(stages, models, corpora, strict=True):
        begin_stage(stage.name)
        measured.append(measure(model, corpus))
    pairing = pair_up(*(each.corpus for each in measured))
    if (
        pairing
        and pairing.shared == "pairs"
        and options.other_corpus is not None
        and options.other_model is None
    ):
        pairing = None  # one model gives equal pairs equal scores: the other rows are the question
    sides = [
        Side(name, each.scorer.info, each.rows, each.estimate, shape_of(each.corpus))
        for name, each in zip(_names(models, corpora), measured, strict=True)
    ]
    return compare_sides(sides, pairing)


def _models_and_corpora(options: CompareOptions) -> tuple[list[Model], list[Corpus]]:
    """Gives one of each for every side. A run with no corpus takes its own test split."""
    pairs, others, other_corpus = options.pairs, [options.other_model], options.other_corpus
    if options.other_model is None and other_corpus is None:
        others = list(pairs) if isinstance(pairs, list | tuple) else [pairs]
        pairs = None
        if not (others and all(map(_is_run, others))):
            raise TextmiError(
                f"Give other runs, or {option('other_model')}, {option('other_corpus')} or both."
            )
    first = _open(options.model, options)
    models = [first, *(first if other is None else _open(other, options) for other in others)]
    corpus = read_corpus(pairs, first, options)
    if other_corpus is None and pairs is not None:
        return models, [corpus, corpus]
    return models, [corpus, *(read_corpus(other_corpus, model, options) for model in models[1:])]


def _names(models: Sequence[Model], corpora: Sequence[Corpus]) -> list[str]:
    """Gives the first kind of name that tells the sides apart."""
    model_names = [model.name for model in models]
    choices = (
        model_names,
        [str(model.folder) if isinstance(model, StoredRun) else "" for model in models],
        [" and ".join(path.name for path in corpus.paths[:2]) for corpus in corpora],
        [f"{name} ({place})" for place, name in enumerate(model_names, 1)],
    )
    return next(names for names in choices if all(names) and len(set(names)) == len(names))


def _open(given: Any, options: CompareOptions) -> Model:
    """The flags of a prompted model are for whichever side is one."""
    is_prompted = isinstance(given, str) and given.startswith(HUB_PREFIX)
    return open_model(given, options if is_prompted else ModelFlags(device=options.device))


def _is_run(given: Any) -> bool:
    names = path_names(given)
    return hasattr(given, "_model") or (len(names) == 1 and is_run(Path(names[0])))
