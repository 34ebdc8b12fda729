"""textmi beside its peers, in alternating repeats on the CPU. Run it on an idle machine."""

import math
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.common import as_corpus, lstm_config, parser_for, read_split, show
from benchmarks.speed.base_races import beside_ctranslate2, beside_minicons, beside_peft
from benchmarks.speed.peer import PEERS, Peer, flags_like, in_fastest_precision, running_peer
from benchmarks.speed.quality import TARGET_BITS, Race
from benchmarks.speed.steps import (
    Repeat,
    Stepper,
    Texts,
    best_flops,
    fastest,
    forward_flop,
    target_tokens,
)
from textmi.data.tokeniser import Tokeniser
from textmi.models.lstm.reference import LSTMConfig
from textmi.models.seq2seq.family import speed_up_scoring
from textmi.models.seq2seq.network import Seq2SeqConfig
from textmi.models.seq2seq.role import Item, Role
from textmi.models.transformer.layers import TransformerConfig
from textmi.training.batch import batches_by_length

CPU, TRIAL_PAIRS = torch.device("cpu"), 2000
SMALL = LSTMConfig(
    width=256, target_vocabulary=8000, source_vocabulary=8000, dropout=0.2, batch_pairs=64
)
PAPER = lstm_config("paper")
TRANSFORMER = TransformerConfig(
    family="transformer",
    width=256,
    target_vocabulary=8000,
    source_vocabulary=8000,
    dropout=0.2,
    batch_pairs=64,
    optimiser="adamw",
    learning_rate=0.001,
)
TRAINING: dict[str, tuple[Seq2SeqConfig, int]] = {
    "train-small": (SMALL, 16),
    "train-paper": (PAPER, 4),
    "train-transformer": (TRANSFORMER, 16),
}
"""Each with its batches a repeat."""
SCORING = {"score": SMALL, "score-transformer": TRANSFORMER}
PRETRAINED: dict[str, Callable[[Path, Peer, int], list[Repeat]]] = {
    "score-pretrained": partial(beside_minicons, examples=0),
    "score-pretrained-examples": partial(beside_minicons, examples=8),
    "score-pretrained-ctranslate2": beside_ctranslate2,
    "tune-pretrained": beside_peft,
}
CASES = (*TRAINING, *SCORING, *PRETRAINED, "time-to-quality")


@cache
def iwslt_tokeniser(data: Path, config: Seq2SeqConfig) -> Tokeniser:
    return Tokeniser.learn(
        as_corpus(read_split(data / "iwslt14", "train")),
        config.tokens,
        config.source_vocabulary,
        config.target_vocabulary,
    )


def iwslt_texts(data: Path, split: str, config: Seq2SeqConfig) -> Texts:
    sources, targets = zip(*read_split(data / "iwslt14", split), strict=True)
    tokeniser = iwslt_tokeniser(data, config)
    largest = config.source_vocabulary - 1, config.target_vocabulary - 1
    # A word vocabulary's ceiling leaves out its two special tokens.
    return (
        [[min(token, largest[0]) for token in ids] for ids in tokeniser.source.encode(sources)],
        [[min(token, largest[1]) for token in ids] for ids in tokeniser.target.encode(targets)],
    )


def build_both(peer: Peer, config: Seq2SeqConfig) -> Stepper:
    flags = flags_like(config, config.learning_rate)
    peer.ask("build", flags, config.source_vocabulary, config.target_vocabulary)
    return Stepper(config, CPU)


