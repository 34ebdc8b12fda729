"""textmi beside OpenNMT-py, in alternating repeats on the CPU. Run it on an idle machine."""

import statistics
import tempfile
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from common import as_corpus, lstm_config, parser_for, read_split, show
from peer import NAME, Peer, flags_like, running_peer
from quality import TARGET_BITS, Race
from steps import Stepper, Texts, best_flops, forward_flop, target_tokens

from textmi.families.lstm.config import LSTMConfig
from textmi.families.seq2seq.role import Item, Role
from textmi.tokens.batch import batches_by_length
from textmi.tokens.tokeniser import Tokeniser

SMALL = LSTMConfig(
    width=256, target_vocabulary=8000, source_vocabulary=8000, dropout=0.2, batch_pairs=64
)
PAPER = lstm_config("paper")
TRAINING = {"train-small": (SMALL, 16), "train-paper": (PAPER, 4)}
"""Each with its batches a repeat."""
CASES = (*TRAINING, "score", "time-to-quality")


class Repeat(NamedTuple):
    our_seconds: float
    peer_seconds: float
    tokens: int = 0
    flop: int = 0


@cache
def iwslt_tokeniser(data: Path, config: LSTMConfig) -> Tokeniser:
    return Tokeniser.learn(as_corpus(read_split(data / "iwslt14", "train")), config)


def iwslt_texts(data: Path, split: str, config: LSTMConfig) -> Texts:
    sources, targets = zip(*read_split(data / "iwslt14", split), strict=True)
    tokeniser = iwslt_tokeniser(data, config)
    largest = config.source_vocabulary - 1, config.target_vocabulary - 1
    # A word vocabulary's ceiling leaves out its two special tokens.
    return (
        [[min(token, largest[0]) for token in ids] for ids in tokeniser.source.encode(sources)],
        [[min(token, largest[1]) for token in ids] for ids in tokeniser.target.encode(targets)],
    )


def build_both(peer: Peer, config: LSTMConfig) -> Stepper:
    flags = flags_like(config, config.learning_rate)
    peer.ask("build", flags, config.source_vocabulary, config.target_vocabulary)
    return Stepper(config, torch.device("cpu"))


def train(data: Path, peer: Peer, config: LSTMConfig, steps: int, repeats: int) -> list[Repeat]:
    sources, targets = iwslt_texts(data, "train", config)
    lengths = (np.array([len(ids) for ids in side]) for side in (sources, targets))
    epoch = batches_by_length(
        *lengths, max_tokens=10**6, max_pairs=config.batch_pairs, rng=np.random.default_rng(0)
    )
    batches = [([sources[r] for r in rows], [targets[r] for r in rows]) for rows in epoch]
    ours, results = build_both(peer, config), []
    for repeat in range(repeats + 1):
        some = batches[repeat * steps : (repeat + 1) * steps]
        seconds = ours.seconds(some), peer.ask("train", some).seconds
        results.append(Repeat(*seconds, target_tokens(some), 3 * forward_flop(config, some)))
    return results[1:]  # the first warms both up


def score(data: Path, peer: Peer, repeats: int) -> list[Repeat]:
    texts = sources, targets = iwslt_texts(data, "test", SMALL)
    ours, results = build_both(peer, SMALL), []
    for _ in range(repeats):
        started = time.perf_counter()
        Role(ours.network, True).bits(list(map(Item, targets, ours.table_rows(sources))))
        seconds = time.perf_counter() - started, peer.ask("score", *texts).seconds
        results.append(Repeat(*seconds, target_tokens([texts]), forward_flop(SMALL, [texts])))
    return results


def summary(case: str, repeats: Sequence[Repeat], flops: float) -> dict[str, Any]:
    ratios = [repeat.peer_seconds / repeat.our_seconds for repeat in repeats]
    row = {
        "case": case,
        "ratio": statistics.median(ratios),
        "low": min(ratios),
        "high": max(ratios),
    }
    raw = {
        "our_seconds": [r.our_seconds for r in repeats],
        "peer_seconds": [r.peer_seconds for r in repeats],
    }
    if repeats[0].tokens:
        raw = {
            "our_tokens_per_second": [r.tokens / r.our_seconds for r in repeats],
            "peer_tokens_per_second": [r.tokens / r.peer_seconds for r in repeats],
            "ceiling_ratio": [r.peer_seconds * flops / r.flop for r in repeats],
        }
    return row | {name: statistics.median(values) for name, values in raw.items()}


def main() -> None:
    parser = parser_for(__doc__, CASES)
    parser.add_argument("--repeats", type=int, help="default: 5, and 2 for time-to-quality")
    arguments = parser.parse_args()
    data, repeats, flops, rows = arguments.data, arguments.repeats, best_flops(), []
    with running_peer() as peer, tempfile.TemporaryDirectory() as scratch:
        for case in arguments.cases or CASES:
            details = {}
            if case in TRAINING:
                timed = train(data, peer, *TRAINING[case], repeats or 5)
            elif case == "score":
                timed = score(data, peer, repeats or 5)
            else:
                race = Race(data, Path(scratch), peer)
                timed = [
                    Repeat(race.our_seconds(), race.peer_seconds()) for _ in range(repeats or 2)
                ]
                details = {"target_bits": TARGET_BITS, "peer_recipe": race.peer_recipe or None}
            rows.append(summary(case, timed, flops) | details)
    ratios = {row["case"]: row["ratio"] for row in rows}
    show(rows, arguments.json, ratios=ratios, peer=NAME, best_gflops=round(flops / 1e9))


if __name__ == "__main__":
    main()
