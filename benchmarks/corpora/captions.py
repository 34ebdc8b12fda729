"""How the figures move with the recipe and the number of pairs, on Multi30k's first captions."""

import tempfile
import time
from pathlib import Path

import textmi
from benchmarks.common import figures_of, parser_for, read_split, show
from textmi.jobs.options import parse_setting

if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--recipes", nargs="+", default=["default", "counts", "lstm"])
    parser.add_argument("--sizes", nargs="+", type=int, default=[300, 1000])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    settings = dict(map(parse_setting, arguments.set))
    captions, rows = read_split(arguments.data / "multi30k", "train"), []
    for size in arguments.sizes:
        for recipe in arguments.recipes:
            with tempfile.TemporaryDirectory() as scratch:
                out, started = Path(scratch, "run"), time.process_time()
                run = textmi.train(captions[:size], config=recipe, settings=settings, out=out)
                cost = {"core_minutes": (time.process_time() - started) / 60}
                rows.append({"size": size, "recipe": recipe, **figures_of(run.estimate), **cost})
    show(rows, arguments.json)
