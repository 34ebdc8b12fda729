"""Scoring with the default's pretrained base and tuning it, beside other tools, on captions."""

import math
import time
from collections.abc import Sequence
from functools import partial
from itertools import chain, starmap
from pathlib import Path

import numpy as np
import torch

import textmi
from benchmarks.common import read_split
from benchmarks.speed.peer import Peer
from benchmarks.speed.steps import Repeat, fastest
from textmi.models.joined.config import JoinedConfig
from textmi.models.pretrained import prompted
from textmi.models.pretrained.adapters import Adapter, first_weights, shared_base
from textmi.models.pretrained.base import Base
from textmi.models.pretrained.framing import CausalFraming
from textmi.models.pretrained.packing import Item
from textmi.models.pretrained.template import LABELLED
from textmi.runs.recipes import Recipe
from textmi.scorer import CONDITIONAL, Example, Pair
from textmi.training.batch import Batch, batches_by_length
from textmi.training.devices import has_bf16
from textmi.training.learner import Learner
from textmi.training.network import StepInputs

SCORED_PAIRS, TUNING_PAIRS, TUNING_STEPS = 64, 2000, 8
AGREEMENT_BITS = 0.01
_default = Recipe("default").config_for(0)
assert isinstance(_default, JoinedConfig)
TUNING, CPU = _default.tuning_config(), torch.device("cpu")


def _items(base: Base, pairs: Sequence[Pair]) -> list[Item]:
    """Those of q(X), and then those of q(X|Y)."""
    frames = [*map(CausalFraming(base, LABELLED).frame, starmap(Example, pairs))]
    alone = [(tuple(frame.alone), tuple(frame.target)) for frame in frames]
    return alone + [(tuple(frame.informed), tuple(frame.target)) for frame in frames]


def _work(base: Base, items: Sequence[Item], examples: str = "") -> tuple[int, int]:
    """The target tokens, and the flop of a forward pass that reads each distinct text once."""
    table = base.network.get_output_embeddings().weight.numel()
    layers = sum(w.numel() for name, w in base.network.named_parameters() if "layers" in name)
    scored = sum(len(target) for _, target in items)
    read = sum(map(len, {read for read, _ in items})) + scored - len(items)
    read += len(base.tokeniser(examples, add_special_tokens=False).input_ids)
    return scored, 2 * (read * layers + scored * table)


def _seconds(model: textmi.Model, pairs: Sequence[Pair]) -> float:
    started = time.perf_counter()
    model.score(pairs)
    return time.perf_counter() - started


def beside_minicons(data: Path, peer: Peer, repeats: int, examples: int) -> list[Repeat]:
    """Both roles of each pair, after the same examples."""
    shown = read_split(data / "multi30k", "train")[:examples]
    pairs = read_split(data / "multi30k", "test")[: SCORED_PAIRS // (4 if shown else 1)]
    ours = textmi.load(f"hf:{TUNING.base}", examples=shown or 0)
    base = prompted.shared_base(TUNING.base, CPU, TUNING.languages)
    peer.ask("load_minicons", TUNING.base, "bfloat16" if has_bf16(CPU) else "float32")
    ours.score(pairs[:2])  # lays its weights out
    alone = "".join(f"Target: {x}\n\n" for _, x in shown)
    paired = "".join(f"Source: {y}\nTarget: {x}\n\n" for y, x in shown)
    prompts = [f"{alone}Target:" for _ in pairs]
    prompts += [f"{paired}Source: {y}\nTarget:" for y, _ in pairs]
    theirs = partial(peer.ask, "score_prompted", prompts, [f"{x}\n" for _, x in pairs] * 2)
    size = fastest(lambda size: theirs(size).seconds, (4, 16))
    work = _work(base, _items(base, pairs), alone + paired)
    setting = f"{size} texts a batch"
    return [
        Repeat(_seconds(ours, pairs), theirs(size).seconds, *work, setting, has_bf16(CPU))
        for _ in range(repeats)
    ]


def beside_ctranslate2(data: Path, peer: Peer, repeats: int) -> list[Repeat]:
    """It is given our tokens, and must find our exact bits. It has no bf16 for a CPU."""
    pairs = read_split(data / "multi30k", "test")[:SCORED_PAIRS]
    ours = textmi.load(f"hf:{TUNING.base}", examples=0)
    exact = textmi.load(f"hf:{TUNING.base}", examples=0, precision="fp32")
    base = prompted.shared_base(TUNING.base, CPU, TUNING.languages)
    items = _items(base, pairs)
    peer.ask("convert_base", TUNING.base)
    theirs = partial(peer.ask, "score_generator", items)
    ways = [(workers, size) for workers in (1, 2) for size in (8, 32)]
    way = fastest(lambda way: theirs(*way).seconds, ways)
    bits = exact.score(pairs).to_pandas()[["h_x_bits", "h_x_given_y_bits"]].to_numpy().T.ravel()
    np.testing.assert_allclose(-np.array(theirs(*way).value) / math.log(2), bits, 0, AGREEMENT_BITS)
    work, setting = _work(base, items), f"{way[0]} workers, {way[1]} texts a batch"
    ours.score(pairs[:2])  # lays its weights out
    return [
        Repeat(_seconds(ours, pairs), theirs(*way).seconds, *work, setting, has_bf16(CPU))
        for _ in range(repeats)
    ]


def beside_peft(data: Path, peer: Peer, repeats: int) -> list[Repeat]:
    """Steps of q(X|Y), as `default` takes them. The peer gets the faster of fp32 and bf16."""
    base = shared_base(TUNING, CPU, to_tune=True)
    items = _items(base, read_split(data / "multi30k", "train")[:TUNING_PAIRS])[TUNING_PAIRS:]
    epoch = batches_by_length(
        *np.array([[*map(len, item)] for item in items]).T,
        max_tokens=TUNING.batch_tokens,
        max_pairs=TUNING.batch_pairs,
        min_pairs=TUNING.batch_min_pairs,
        rng=np.random.default_rng(0),
    )
    batches = [[items[row] for row in rows] for rows in epoch]
    learner = Learner(Adapter(base, first_weights(base, TUNING)), (CONDITIONAL,), TUNING)

    def their_seconds(dtype: str) -> float:
        peer.ask("load_peft", TUNING.base, TUNING.lora_rank, dtype)
        return min(peer.ask("tune", batches[-2:]).seconds for _ in range(2))

    their_seconds(dtype := min(("float32", "bfloat16"), key=their_seconds))
    results = []
    for repeat in range(repeats + 1):
        some, started = batches[repeat * TUNING_STEPS :][:TUNING_STEPS], time.perf_counter()
        for own in some:
            batch = Batch.of([read for read, _ in own], [target for _, target in own])
            inputs = StepInputs(batch, (None,), batch.scored / batch.scored.sum())
            learner.step(inputs, TUNING.learning_rate)
        seconds = time.perf_counter() - started, peer.ask("tune", some).seconds
        tokens, flop = _work(base, [*chain(*some)])
        # Frozen weights have no gradient, so the way back costs as much as the way there.
        results.append(Repeat(*seconds, tokens, 2 * flop, dtype, learner.network.speedups.bf16))
    return results[1:]  # the first warms both up
