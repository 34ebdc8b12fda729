"""Two models, two corpora, or each model on a corpus of its own."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from textmi.errors import TextmiError, option
from textmi.estimate.comparison import Comparison, Side, compare_sides, pair_up, shape_of
from textmi.io.opening import HUB_PREFIX, path_names
from textmi.jobs.inputs import open_model, read_corpus
from textmi.jobs.options import CompareOptions
from textmi.jobs.score import measure
from textmi.models.family import Model, Prompted
from textmi.runs.folder import is_run


def compare(options: CompareOptions) -> Comparison:
    pairs, other_model, other_corpus = options.pairs, options.other_model, options.other_corpus
    if other_model is None and other_corpus is None:
        if not _is_run(pairs):
            raise TextmiError(f"Give {option('other_model')}, {option('other_corpus')} or both.")
        pairs, other_model = None, pairs[0] if isinstance(pairs, list) else pairs
    model = _open(options.model, options)
    models = model, model if other_model is None else _open(other_model, options)
    corpora = [read_corpus(pairs, model, options)] * 2
    if other_corpus is not None or pairs is None:
        corpora[1] = read_corpus(other_corpus, models[1], options)
    if isinstance(model, Prompted):
        models = model.beside(models[1], corpora)
    both = [*map(measure, models, corpora)]
    pairing = pair_up(both[0].corpus, both[1].corpus)
    if pairing and pairing.shared == "pairs" and other_model is None:
        pairing = None  # one model gives equal pairs equal scores: the other rows are the question
    first, second = (Side(side.rows, side.estimate, shape_of(side.corpus)) for side in both)
    return compare_sides(first, second, pairing)


def _open(given: Any, options: CompareOptions) -> Model:
    """`examples` and `template` are for whichever side is prompted."""
    is_prompted = isinstance(given, str) and given.startswith(HUB_PREFIX)
    return open_model(
        given, options if is_prompted else replace(options, examples=None, template=None)
    )


def _is_run(given: Any) -> bool:
    names = path_names(given)
    return hasattr(given, "_model") or (len(names) == 1 and is_run(Path(names[0])))
