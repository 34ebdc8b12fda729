"""Two models on one corpus, or two corpora under one model."""

from argparse import ArgumentParser, Namespace

from textmi.cli import common


def add_arguments(parser: ArgumentParser) -> None:
    common.add_model(parser)
    common.add_corpus(parser)
    other = parser.add_mutually_exclusive_group(required=True).add_argument
    other("--other-model", metavar="MODEL", help="a paired test on CORPUS")
    other("--other-corpus", nargs="+", metavar="CORPUS", help="scored by the same MODEL")


def run(arguments: Namespace) -> None:
    from textmi.api import corpus_estimate, load, scorer_for
    from textmi.corpus.opening import HUB_PREFIX
    from textmi.estimate.comparison import compare_corpora, compare_models
    from textmi.estimate.scores import score_corpus
    from textmi.presentation import text

    corpus = common.corpus_from(arguments)
    if arguments.other_model:
        models = (
            load(
                name,
                device=arguments.device,
                examples=arguments.examples if name.startswith(HUB_PREFIX) else None,
            )
            for name in (arguments.model, arguments.other_model)
        )
        sides = [scorer_for(model, corpus) for model in models]
    else:
        other = common.corpus_from(arguments, arguments.other_corpus)
        model = common.model_from(arguments)
        sides = [scorer_for(model, corpus), scorer_for(model, other)]
    scores = score_corpus(*sides[0]), score_corpus(*sides[1])
    first, second = (corpus_estimate(*side, part) for side, part in zip(sides, scores, strict=True))
    result = (compare_models if arguments.other_model else compare_corpora)(scores, first, second)
    notices = [*first.warnings, *second.warnings, *result.doubts]
    common.show(arguments, result.to_dict(), text.comparison(result), notices)
