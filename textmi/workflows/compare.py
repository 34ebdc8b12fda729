"""Two models, two corpora, or each model on a corpus of its own."""

from textmi.errors import TextmiError, option
from textmi.estimate.comparison import Comparison, Side, compare_sides
from textmi.estimate.pairing import pair_up, shape_of
from textmi.io.rows import Reader
from textmi.models.family import Model, Prompted
from textmi.workflows.score import scored


def compare(
    model: Model, corpus: Reader, other_model: Model | None, other_corpus: Reader | None
) -> Comparison:
    if other_model is None and other_corpus is None:
        raise TextmiError(f"Give {option('other_model')}, {option('other_corpus')} or both.")
    models, corpora = (model, other_model or model), (corpus, other_corpus or corpus)
    if isinstance(model, Prompted):
        models = model.beside(models[1], corpora)
    both = [*map(scored, models, corpora)]
    pairing = pair_up(both[0].corpus, both[1].corpus)
    if pairing and pairing.shared == "pairs" and other_model is None:
        pairing = None  # one model gives equal pairs equal scores: the other rows are the question
    first, second = (Side(side.scores, side.estimate, shape_of(side.corpus)) for side in both)
    return compare_sides(first, second, pairing)
