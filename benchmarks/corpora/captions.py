"""How the figures move with the number of pairs and with the recipe, on Multi30k's first captions."""

import tempfile
import time
from pathlib import Path

import textmi
from benchmarks.common import figures_of, parser_for, read_split, show

if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--recipes", nargs="+", default=["default", "counts", "lstm"])
    parser.add_argument("--sizes", nargs="+", type=int, default=[300, 1000])
    arguments = parser.parse_args()
    captions, rows = read_split(arguments.data / "multi30k", "train"), []
    for size in arguments.sizes:
        for recipe in arguments.recipes:
            with tempfile.TemporaryDirectory() as scratch:
                started = time.process_time()
                run = textmi.train(captions[:size], config=recipe, out=Path(scratch, "run"))
                cost = {"core_minutes": (time.process_time() - started) / 60}
                rows.append({"size": size, "recipe": recipe, **figures_of(run.estimate), **cost})
    show(rows, arguments.json)
