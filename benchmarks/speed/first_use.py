"""The whole of a first use, on the first captions of Multi30k: `train`, `sanity` and `report`.

Each is timed as a command, from its start.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import parser_for, read_split, show

RUN = "checkpoints/mine"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--pairs", type=int, default=300)
    arguments = parser.parse_args()
    captions, rows = read_split(arguments.data / "multi30k", "train")[: arguments.pairs], []
    with tempfile.TemporaryDirectory() as scratch:
        for side, name in enumerate(("corpus.de", "corpus.en")):
            lines = "".join(f"{pair[side]}\n" for pair in captions)
            Path(scratch, name).write_text(lines, encoding="utf-8")
        for command in (f"train corpus.de corpus.en --out {RUN}", f"sanity {RUN}", f"report {RUN}"):
            words, started = [sys.executable, "-m", "textmi", *command.split()], time.monotonic()
            printed = subprocess.check_output(words, cwd=scratch, encoding="utf-8")
            seconds = time.monotonic() - started
            rows.append({"command": f"textmi {command}", "seconds": seconds, "printed": printed})
    show(rows, arguments.json)


if __name__ == "__main__":
    main()
