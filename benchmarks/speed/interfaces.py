"""Rows a second through each way to score with a run, on IWSLT14's pairs, repeated if need be."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import textmi
from benchmarks.common import parser_for, read_split, show

BATCH_ROWS = 4096
CASES = {"default": (300, [100]), "counts": (1000, [100, 100_000]), "lstm": (6000, [100, 100_000])}
"""For each recipe, the captions that it is trained on, and the numbers of rows that it scores."""


def rates(run: Path, pairs: list[tuple[str, str]], file: Path) -> dict[str, Any]:
    """Only the command pays for starting, and for loading the models."""
    file.write_text("".join(f"{json.dumps({'source': y, 'target': x})}\n" for y, x in pairs))
    loaded, scorer = textmi.load(run), textmi.batch_scorer(run)

    def in_batches(some: list[tuple[str, str]]) -> None:
        for start in range(0, len(some), BATCH_ROWS):
            sources, targets = zip(*some[start : start + BATCH_ROWS], strict=True)
            scorer({"source": sources, "target": targets})

    def rate(work: Callable[[], object]) -> float:
        started = time.perf_counter()
        work()
        return len(pairs) / (time.perf_counter() - started)

    loaded.score(pairs[:2])
    in_batches(pairs[:2])
    command = [sys.executable, "-m", "textmi", "score", str(run), str(file)]
    return {
        "rows": len(pairs),
        "command": rate(lambda: subprocess.run(command, capture_output=True, check=True)),
        "Run.score": rate(lambda: loaded.score(pairs)),
        "batch_scorer": rate(lambda: in_batches(pairs)),
    }


if __name__ == "__main__":
    arguments = parser_for(__doc__, CASES).parse_args()
    captions, talks = (
        read_split(arguments.data / name, "train") for name in ("multi30k", "iwslt14")
    )
    rows = []
    for recipe in arguments.cases or CASES:
        train_pairs, counts = CASES[recipe]
        with tempfile.TemporaryDirectory() as scratch:
            run = textmi.train(captions[:train_pairs], config=recipe, out=Path(scratch, "run"))
            for count in counts:
                pairs, file = list(islice(cycle(talks), count)), Path(scratch, "pairs.jsonl")
                rows.append({"recipe": recipe, **rates(run.path, pairs, file)})
    show(rows, arguments.json)
