"""All that a GPU box should be checked by. It needs no network, and prints a table for the docs.

With no cases, it runs the CUDA tests, races each path, and trains the default on generated pairs.
`paper` and `ptb` take hours, and need --data.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import textmi
from benchmarks.common import ROOT, lstm_config, parser_for, read_split, show
from benchmarks.speed.gpu_base import Timed, base_or_random, racers, random_items
from benchmarks.speed.steps import Stepper, random_texts, target_tokens
from textmi.synthetic.translation import NoisyTranslation
from textmi.training.devices import choose_device, device_name

SCRATCH_PATHS = ("plain", "tuned", "graphs")
PAIRS_A_BATCH = {"lstm": 40, "paper": 10}
REPEATS = 3
QUICK_CASES, LONG_CASES = ("tests", "scratch", "base", "default"), ("paper", "ptb")


def race(work: str, ways: Mapping[str, Timed], tokens: int) -> Iterator[dict[str, Any]]:
    """The first round warms up, and captures the graphs."""
    rounds = [{name: way() for name, way in ways.items()} for _ in range(REPEATS + 1)][1:]
    for name in ways:
        ratios = [seconds["plain"] / seconds[name] for seconds in rounds]
        yield {
            "work": work,
            "path": name,
            "tokens_per_second": tokens / statistics.median(seconds[name] for seconds in rounds),
            "ratio_to_plain": statistics.median(ratios),
            "low": min(ratios),
            "high": max(ratios),
        }


def scratch_steps(recipe: str, device: torch.device) -> Iterator[dict[str, Any]]:
    configs = {path: lstm_config(recipe, {"gpu_path": path}, 10**7) for path in SCRATCH_PATHS}
    rng, pairs = np.random.default_rng(0), PAIRS_A_BATCH[recipe]
    batches = [random_texts(pairs, length, configs["plain"], rng) for length in range(5, 36, 2)]
    ways = {path: partial(Stepper(own, device).seconds, batches) for path, own in configs.items()}
    return race(f"training {recipe}", ways, target_tokens(batches))


def timed_training(pairs: Any, out: Path, device: torch.device, **options: Any) -> dict[str, Any]:
    started = time.monotonic()
    run = textmi.train(pairs, out=out, device=str(device), **options)
    return {
        "seconds": round(time.monotonic() - started),
        "path": json.loads((run.path / "run.json").read_text())["provenance"]["path"],
        "h_x_bits": run.estimate.h_x_bits,
        "h_x_given_y_bits": run.estimate.h_x_given_y_bits,
        "warnings": [warning.message for warning in run.estimate.warnings],
    }


def main() -> None:
    parser = parser_for(__doc__, (*QUICK_CASES, *LONG_CASES))
    parser.add_argument("--device", help="default: the GPU")
    parser.add_argument("--pairs", type=int, default=512, help="for base and default")
    arguments = parser.parse_args()
    cases, device = arguments.cases or QUICK_CASES, choose_device(arguments.device)
    if device.type == "cpu" and not arguments.device:
        parser.error("this needs a GPU, and a build of torch for it")
    rows: list[dict[str, Any]] = []
    beside: dict[str, Any] = {"gpu": device_name(device)}
    if "tests" in cases:
        command = [sys.executable, "-m", "pytest", "-q", "-k", "cuda"]
        finished = subprocess.run(command, cwd=ROOT, stdout=sys.stderr)
        beside["tests_passed"] = finished.returncode == 0
    if "scratch" in cases:
        rows += [row for recipe in PAIRS_A_BATCH for row in scratch_steps(recipe, device)]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if "base" in cases or "default" in cases:
            beside["base"] = base = base_or_random(scratch)
        if "base" in cases:
            items = random_items(arguments.pairs)
            for work, ways in racers(base, items, device).items():
                rows += race(work, ways, sum(len(target) for _, target in items))
        if "default" in cases:
            pairs = NoisyTranslation().sample(arguments.pairs, np.random.default_rng(0))
            beside["default"] = timed_training(
                pairs, scratch / "a", device, settings={"base": base}
            )
        if "paper" in cases:
            split = partial(read_split, arguments.data / "iwslt14")
            options = {"valid": split("valid"), "test": split("test"), "config": "paper"}
            beside["paper"] = timed_training(split("train"), scratch / "b", device, **options)
    if "ptb" in cases:
        flags = "--config", "paper", "--json", "--data", arguments.data
        beside["ptb"] = json.loads(
            subprocess.check_output([sys.executable, "-m", "benchmarks.corpora.ptb", *flags])
        )
    show(rows, arguments.json, **beside)
    sys.exit(not beside.get("tests_passed", True))


if __name__ == "__main__":
    main()
