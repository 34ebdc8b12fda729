"""Operations in a training step of both roles on a GPU, counted without one, on the meta device."""

from collections import Counter
from typing import Any

import numpy as np
import torch
from common import lstm_config, parser_for, show
from steps import random_texts
from torch.utils._python_dispatch import TorchDispatchMode

from textmi.models.lstm.family import LSTM
from textmi.scorer import CONDITIONAL, ROLES
from textmi.training.batch import Batch
from textmi.training.learner import Learner
from textmi.training.network import StepInputs
from textmi.training.soap import BASIS_EVERY_STEPS

PAIRS, LENGTH = 40, 20


class Counting(TorchDispatchMode):
    """Views launch nothing. cuDNN's LSTM counts as the loop that stands in for it here."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()
        self.part = "gradients"

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if not function.is_view and not isinstance(result, int | float):
            self.counts[self.part] += 1
        self.counts["waits"] += "eigh" in str(function)
        return result


def count(tuned: bool) -> dict[str, Any]:
    config, counting = (
        lstm_config("lstm", {"gpu_path": "tuned" if tuned else "plain"}, 10**6),
        Counting(),
    )
    texts = random_texts(PAIRS, LENGTH, config, np.random.default_rng(0))
    batch = Batch.of(*texts).to(torch.device("meta"))
    for role in ROLES:
        sizes = config.target_vocabulary, config.source_vocabulary
        network = LSTM.network(config, *sizes, role == CONDITIONAL).to("meta")
        learner = Learner(network, (role,), config)
        inputs = StepInputs(batch, network.draw_noise(batch, None), batch.scored)  # type: ignore[arg-type]
        learner.find_gradients(inputs)
        learner.update(config.learning_rate)  # the first sets the optimiser up
        with counting:
            counting.part = "gradients"
            learner.find_gradients(inputs)
            counting.part = "update"
            for _ in range(BASIS_EVERY_STEPS):
                learner.update(config.learning_rate)
    per_step = {part: counting.counts[part] / BASIS_EVERY_STEPS for part in ("update", "waits")}
    return {"gradients": counting.counts["gradients"], **per_step}


if __name__ == "__main__":
    arguments = parser_for(__doc__).parse_args()
    rows = [{"path": "plain", **count(False)}, {"path": "tuned", **count(True)}]
    show(rows, arguments.json, graphs="one replay a role takes the place of `gradients`")