def train(data: Path, peer: Peer, config: Seq2SeqConfig, steps: int, repeats: int) -> list[Repeat]:
    sources, targets = iwslt_texts(data, "train", config)
    lengths = (np.array([len(ids) for ids in side]) for side in (sources, targets))
    epoch = batches_by_length(
        *lengths, max_tokens=10**6, max_pairs=config.batch_pairs, rng=np.random.default_rng(0)
    )
    batches = [([sources[r] for r in rows], [targets[r] for r in rows]) for rows in epoch]
    ours, results = build_both(peer, config), []
    trial = batches[-max(3, steps // 4) :]
    setting = in_fastest_precision(peer, lambda: peer.ask("train", trial).seconds)
    for repeat in range(repeats + 1):
        some = batches[repeat * steps : (repeat + 1) * steps]
        seconds = ours.seconds(some), peer.ask("train", some).seconds
        work = target_tokens(some), 3 * forward_flop(config, some)
        results.append(Repeat(*seconds, *work, setting, ours.network.speedups.bf16))
    return results[1:]  # the first warms both up


def score(data: Path, peer: Peer, config: Seq2SeqConfig, repeats: int) -> list[Repeat]:
    texts = sources, targets = iwslt_texts(data, "test", config)
    ours, method, results = build_both(peer, config), "score", []
    speed_up_scoring(ours.network, reads_source=True)
    bf16 = ours.network.speedups.bf16
    trial = sources[:TRIAL_PAIRS], targets[:TRIAL_PAIRS]

    def trial_seconds(size: int = 64) -> float:
        return peer.ask(method, *trial, size).seconds

    if config is TRANSFORMER:  # CTranslate2 has no bf16 for a CPU
        peer.ask("convert", 2)
        method, precision = "score_converted", "fp32"
    else:
        precision = in_fastest_precision(peer, trial_seconds)
    size = fastest(trial_seconds, (16, 32, 64, 128, 256))
    if config is TRANSFORMER:  # it too can take two batches at once, and gets the faster way
        two_at_once = trial_seconds(size)
        peer.ask("convert", 1)
        peer.ask("convert", 1 if trial_seconds(size) < two_at_once else 2)
    theirs = partial(peer.ask, method, *texts)
    work = target_tokens([texts]), forward_flop(config, [texts])
    for _ in range(repeats):
        started = time.perf_counter()
        Role(ours.network, True).bits(list(map(Item, targets, ours.table_rows(sources))))
        seconds = time.perf_counter() - started, theirs(size).seconds
        results.append(Repeat(*seconds, *work, f"{precision}, {size} pairs a batch", bf16))
    return results


def to_quality(race: Race, repeats: int) -> list[Repeat]:
    results = []
    for _ in range(repeats):
        results.append(Repeat(race.our_seconds(), race.peer_seconds()))
        if math.inf in results[-1]:  # there is no ratio, and another try would take an hour
            break
    return results


def summary(case: str, repeats: Sequence[Repeat]) -> dict[str, Any]:
    slowest = {k: max(getattr(r, k) for r in repeats) for k in ("our_seconds", "peer_seconds")}
    if math.inf in slowest.values():
        shown = {k: "did not finish" if v == math.inf else v for k, v in slowest.items()}
        return {"case": case, "ratio": None, **shown}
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
        flops = best_flops(torch.bfloat16 if repeats[0].in_bf16 else torch.float32)
        raw = {
            "our_tokens_per_second": [r.tokens / r.our_seconds for r in repeats],
            "peer_tokens_per_second": [r.tokens / r.peer_seconds for r in repeats],
            "ceiling_ratio": [r.peer_seconds * flops / r.flop for r in repeats],
        }
    if repeats[0].peer_setting:
        row["peer_setting"] = repeats[0].peer_setting
    return row | {name: statistics.median(values) for name, values in raw.items()}


def main() -> None:
    parser = parser_for(__doc__, CASES)
    parser.add_argument("--repeats", type=int, help="default: 5, and 2 for time-to-quality")
    arguments = parser.parse_args()
    data, repeats, flops, rows = arguments.data, arguments.repeats, best_flops(torch.float32), []
    with running_peer() as peer, tempfile.TemporaryDirectory() as scratch:
        for case in arguments.cases or CASES:
            details = {}
            if case in TRAINING:
                timed = train(data, peer, *TRAINING[case], repeats or 5)
            elif case in SCORING:
                timed = score(data, peer, SCORING[case], repeats or 5)
            elif case in PRETRAINED:
                timed = PRETRAINED[case](data, peer, repeats or 5)
            else:
                race = Race(data, Path(scratch), peer)
                timed = to_quality(race, repeats or 2)
                details = {"target_bits": TARGET_BITS, "peer_recipe": race.peer_recipe or None}
            rows.append(summary(case, timed) | details)
    ratios = {row["case"]: row["ratio"] for row in rows}
    show(rows, arguments.json, ratios=ratios, peers=PEERS, best_gflops=round(flops / 1e9))


if __name__ == "__main__":
    main()
