"""The results file: each measurement's output, with its command, commit and hardware."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from filelock import FileLock

from benchmarks.catalogue import CATALOGUE, Measurement
from benchmarks.common import ROOT, processor
from textmi.io.files import write_bytes
from textmi.training.devices import choose_device, device_name

RESULTS = ROOT / "docs" / "results.json"
Results = dict[str, dict[str, Any]]


def read(path: Path) -> Results:
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def store(path: Path, changes: Results, dropped: list[str]) -> None:
    """Several commands may measure side by side, so each reads the file afresh, under a lock."""
    with FileLock(path.with_suffix(".lock")):
        kept = {name: result for name, result in read(path).items() if name not in dropped}
        text = json.dumps(dict(sorted((kept | changes).items())), indent=1, ensure_ascii=False)
        write_bytes(path, f"{text}\n".encode())


def missing(results: Results) -> list[str]:
    """Those never measured, or measured by another command than today's."""
    return [n for n, m in CATALOGUE.items() if results.get(n, {}).get("command") != m.command]


def commit() -> str:
    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()

    edited = git("status", "--porcelain", "textmi", "configs", "data_prep", "benchmarks")
    return git("rev-parse", "--short", "HEAD") + (", edited" if edited else "")


def measure(measurement: Measurement, data: Path) -> dict[str, Any]:
    threads = {} if measurement.timed else {"OMP_NUM_THREADS": "1"}
    gpus = {} if measurement.on_gpu else {"CUDA_VISIBLE_DEVICES": ""}
    name = device_name(choose_device(None)) if measurement.on_gpu else processor()
    provenance = {"command": measurement.command, "commit": commit(), "processor": name}
    words = [sys.executable, "-m", *measurement.arguments.split(), "--json"]
    if measurement.arguments.startswith("benchmarks."):
        words.append(f"--data={data.resolve()}")
    output = subprocess.check_output(words, cwd=ROOT, env=os.environ | threads | gpus)
    return provenance | json.loads(output, parse_float=lambda text: float(f"{float(text):.6g}"))
