"""Freezes a small run of today's format, with its scores, as a fixture for later releases.

    python tests/freeze_run.py NAME [flags of `textmi train`]

The run goes into tests/format-N-runs/NAME, where `test_frozen_runs.py` finds it. It is trained on
generated pairs. For a pretrained model, name the tiny random one with `--set base=base`.
"""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from support import ROOT, generated_pairs, write_tsv

import textmi
from textmi.cli import main
from textmi.runs.folder import FORMAT_VERSION

BASE = ROOT / "tests" / "format-2-tuned" / "base"
ENTROPIES = ("h_x_bits", "h_x_given_y_bits")


def freeze(out, flags):
    pairs = generated_pairs(160, seed=31)
    scored = pairs[:6] + generated_pairs(6, seed=32)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        shutil.copytree(BASE, "base")
        if status := main(["train", str(write_tsv("pairs.tsv", pairs)), "--out=run", *flags]):
            sys.exit(status)
        shutil.copytree("run", out / "run")  # it refuses to replace a fixture
        scores, checked = textmi.load("run").score(scored), textmi.sanity("run")
        here = f"{Path.cwd()}/"
    for path in [*out.rglob("config.toml"), *out.rglob("run.json")]:
        path.write_text(path.read_text().replace(here, ""))
    rows = zip(scored, scores.h_x_bits, scores.h_x_given_y_bits, strict=True)
    keys = ("source", "target", *ENTROPIES)
    expected = {
        "pairs": [dict(zip(keys, (*pair, *bits), strict=True)) for pair, *bits in rows],
        "shuffled": {key: getattr(checked.shuffled, key) for key in ENTROPIES},
        "mismatched": {key: getattr(checked.mismatched, key) for key in ENTROPIES},
    }
    (out / "scores.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    freeze(ROOT / "tests" / f"format-{FORMAT_VERSION}-runs" / sys.argv[1], sys.argv[2:])
