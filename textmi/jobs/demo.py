"""Training on generated pairs, whose true mutual information is known."""

import math
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from textmi.data.corpus import Corpus
from textmi.display import Block, Shown, bits_with_interval
from textmi.errors import Notice
from textmi.estimate.result import Estimate
from textmi.io.opening import open_reader
from textmi.io.options import ReadOptions
from textmi.jobs.inputs import open_recipe
from textmi.jobs.options import DemoOptions
from textmi.jobs.sanity import check_by_retraining
from textmi.jobs.stages import training_stages
from textmi.progress import begin_stage, plan_stages
from textmi.runs.fitting import fit_run
from textmi.runs.plan import plan_training
from textmi.scorer import Pair
from textmi.synthetic.translation import NoisyTranslation
from textmi.training.devices import choose_device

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

    def _blocks(self) -> list[Block]:
        control, pairs = self.shuffled, self.pairs
        limit = f"no contrastive bound on {pairs:,} pairs could pass {math.log2(pairs):.1f} bits"
        control_bits = bits_with_interval(control.mi_bits, control.ci95_bits)
        lines = [
            ("True value", f"{self.true_mi_bits:.2f} bits a pair"),
            ("Shuffled control", f"{control_bits}; it should be near 0"),
            ("For comparison", limit),
        ]
        example = "\n  ".join(["A generated pair:", *self.example])
        return [example, self.estimate.lines(lines)]


def demo(options: DemoOptions) -> Demo:
    begin_stage("generating pairs")
    recipe, generator = open_recipe(options), NoisyTranslation()
    rng = np.random.default_rng(recipe.config_for(0).seed)
    pairs = {name: generator.sample(count, rng) for name, count in SPLIT_PAIRS.items()}
    splits = {name: Corpus.read(open_reader(pairs[name], ReadOptions())) for name in pairs}
    plan = plan_training(splits, recipe, choose_device(options.device))
    plan_stages(*training_stages(plan), *training_stages(plan, as_control=True))
    with tempfile.TemporaryDirectory(prefix="textmi-") as scratch:
        checked = check_by_retraining(fit_run(Path(options.out or Path(scratch, "demo")), plan))
    assert checked.shuffled
    total = sum(SPLIT_PAIRS.values())
    return Demo(checked.real, checked.shuffled, generator.mi_bits, pairs["test"][0], total)
