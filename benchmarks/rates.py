"""Captions a second under each recipe, at the sizes that Multi30k gives it.

Speed does not depend on what the weights are, so each is trained only briefly.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import parser_for, read_split, show

import textmi
from textmi.runs.folder import CONFIG, write_config
from textmi.runs.recipes import Recipe

MULTI30K_CHARACTERS, TRAIN_PAIRS = 1_800_000, 3000
TIMED_PAIRS = {"default": 200, "lstm": 8000, "transformer": 8000, "plain": 8000}


def timed(what: str, work: Callable[[Any], object], pairs: list[Any]) -> dict[str, Any]:
    columns = {"source": [y for y, _ in pairs], "target": [x for _, x in pairs]}
    started = time.perf_counter()
    work(columns)
    rate = len(pairs) / (time.perf_counter() - started)
    return {"what": what, "pairs_a_second": rate, "hours_for_100_million": 1e8 / rate / 3600}


if __name__ == "__main__":
    arguments = parser_for(__doc__, TIMED_PAIRS).parse_args()
    pairs, rows = read_split(arguments.data / "multi30k", "train"), []
    for name in arguments.cases or TIMED_PAIRS:
        brief = {"epochs": 1, "second_try": False} | (
            {"tuning_tokens": 300} if name == "default" else {}
        )
        with tempfile.TemporaryDirectory() as scratch:
            write_config(
                folder := Path(scratch), Recipe(name, brief).config_for(MULTI30K_CHARACTERS)
            )
            train, valid, test = pairs[:TRAIN_PAIRS], pairs[-20:], pairs[-25:-20]
            run = textmi.train(
                train, valid=valid, test=test, config=folder / CONFIG, out=folder / "run"
            )
            new = pairs[TRAIN_PAIRS:][: TIMED_PAIRS[name]]
            rows.append(timed(f"score, {name}", textmi.batch_scorer(run), new))
    show(rows, arguments.json)
