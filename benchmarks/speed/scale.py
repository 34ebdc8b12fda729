"""Time and peak memory on large inputs. Each measurement is a process of its own."""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import ROOT, parser_for, show
from benchmarks.survival.isolated import isolated
from textmi.synthetic.translation import NoisyTranslation

TEXTMI = [sys.executable, "-m", "textmi"]
SIZES = (100_000, 1_000_000)
Rows = Iterator[dict[str, Any]]

# A child starts with its parent's peak memory, so a small process stands between.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
PREPARE = """
import sys
from pathlib import Path
from benchmarks.common import as_corpus
from textmi.runs.recipes import Recipe
import torch
from textmi.models.family import read_tokens
from textmi.models.seq2seq.family import tokenise
from textmi.runs.beginning import store_plan
from textmi.runs.plan import plan_training
from textmi.training.feed import TrainingBatches
plan = plan_training({"train": as_corpus(sys.argv[1])}, Recipe("lstm"), torch.device("cpu"))
folder = Path(sys.argv[2])
store_plan(folder, plan)
tokenise(plan, folder)
TrainingBatches(read_tokens(folder, "train"), plan.config, plan.device).batches(0)
"""
GROUP = """
import sys
from benchmarks.common import as_corpus
as_corpus(sys.argv[1]).profile.groups
"""
ARTICLE_STEP = """
import numpy, torch
from benchmarks.speed.steps import Stepper, random_texts
from textmi.runs.recipes import Recipe
config = Recipe("paper-articles").config_for(0)
texts = random_texts(10, 400, config, numpy.random.default_rng(0))
Stepper(config, torch.device("cpu")).seconds([texts, texts])
"""


def measured(what: str, *command: str | Path) -> dict[str, Any]:
    started = time.perf_counter()
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    peak = json.loads(
        subprocess.check_output([sys.executable, "-c", LAUNCHER, *command], env=environment)
    )
    peak_bytes = peak if sys.platform == "darwin" else peak * 1024
    return {"what": what, "seconds": time.perf_counter() - started, "peak_gb": peak_bytes / 1e9}


def generated(folder: Path, pairs: int) -> Path:
    path, rng = folder / f"{pairs}.tsv", np.random.default_rng(pairs)
    if not path.exists():
        path.write_text("".join(f"{y}\t{x}\n" for y, x in NoisyTranslation().sample(pairs, rng)))
    return path


def tiny_run(folder: Path) -> Path:
    train = [*TEXTMI, "train", str(generated(folder, 2000)), "--config=tiny", "--resume"]
    subprocess.run([*train, f"--out={folder}/run"], check=True, capture_output=True)
    return folder / "run"


def score(folder: Path) -> Rows:
    run = tiny_run(folder)
    for pairs in SIZES:
        corpus, out = generated(folder, pairs), f"--pairs={folder}/scores-{pairs}.jsonl"
        yield measured(f"score {pairs:,} pairs", *TEXTMI, "score", run, corpus, out)


def saved_filter(folder: Path) -> Rows:
    """In one thread, and on two Ray workers of one thread each."""
    run, saved = tiny_run(folder), folder / "filter"
    fit = [
        *TEXTMI,
        "filter",
        str(generated(folder, 5000)),
        f"--model={run}",
        f"--save={saved}",
        "--encoder=none",
    ]
    subprocess.run(fit, check=True, capture_output=True)
    for how, flags in {"one thread": [], "two Ray workers": ["--ray"]}.items():
        for pairs in SIZES:
            files, out = generated_shards(folder, pairs), folder / f"kept-{pairs}-{len(flags)}"
            command = [*TEXTMI, "filter", files, f"--model={saved}", f"--out={out}/", *flags]
            one_thread = isolated("env", "OMP_NUM_THREADS=1", *command)
            yield measured(f"filter {pairs:,} rows, {how}", *one_thread)


def generated_shards(folder: Path, pairs: int, count: int = 10) -> Path:
    (shards := folder / f"shards-{pairs}").mkdir(exist_ok=True)
    lines = generated(folder, pairs).read_text().splitlines(keepends=True)
    for number in range(count):
        (shards / f"{number}.tsv").write_text("".join(lines[number::count]))
    return shards


def prepare(folder: Path) -> Rows:
    for pairs in SIZES:
        corpus, out = generated(folder, pairs), folder / f"prepared-{pairs}"
        yield measured(f"prepare {pairs:,} pairs", sys.executable, "-c", PREPARE, corpus, out)


def group(folder: Path) -> Rows:
    for pairs in SIZES:
        yield measured(
            f"group {pairs:,} pairs", sys.executable, "-c", GROUP, generated(folder, pairs)
        )


def article_step(_: Path) -> Rows:
    yield measured("two steps of paper-articles", sys.executable, "-c", ARTICLE_STEP)


def gigaword(folder: Path) -> Rows:
    """The same 300 pairs, from files of 0.1 and 1 GB unpacked."""
    body = "<P>\n" + "The council met again on Tuesday to discuss the harbour.\n" * 17 + "</P>\n"
    months = [f"APW_ENG_2003{month:02}" for month in range(1, 11)]
    for number, stem in enumerate(("train", "val", "test")):
        items = (
            f'<mc><question id="{month}01.{item}"/><contextart id="{month}01.{item + 100}"/></mc>\n'
            for month in months
            for item in range(10 * number, 10 * number + 10)
        )
        (folder / "Strict").mkdir(exist_ok=True)
        (folder / "Strict" / f"{stem}.xml").write_text("".join(items))
    for documents in (10_000, 100_000):
        root = folder / f"gigaword-{documents}"
        (root / "apw_eng").mkdir(parents=True)
        for month in months:
            with gzip.open(root / "apw_eng" / f"{month.lower()}.gz", "wt", compresslevel=1) as file:
                file.writelines(
                    f'<DOC id="{month}01.{n}" type="story" >\n<TEXT>\n{body}</TEXT>\n</DOC>\n'
                    for n in range(documents)
                )
        script = ROOT / "data_prep" / "who_did_what.py"
        flags = (f"--wdw={folder}", f"--gigaword={root}", f"--out={root}-pairs")
        yield measured(f"Who-Did-What, {documents / 1e5:g} GB", sys.executable, script, *flags)


def help_text(_: Path) -> Rows:
    yield measured("textmi --help", *TEXTMI, "--help")


CASES: dict[str, Callable[[Path], Rows]] = {
    "score": score,
    "filter": saved_filter,
    "group": group,
    "prepare": prepare,
    "article-step": article_step,
    "gigaword": gigaword,
    "help": help_text,
}

if __name__ == "__main__":
    arguments = parser_for(__doc__, CASES).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row for name in arguments.cases or CASES for row in CASES[name](Path(scratch))]
    show(rows, arguments.json)
