"""The whole of a first use, on the first captions of Multi30k: `train`, `sanity` and `report`.

Each is timed as a command, from its start. `score` is timed on captions that the run has not seen.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import textmi
from benchmarks.common import parser_for, read_split, show


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--config", default="default")
    parser.add_argument("--pairs", type=int, default=300)
    parser.add_argument("--scored-pairs", type=int, default=100)
    arguments = parser.parse_args()
    captions = read_split(arguments.data / "multi30k", "train")
    with tempfile.TemporaryDirectory() as scratch:
        records = ({"source": y, "target": x} for y, x in captions[: arguments.pairs])
        Path(scratch, "pairs.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in records))
        row = {}
        for command in (
            ["train", "pairs.jsonl", "--config", arguments.config, "--out", "run"],
            ["sanity", "run"],
            ["report", "run"],
        ):
            started = time.monotonic()
            words = [sys.executable, "-m", "textmi", *command]
            subprocess.run(words, cwd=scratch, stdout=sys.stderr, check=True)
            row[f"{command[0]}_seconds"] = time.monotonic() - started
        run = textmi.load(Path(scratch, "run"))
        run.score(captions[-2:])  # so that its models are loaded
        started = time.monotonic()
        run.score(captions[-arguments.scored_pairs :])
        row["scored_a_second"] = arguments.scored_pairs / (time.monotonic() - started)
        row |= {
            "h_x_bits": run.estimate.h_x_bits,
            "h_x_given_y_bits": run.estimate.h_x_given_y_bits,
        }
    show([row], arguments.json)


if __name__ == "__main__":
    main()
