"""All that a GPU box should be checked by. It needs no network, and prints a table for the docs.

With no cases, it runs the CUDA tests, races each path, and trains in one pass on generated pairs.
`lstm` and `paper` train on IWSLT14, and need --data, as `ptb` does.
"""

import json
import os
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
from benchmarks.common import ROOT, figures_of, lstm_config, parser_for, read_split, show
from benchmarks.speed.gpu_base import Timed, base_or_random, racers, random_items
from benchmarks.speed.steps import Stepper, random_texts, target_tokens
from textmi.synthetic.translation import NoisyTranslation
from textmi.training.devices import choose_device, device_name, few_threads_beside, full_precision

SCRATCH_PATHS = ("plain", "tuned", "graphs")
PAIRS_A_BATCH = {"lstm": 40, "paper": 10}
REPEATS = 3
QUICK_CASES, LONG_CASES = ("tests", "scratch", "base", "default"), ("lstm", "paper", "ptb")
CUDA_TESTS = "test_cuda.py", "test_devices.py", "test_large_models.py", "test_tuned.py"
ONE_PASS_PAIRS = 300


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


def base_races(base: str, pairs: int, device: torch.device) -> Iterator[dict[str, Any]]:
    for work, (items, ways) in racers(base, random_items(pairs), device).items():
        yield from race(work, ways, sum(len(target) for _, target in items))


def timed_training(
    pairs: Any, scored: Any, out: Path, device: torch.device, **options: Any
) -> dict[str, Any]:
    started = time.monotonic()
    run = textmi.train(pairs, out=out, device=str(device), **options)
    seconds = time.monotonic() - started
    run.score(scored[:2])  # loads the models
    started = time.monotonic()
    run.score(scored)
    return figures_of(run.estimate) | {
        "seconds": seconds,
        "scored_pairs_a_second": len(scored) / (time.monotonic() - started),
        "path": json.loads((run.path / "run.json").read_text())["provenance"]["path"],
        "warnings": [warning.message for warning in run.estimate.warnings],
    }


def tests_pass() -> bool:
    files = (f"tests/{name}" for name in CUDA_TESTS)
    command = [sys.executable, "-m", "pytest", "-q", "-k", "cuda", *files]
    environment = os.environ | {"TEXTMI_NEEDS_CUDA": "1"}
    return subprocess.run(command, cwd=ROOT, env=environment, stdout=sys.stderr).returncode == 0


def main() -> None:
    parser = parser_for(__doc__, (*QUICK_CASES, *LONG_CASES))
    parser.add_argument("--device", help="default: the GPU")
    parser.add_argument("--pairs", type=int, default=2048, help="to score, in base and default")
    arguments = parser.parse_args()
    cases, device = arguments.cases or QUICK_CASES, choose_device(arguments.device)
    if device.type == "cpu" and not arguments.device:
        parser.error("this needs a GPU, and a build of torch for it")
    rows: list[dict[str, Any]] = []
    beside: dict[str, Any] = {"gpu": device_name(device)}
    if "tests" in cases:
        beside["tests_passed"] = tests_pass()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if "base" in cases or "default" in cases:
            base = base_or_random(scratch)
            beside["base"] = Path(base).name
        with full_precision(), few_threads_beside(device):  # as a training has them
            if "scratch" in cases:
                rows += [row for recipe in PAIRS_A_BATCH for row in scratch_steps(recipe, device)]
            if "base" in cases:
                rows += base_races(base, arguments.pairs, device)
        if "default" in cases:
            sample = partial(NoisyTranslation().sample, rng=np.random.default_rng(0))
            texts = sample(ONE_PASS_PAIRS), sample(arguments.pairs)
            settings = {"base": base, "reads_source": "always"}
            beside["default"] = timed_training(
                *texts, scratch / "default", device, config="one-pass", settings=settings
            )
        split = partial(read_split, arguments.data / "iwslt14")
        for recipe in sorted({"lstm", "paper"} & {*cases}):
            valid = split("valid")
            options = {"valid": valid, "test": split("test"), "config": recipe}
            beside[recipe] = timed_training(
                split("train"), valid, scratch / recipe, device, **options
            )
    if "ptb" in cases:
        flags = "--config", "paper", "--json", "--data", arguments.data
        beside["ptb"] = json.loads(
            subprocess.check_output([sys.executable, "-m", "benchmarks.corpora.ptb", *flags])
        )
    show(rows, arguments.json, **beside)
    sys.exit(not beside.get("tests_passed", True))


if __name__ == "__main__":
    main()
