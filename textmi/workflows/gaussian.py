"""The paper's Table 1: estimators on Gaussians whose mutual information is known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from textmi.display import Shown
from textmi.errors import TextmiError, option
from textmi.synthetic import ESTIMATORS
from textmi.synthetic.gaussians import Outcome, run_estimator, true_nats


@dataclass(frozen=True, repr=False)
class Gaussians(Shown):
    outcomes: Mapping[float, Mapping[str, Outcome]]
    """By correlation, then by estimator."""

    def to_dict(self) -> dict[str, Any]:
        rows = [
            {
                "rho": rho,
                "true_nats": true_nats(rho),
                "nats": {name: outcome.nats for name, outcome in row.items()},
                "diverged": [name for name, outcome in row.items() if outcome.nats is None],
            }
            for rho, row in self.outcomes.items()
        ]
        return {"rows": rows}


def gaussian(rhos: Sequence[float], estimators: Sequence[str], steps: int, seed: int) -> Gaussians:
    if unknown := [name for name in estimators if name not in ESTIMATORS]:
        raise TextmiError(
            f"In {option('estimators')}, {unknown[0]!r} is not one of {', '.join(ESTIMATORS)}."
        )
    with torch.inference_mode(False), torch.enable_grad():
        return Gaussians(
            {
                rho: {
                    name: run_estimator(name, rho, steps, seed)
                    for name in dict.fromkeys(estimators)
                }
                for rho in rhos
            }
        )
