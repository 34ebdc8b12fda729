"""A training step at the paper's shape on a GPU: the plain model, the tuned path, and graphs."""

import statistics

import numpy as np
import torch
from common import lstm_config, parser_for, show
from steps import Stepper, random_texts, target_tokens

PATHS: dict[str, dict[str, bool]] = {
    "plain": {},
    "gpu_tuned": {"gpu_tuned": True},
    "gpu_graphs": {"gpu_tuned": True, "gpu_graphs": True},
}
REPEATS = 5


def main() -> None:
    parser = parser_for(__doc__)
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this needs a GPU and a CUDA build of torch")
    configs = {name: lstm_config("paper", settings) for name, settings in PATHS.items()}
    rng, paper = np.random.default_rng(0), configs["plain"]
    batches = [random_texts(paper.batch_pairs, length, paper, rng) for length in range(5, 36)]
    steppers = {name: Stepper(config, torch.device("cuda")) for name, config in configs.items()}
    # The first round warms up, and captures the graphs.
    rounds = [{n: s.seconds(batches) for n, s in steppers.items()} for _ in range(REPEATS + 1)][1:]
    rows = []
    for name in PATHS:
        ratios = [seconds["plain"] / seconds[name] for seconds in rounds]
        rate = target_tokens(batches) / statistics.median(seconds[name] for seconds in rounds)
        spread = {"ratio": statistics.median(ratios), "low": min(ratios), "high": max(ratios)}
        rows.append({"path": name, "tokens_per_second": rate, **spread})
    show(rows, arguments.json, gpu=torch.cuda.get_device_name())


if __name__ == "__main__":
    main()
