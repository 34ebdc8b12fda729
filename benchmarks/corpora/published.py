"""The paper's experiment, and the same on captions: whole corpora with their own splits.

Runs are kept under --out, so a stopped benchmark continues until the package changes.
"""

import subprocess
import sys
import time
from pathlib import Path

import textmi
from benchmarks.common import ROOT, existing, figures_of, of_this_code, parser_for, show

CORPORA = ("reuters", "iwslt14", "multi30k")
OUT = Path("checkpoints/published")


def reuters_pairs(data: Path, out: Path) -> Path:
    if not (folder := out / "reuters-pairs").exists():
        archive = existing(data / "reuters21578" / "reuters21578.tar.gz")
        script = [sys.executable, str(ROOT / "data_prep" / "reuters.py")]
        flags = [f"--archive={archive}", f"--out={folder}"]
        subprocess.run([*script, *flags], check=True, stdout=sys.stderr)
    return folder


def trained(corpus: str, recipe: str, data: Path, out: Path) -> textmi.Run:
    folder = of_this_code(out) / f"{corpus}-{Path(recipe).stem}"
    if corpus == "reuters":
        return textmi.train(reuters_pairs(data, out), config=recipe, out=folder, resume=True)
    train, valid, test = (
        [existing(data / corpus / f"{split}.{side}.gz") for side in ("de", "en")]
        for split in ("train", "valid", "test")
    )
    return textmi.train(train, valid=valid, test=test, config=recipe, out=folder, resume=True)


def main() -> None:
    parser = parser_for(__doc__, CORPORA)
    parser.add_argument("--config", default="default")
    parser.add_argument("--shuffled", action="store_true", help="give the shuffled control")
    parser.add_argument("--out", type=Path, default=OUT)
    arguments = parser.parse_args()
    rows = []
    for corpus in arguments.cases or CORPORA:
        started = time.process_time()
        run = trained(corpus, arguments.config, arguments.data, arguments.out)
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
