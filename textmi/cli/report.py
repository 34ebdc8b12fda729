"""One HTML file with the estimate, its controls and where its bits are.

Without CORPUS it reports on the run's own test split.
"""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from textmi.cli import common
from textmi.errors import TextmiError


def add_arguments(parser: ArgumentParser) -> None:
    common.add_model(parser)
    common.add_corpus(parser, optional=True)
    parser.add_argument(
        "--out", type=Path, default=Path("report.html"), metavar="FILE", help="default: report.html"
    )


def run(arguments: Namespace) -> None:
    from textmi.api import Run, corpus_estimate, scorer_for
    from textmi.corpus.opening import HUB_PREFIX
    from textmi.estimate.scores import score_corpus
    from textmi.files import check_output, write_bytes
    from textmi.presentation import text
    from textmi.report.contents import Contents, extreme_pairs, mismatched_sample
    from textmi.report.page import render
    from textmi.runs.checking import stored_split
    from textmi.runs.manifest import HISTORY, read_stored
    from textmi.runs.summary import stored_estimates

    if not arguments.corpus and arguments.model.startswith(HUB_PREFIX):
        raise TextmiError("A pretrained model has no splits of its own. Give a CORPUS.")
    model = common.model_from(arguments)
    if arguments.corpus:
        corpus, stored = common.corpus_from(arguments), {}
    else:
        corpus = stored_split(model.path, arguments.split or "test")
        stored = stored_estimates(model.path) if corpus.paths[0].stem == "test" else {}
    check_output(arguments.out, common.input_paths(corpus, arguments.model))
    scorer, corpus = scorer_for(model, corpus)
    scores = score_corpus(scorer, corpus)
    real = corpus_estimate(scorer, corpus, scores)
    if stored:  # only the training saw what was skipped in the other splits
        real = replace(real, warnings=tuple(dict.fromkeys(stored["real"].warnings + real.warnings)))
    mismatched, mismatched_bits = mismatched_sample(scorer, corpus, scores)
    highest, lowest = extreme_pairs(scorer, corpus, scores)
    is_run = isinstance(model, Run)
    contents = Contents(
        model_name=model.path.resolve().name if is_run else arguments.model,
        # Names without folders, since the page is made to be sent on.
        corpus_name=" and ".join(Path(name).name for name in arguments.corpus) or corpus.name,
        estimates=stored | {"real": real, "mismatched": mismatched},
        history=read_stored(model.path / HISTORY) if is_run else [],
        scores=scores,
        mismatched_bits=mismatched_bits,
        highest=highest,
        lowest=lowest,
    )
    write_bytes(arguments.out, render(contents).encode(errors="replace"))
    result = real.to_dict() | {"report": str(arguments.out)}
    lines = text.estimate(real, [("Report", str(arguments.out))])
    common.show(arguments, result, lines, real.warnings)
