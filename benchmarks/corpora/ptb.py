"""The decoder alone, as a word-level language model of Penn Treebank (the paper: 72.26).

Each sentence starts from a blank state. `--config paper` is the full size, and needs a GPU.
If it is interrupted, it reports its best epoch so far.
"""

import gzip
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.common import existing, lstm_config, parser_for, show, tokenised
from textmi.errors import Interrupted
from textmi.jobs.options import parse_setting
from textmi.models.lstm.family import LSTM
from textmi.models.seq2seq.family import mean_bits
from textmi.scorer import MARGINAL
from textmi.training.devices import choose_device, device_name, few_threads_beside, full_precision

PAPER_PERPLEXITY = 72.26
WORDS = {"tokens": "words", "target_vocabulary": 10_000, "source_vocabulary": 1}
ON_TWO_CORES = {"width": 256, "dropout": 0.25, "epochs": 12, "batch_tokens": 1000}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--config", help="a recipe (default: `plain`, sized for two cores)")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--device")
    arguments = parser.parse_args()
    settings = (
        WORDS | ({} if arguments.config else ON_TWO_CORES) | dict(map(parse_setting, arguments.set))
    )
    pairs = {}
    for name in ("train", "valid", "test"):
        with gzip.open(existing(arguments.data / "ptb" / f"ptb.{name}.txt.gz"), "rt") as lines:
            pairs[name] = [("-", line) for line in lines]  # q(X) never reads the source
    characters = sum(len(target) for _, target in pairs["train"])
    config = lstm_config(arguments.config or "plain", settings, characters)
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        tokeniser, splits = tokenised(Path(scratch), pairs, config)
        device = choose_device(arguments.device)
        trainer = LSTM.trainer(Path(scratch), config, tokeniser.sizes, device, [MARGINAL])
        with few_threads_beside(device), full_precision(), suppress(Interrupted):
            trainer.fit(Path(scratch, "checkpoint"))
        network = LSTM.network(config, tokeniser.target_size, tokeniser.total_size, False).to(
            device
        )
        network.load_state_dict(trainer.state.best[MARGINAL])
        rows = []
        for name in ("valid", "test"):
            split = splits[name]
            mean_tokens = np.mean(split.target_lengths) + 1
            perplexity = 2 ** (mean_bits(network, split, MARGINAL) / float(mean_tokens))
            rows.append({"split": name, "perplexity": perplexity})
    minutes = round((time.perf_counter() - started) / 60, 1)
    show(
        rows,
        arguments.json,
        paper_test_perplexity=PAPER_PERPLEXITY,
        minutes=minutes,
        valid_bits_by_epoch=[epoch["valid_marginal_bits"] for epoch in trainer.state.history],
        path=trainer.state.learners[0].path,
        device=device_name(device),
    )


if __name__ == "__main__":
    main()
