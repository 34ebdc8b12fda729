"""All that a GPU box should be checked by: its tests, each path's step, and an IWSLT14 training."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import lstm_config, parser_for, read_split, show
from steps import Stepper, random_texts, target_tokens

import textmi

PATHS = {path: {"gpu_path": path} for path in ("plain", "tuned", "graphs")}
PAIRS_A_BATCH = {"lstm": 40, "paper": 10}
REPEATS = 3
CASES = ("tests", "steps", "training")


def steps(recipe: str, device: torch.device) -> list[dict[str, Any]]:
    configs = {name: lstm_config(recipe, settings, 10**7) for name, settings in PATHS.items()}
    rng, pairs = np.random.default_rng(0), PAIRS_A_BATCH[recipe]
    batches = [random_texts(pairs, length, configs["plain"], rng) for length in range(5, 36, 2)]
    steppers = {name: Stepper(config, device) for name, config in configs.items()}
    # The first round warms up, and captures the graphs.
    rounds = [{n: s.seconds(batches) for n, s in steppers.items()} for _ in range(REPEATS + 1)][1:]
    rows = []
    for name in PATHS:
        ratios = [seconds["plain"] / seconds[name] for seconds in rounds]
        rate = target_tokens(batches) / statistics.median(seconds[name] for seconds in rounds)
        spread = {"ratio": statistics.median(ratios), "low": min(ratios), "high": max(ratios)}
        rows.append({"recipe": recipe, "path": name, "tokens_per_second": rate, **spread})
    return rows


def training(data: Path, device: torch.device) -> dict[str, Any]:
    train, valid, test = (read_split(data / "iwslt14", name) for name in ("train", "valid", "test"))
    with tempfile.TemporaryDirectory() as scratch:
        started = time.monotonic()
        run = textmi.train(train, valid=valid, test=test, out=f"{scratch}/run", device=str(device))
        made = json.loads((run.path / "run.json").read_text())["provenance"]
        return {
            "seconds": round(time.monotonic() - started),
            "path": made["path"],
            "h_x_bits": run.estimate.h_x_bits,
            "h_x_given_y_bits": run.estimate.h_x_given_y_bits,
            "warnings": [warning.message for warning in run.estimate.warnings],
        }


def main() -> None:
    parser = parser_for(__doc__, CASES)
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this needs a GPU and a CUDA build of torch")
    cases, device = arguments.cases or CASES, torch.device("cuda", 0)
    beside: dict[str, Any] = {"gpu": torch.cuda.get_device_name()}
    if "tests" in cases:
        command = [sys.executable, "-m", "pytest", "-q", "-k", "cuda"]
        done = subprocess.run(command, cwd=Path(__file__).parents[1], stdout=sys.stderr)
        beside["tests_passed"] = done.returncode == 0
    rows = [row for recipe in PAIRS_A_BATCH if "steps" in cases for row in steps(recipe, device)]
    if "training" in cases:
        beside["default_on_iwslt14"] = training(arguments.data, device)
    show(rows, arguments.json, **beside)
    sys.exit(not beside.get("tests_passed", True))


if __name__ == "__main__":
    main()
