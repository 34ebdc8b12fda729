"""Translate with q(X|Y), and report BLEU and chrF against the targets.

One plain text file is taken as sources alone, and is only translated.
"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from textmi.cli import common
from textmi.notice import Notice


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="RUN")
    common.add_corpus(parser)
    parser.add_argument("--beam", type=common.number_in(int, 1, 256), default=5, help="default: 5")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="write the translations here, a line each"
    )
    common.add_device(parser)


def run(arguments: Namespace) -> None:
    from textmi.corpus.opening import open_sources
    from textmi.corpus.rows import ReadOptions, in_chunks
    from textmi.devices import choose_device
    from textmi.files import check_output, write_bytes
    from textmi.model.beam import translate
    from textmi.progress import progress_bar
    from textmi.runs.opening import open_scorer

    corpus = open_sources(
        arguments.corpus, ReadOptions(**common.reading(arguments)), arguments.split
    )
    if arguments.out:
        check_output(arguments.out, common.input_paths(corpus, arguments.model))
    rows = list(corpus)
    models = open_scorer(arguments.model, choose_device(arguments.device))
    found = [
        line
        for chunk in in_chunks(progress_bar("translating", "sources", rows))
        for line in translate(models, [row.source for row in chunk], arguments.beam)
    ]
    lines = [line or "" for line in found]
    notices = list(corpus.notices)
    if skipped := found.count(None):
        message = f"{skipped:,} sources are empty or over the length limit; their lines are blank."
        notices.append(Notice("not_translated", message))
    result: dict[str, Any] = {"sources": len(rows), "not_translated": skipped}
    summary = f"Translated {len(rows) - skipped:,} sources."
    judged = [(line, row.target) for line, row in zip(lines, rows, strict=True) if row.target]
    if judged:
        result |= _metrics(*map(list, zip(*judged, strict=True)))
        summary = "\n".join(
            f"{name} {result[key]:.2f}  {result[f'{key}_signature']}"
            for name, key in (("BLEU", "bleu"), ("chrF", "chrf"))
        )
    if arguments.out:
        write_bytes(arguments.out, "".join(f"{line}\n" for line in lines).encode())
        common.show(arguments, result, summary, notices)
    else:
        common.show(arguments, result | {"translations": lines}, "\n".join(lines), notices)
        print(summary, file=sys.stderr)


def _metrics(hypotheses: list[str], references: list[str]) -> dict[str, Any]:
    from sacrebleu.metrics import BLEU, CHRF

    result: dict[str, Any] = {}
    for name, metric in (("bleu", BLEU(force=True)), ("chrf", CHRF())):
        result[name] = metric.corpus_score(hypotheses, [references]).score
        result[f"{name}_signature"] = str(metric.get_signature())
    return result
