"""Further trainings that show the model error which no interval covers."""

import statistics
from dataclasses import replace
from pathlib import Path
from typing import Any

from textmi.corpus.views import reversed_pairs
from textmi.estimate.result import Estimate
from textmi.runs.building import Job, build


def other_seeds(folder: Path, job: Job, first: Estimate, count: int) -> dict[str, Any]:
    seeds = [(job.config.seed + step) % 2**32 for step in range(count)]
    bits = [first.mi_bits]
    for seed in seeds[1:]:
        config = job.config.model_copy(update={"seed": seed})
        repeat = replace(job, config=config, label=f"seed {seed}")
        bits.append(build(folder / "repeats" / f"seed-{seed}", repeat).mi_bits)
    spread = {"mean_bits": statistics.fmean(bits), "sd_bits": statistics.stdev(bits)}
    return {"seeds": {"seeds": seeds, "mi_bits": bits, **spread}}


def other_direction(folder: Path, job: Job, first: Estimate) -> dict[str, Any]:
    """I(X;Y) and I(Y;X) are equal in truth. The same config serves both, so the gap is fair."""
    splits = {name: reversed_pairs(corpus) for name, corpus in job.splits.items()}
    reverse = build(folder / "repeats" / "reverse", replace(job, splits=splits, label="reverse"))
    return {"reverse": reverse.to_dict(), "direction_gap_bits": first.mi_bits - reverse.mi_bits}
