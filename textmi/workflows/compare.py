"""Two models on one corpus, or two corpora under one model."""

from textmi.corpus.rows import Corpus
from textmi.errors import TextmiError, option
from textmi.estimate.comparison import Comparison, compare_corpora, compare_models
from textmi.families.seam import Model
from textmi.workflows.score import scored


def compare(
    model: Model, corpus: Corpus, other_model: Model | None, other_corpus: Corpus | None
) -> Comparison:
    if (other_model is None) == (other_corpus is None):
        raise TextmiError(f"Give one of {option('other_model')} and {option('other_corpus')}.")
    first, second = scored(model, corpus), scored(other_model or model, other_corpus or corpus)
    test = compare_models if other_model else compare_corpora
    return test((first.scores, second.scores), first.estimate, second.estimate)
