"""Kills a training at random moments, resumes it, and compares it with an unbroken one."""

import json
import random
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path

import numpy as np

from textmi.synthetic.translation import NoisyTranslation


def train_with_kills(folder: Path, kills: int, pairs: int) -> dict[str, int]:
    corpus = folder / "pairs.tsv"
    sample = NoisyTranslation().sample(pairs, np.random.default_rng(0))
    corpus.write_text("".join(f"{source}\t{target}\n" for source, target in sample))
    # Saving at every step, so that many kills land inside a save.
    train = [sys.executable, "-m", "textmi", "train", str(corpus), "--config=tiny", "--epochs=4"]
    train += ["--set=dropout=0.1", "--set=checkpoint_seconds=0", "--json", "--resume", "--out"]
    subprocess.run([*train, folder / "whole"], check=True, capture_output=True)
    rng, killed = random.Random(0), 0
    partial = folder / "broken.partial"
    for kill in range(kills):
        # The first kill falls while it tokenises, and the others once it has saved again.
        watched = partial / "checkpoint.safetensors" if kill else partial
        before = _changed_at(watched)
        with subprocess.Popen([*train, folder / "broken"], stderr=subprocess.DEVNULL) as process:
            while _changed_at(watched) == before and process.poll() is None:
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.3 if kill else 0.05))
            process.kill()
        killed += process.returncode != 0
    last = subprocess.run([*train, folder / "broken"], check=True, capture_output=True)
    whole, broken = (
        [
            (folder / run / f"{role}.safetensors").read_bytes()
            for role in ("marginal", "conditional")
        ]
        for run in ("whole", "broken")
    )
    step = json.loads(last.stdout)["resumed_from_step"]
    return {"kills": killed, "resumed_from_step": step, "same_weights": whole == broken}


def _changed_at(path: Path) -> int | None:
    with suppress(FileNotFoundError):
        return path.stat().st_mtime_ns
    return None


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    count = parser.parse_args().kills
    with tempfile.TemporaryDirectory() as scratch:
        outcome = train_with_kills(Path(scratch), count, pairs=200 * count)
    print(json.dumps(outcome))
    sys.exit(not outcome["same_weights"])
