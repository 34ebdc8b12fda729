"""`sanity`: the controls for a model, on its own splits or on another corpus."""

from pathlib import Path

import torch

from textmi.corpus.opening import SPLITS
from textmi.corpus.rows import Corpus
from textmi.devices import process_rank
from textmi.errors import Interrupted, TextmiError
from textmi.estimate.result import Estimate, read_estimate
from textmi.files import read_json, write_json
from textmi.runs import controls, staging
from textmi.runs import manifest as layout
from textmi.runs.building import Job, read_result
from textmi.runs.controls import DOSE_PERCENTS, Sanity
from textmi.seam import Scorer
from textmi.tokens.store import StoredSplit
from textmi.tokens.tokeniser import Tokeniser


def stored_split(folder: Path, name: str) -> Corpus:
    if not layout.split_path(folder, name).exists():
        raise TextmiError(
            f"{folder} no longer has its splits/ folder. Restore it, or give a CORPUS."
        )
    return StoredSplit(layout.split_path(folder, name))


def stored_job(folder: Path, device: torch.device) -> Job:
    config = layout.read_config(folder)
    splits = {name: stored_split(folder, name) for name in SPLITS}
    job = Job(splits, config, device, tokeniser=Tokeniser.load(folder, config.tokens))
    with layout.reading(folder / "splits"):
        if job.fingerprints != layout.read_manifest(folder).data:
            raise ValueError("its pairs are not those that the run was trained on")
    return job


def check_run(folder: Path, scorer: Scorer, device: torch.device, *, dose: bool) -> Sanity:
    """Retrains from the run's own splits, and stores the result in the run."""
    with staging.locked(folder):
        job, real = stored_job(folder, device), read_result(folder)
        try:
            by_percent = {
                percent: real if percent == 100 else control(folder, job, percent)
                for percent in (DOSE_PERCENTS if dose else (0,))
            }
        except Interrupted as stop:
            raise Interrupted(f"{stop} The same command continues from there.") from None
        result = Sanity(
            real,
            by_percent[0],
            controls.mismatched_estimate(scorer, job.splits["test"]),
            tuple(controls.judge_dose(p / 100, e, real) for p, e in by_percent.items() if dose),
        )
        if process_rank() == 0:
            write_json(folder / layout.SANITY, result.to_dict())
    return result


def control(folder: Path, job: Job, intact_percent: int) -> Estimate:
    """Trained once: afterwards only its estimate is kept."""
    work = folder / "controls" / f"intact-{intact_percent}"
    kept = work.with_suffix(".json")
    if kept.exists():
        with layout.reading(kept):
            return read_estimate(read_json(kept))
    estimate = controls.retrained_estimate(work, job, intact_percent)
    if process_rank() == 0:
        write_json(kept, estimate.to_dict())
    staging.discard(work)
    return estimate
