"""The paper's experiment, and the same on captions: whole corpora with their own splits.

Runs are kept under --out, so a stopped benchmark continues until the package changes.
"""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import textmi
from benchmarks.common import ROOT, existing, figures_of, of_this_code, parser_for, show

CORPORA = ("reuters", "iwslt14", "multi30k")


def splits(corpus: str, data: Path, out: Path) -> tuple[Any, dict[str, Any]]:
    """Return what to train on, and the keywords for the other splits."""
    if corpus == "reuters":
        if not (folder := out / "reuters-pairs").exists():
            archive = existing(data / "reuters21578" / "reuters21578.tar.gz")
            script = [sys.executable, str(ROOT / "data_prep" / "reuters.py")]
            flags = [f"--archive={archive}", f"--out={folder}"]
            subprocess.run([*script, *flags], check=True, stdout=sys.stderr)
        return folder, {}
    files = {
        split: [existing(data / corpus / f"{split}.{side}.gz") for side in ("de", "en")]
        for split in ("train", "valid", "test")
    }
    return files.pop("train"), files


def main() -> None:
    parser = parser_for(__doc__, CORPORA)
    parser.add_argument("--config", default="default")
    parser.add_argument("--shuffled", action="store_true", help="give the shuffled control")
    parser.add_argument("--out", type=Path, default=Path("checkpoints/published"))
    arguments = parser.parse_args()
    rows = []
    for corpus in arguments.cases or CORPORA:
        train, others = splits(corpus, arguments.data, arguments.out)
        out = of_this_code(arguments.out) / f"{corpus}-{Path(arguments.config).stem}"
        started = time.process_time()
        run = textmi.train(train, config=arguments.config, out=out, resume=True, **others)
        if arguments.shuffled:
            checked = textmi.sanity(run)
            assert checked.shuffled
            row = figures_of(checked.shuffled) | {"verdict": checked.verdict}
        else:
            row = figures_of(run.estimate)
        rows.append({"corpus": corpus, **row, "core_minutes": (time.process_time() - started) / 60})
    show(rows, arguments.json)


if __name__ == "__main__":
    main()
