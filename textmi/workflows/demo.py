"""Training on generated pairs, whose true mutual information is known."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from textmi.display import Shown
from textmi.errors import Notice
from textmi.estimate.result import Estimate
from textmi.io.opening import open_reader
from textmi.io.options import ReadOptions
from textmi.runs.recipes import Recipe
from textmi.runs.stored import StoredRun
from textmi.scorer import Pair
from textmi.synthetic.translation import NoisyTranslation
from textmi.workflows.sanity import check_by_retraining
from textmi.workflows.train import plan_job, train

SPLIT_PAIRS = {"train": 20_000, "valid": 500, "test": 5000}


@dataclass(frozen=True, repr=False)
class Demo(Shown):
    estimate: Estimate
    shuffled: Estimate
    true_mi_bits: float
    example: Pair
    pairs: int
    """In all three splits."""

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return self.estimate.warnings

    def to_dict(self) -> dict[str, Any]:
        beside = {"true_mi_bits": self.true_mi_bits, "shuffled": self.shuffled.to_dict()}
        return self.estimate.to_dict() | beside


def demo(recipe: Recipe, out: Path | None, device: torch.device) -> Demo:
    rng, generator = np.random.default_rng(recipe.config_for(0).seed), NoisyTranslation()
    pairs = {name: generator.sample(count, rng) for name, count in SPLIT_PAIRS.items()}
    splits = {name: open_reader(pairs[name], ReadOptions()) for name in pairs}
    with tempfile.TemporaryDirectory(prefix="textmi-") as scratch:
        folder = train(plan_job(splits, recipe, device), out or Path(scratch, "demo"))
        checked = check_by_retraining(StoredRun(folder, device), dose=False)
    assert checked.shuffled
    total = sum(SPLIT_PAIRS.values())
    return Demo(checked.real, checked.shuffled, generator.mi_bits, pairs["test"][0], total)
