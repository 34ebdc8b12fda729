"""A pass of the pretrained model over a corpus: it scores some rows, and then learns from them."""

import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from textmi.errors import Interrupted, TextmiError, option
from textmi.models.one_pass.config import OnePassConfig
from textmi.models.one_pass.opinion import Forecasts, OutputLayer
from textmi.models.one_pass.schedule import Round
from textmi.models.pretrained.adapters import first_weights
from textmi.models.pretrained.base import BATCH_TOKENS, Base
from textmi.models.pretrained.framing import TUNED_TOKENS, shortened
from textmi.models.pretrained.llama import Products
from textmi.models.pretrained.packing import Item, length_of
from textmi.models.pretrained.reading import TargetCosts
from textmi.models.pretrained.steps import TuningSteps
from textmi.progress import progress_bar
from textmi.training.devices import has_bf16, out_of_memory_means, side_by_side, two_lanes
from textmi.training.loop import stop_requests
from textmi.training.tensors import Weights, prefixed, save_tensors, under

STEADY_PAIRS = 64
"""The learning rate falls as the root of the pairs learned, counted from this many."""
DOWN_RATE = 0.06
"""Of the rate, for the factor of LoRA that starts at random (Hayou et al. 2024)."""
BETAS = 0.7, 0.99
"""A pass has few steps, so it cannot wait for momentum."""
PART_TOKENS = 2 * BATCH_TOKENS
"""A larger batch is worked through in parts, to bound the memory of its backward pass."""
Map = Callable[..., Iterator[Any]]


@dataclass(frozen=True)
class Pass:
    name: str
    items: Sequence[Item]
    rounds: Sequence[Round]

    @property
    def file_name(self) -> str:
        return f"{self.name}.safetensors"

    def tokens_in(self, rounds: Sequence[Round]) -> int:
        rows = (row for each in rounds for row in np.union1d(each.scored, each.learned).tolist())
        return sum(length_of(self.items[row]) for row in rows)

    def next_rounds(self, done: int, tokens: int) -> Sequence[Round]:
        """Rounds that learn nothing are taken together, up to so many tokens."""
        stop, tokens = done + 1, tokens - self.tokens_in([self.rounds[done]])
        while stop < len(self.rounds) and not self.rounds[stop - 1].batches:
            tokens -= self.tokens_in([self.rounds[stop]])
            if tokens < 0:
                break
            stop += 1
        return self.rounds[done:stop]


class Reader:
    """One set of LoRA weights, with its optimiser and the forecasts that it has made so far."""

    def __init__(self, base: Base, output_layer: OutputLayer, config: OnePassConfig) -> None:
        first = first_weights(base, config.tuning_config())
        down = {name: weight for name, weight in first.items() if ".lora_A." in name}
        up = {name: weight for name, weight in first.items() if name not in down}
        # The optimiser sees each of LoRA's factors as one vector, and the model sees views of it.
        self._factors = [parameters_to_vector(each.values()).detach() for each in (down, up)]
        self.weights = _views(self._factors[0], down) | _views(self._factors[1], up)
        groups = [
            {"params": [factor], "share": share}
            for factor, share in zip(self._factors, (DOWN_RATE, 1.0), strict=True)
        ]
        self._optimiser = torch.optim.Adam(groups, betas=BETAS, fused=True)
        self._model, self._output_layer = TargetCosts(base, self.weights), output_layer
        self._config = config
        self._products: Products = "fp32"
        if config.precision != "fp32":
            is_faster = self._model.has_bf16_path and has_bf16(self._model.device)
            self._products = "bf16" if is_faster else "int8_gradients"
        self._steps = TuningSteps(self._model, self._products, output_layer.for_tuning)
        self.scored_tokens = max(PART_TOKENS, int(BATCH_TOKENS * base.batch_scale()))
        """So many are scored at once."""
        self.forecasts: dict[int, Forecasts] = {}
        """They stay on the model's device, so that no step waits for it."""
        self.rounds_done = self.learned_pairs = 0

    def take_rounds(
        self, items: Sequence[Item], rounds: Sequence[Round], in_lanes: Map, min_parts: int
    ) -> None:
        """Only the last may learn. Its first batch is scored and learned in one forward pass."""
        scored = {row: items[row] for each in rounds for row in each.scored.tolist()}
        batches = [
            {row: for_tuning(items[row]) for row in rows.tolist()} for rows in rounds[-1].batches
        ]
        at_once = {row for batch in batches[:1] for row in batch if batch[row] == scored.get(row)}
        others = {row: item for row, item in scored.items() if row not in at_once}
        for forecasts in in_lanes(self._score, _parts(others, min_parts, self.scored_tokens)):
            self.forecasts |= forecasts
        for batch in batches:
            gradients = []
            for forecasts, gradient in in_lanes(
                self._gradient, _parts(batch, min_parts, PART_TOKENS)
            ):
                self.forecasts |= {row: forecasts[row] for row in forecasts if row in at_once}
                gradients.append(gradient)
            tokens = sum(len(target) for _, target in batch.values())
            self._update(reduce(Tensor.add_, gradients).div_(tokens))
            self.learned_pairs += len(batch)
        self.rounds_done += len(rounds)

    @torch.no_grad()
    def _score(self, part: dict[int, Item]) -> dict[int, Forecasts]:
        items = list(part.values())
        states = self._model.states(items, self._products)
        forecasts = self._output_layer.forecast(states, self.learned_pairs)
        return dict(zip(part, forecasts.split(items), strict=True))

    def _gradient(self, part: dict[int, Item]) -> tuple[dict[int, Forecasts], Tensor]:
        """Return the rows' forecasts, and the gradient of their nats."""
        items = list(part.values())
        step = self._steps(items, torch.ones(sum(len(target) for _, target in items)))
        forecasts = Forecasts.of(step.by_token[1:], self.learned_pairs)
        return dict(zip(part, forecasts.split(items), strict=True)), step.gradient

    def _update(self, gradient: Tensor) -> None:
        rate = self._config.tuning_rate / math.sqrt(1 + self.learned_pairs / STEADY_PAIRS)
        for group in self._optimiser.param_groups:
            group["lr"] = rate * group["share"]
        gradients = gradient.split([len(factor) for factor in self._factors])
        for factor, its_gradient in zip(self._factors, gradients, strict=True):
            factor.grad = its_gradient
        torch.nn.utils.clip_grad_norm_(self._factors, 1.0)
        self._optimiser.step()

    def _check_is_finite(self) -> None:
        totals = [forecasts.log_totals for forecasts in self.forecasts.values()]
        if not torch.cat([*self._factors, *totals]).isfinite().all():
            raise TextmiError(
                f"The loss is not finite after {self.learned_pairs} pairs: tuning has diverged. "
                f"Lower tuning_rate with {option('settings')}."
            )

    def save(self, path: Path, is_finished: bool) -> None:
        self._check_is_finite()
        tensors = prefixed("weights/", self.weights)
        if not is_finished:
            for place, moments in self._optimiser.state_dict()["state"].items():
                tensors |= prefixed(f"optimiser/{place}/", moments)
        if self.forecasts:
            joined = Forecasts.joined(list(self.forecasts.values()))
            tensors |= prefixed("forecasts/", joined._asdict())
        progress = [self.rounds_done, self.learned_pairs, list(self.forecasts)]
        save_tensors(path, tensors, {"progress": json.dumps(progress)})

    @torch.no_grad()
    def restore(self, path: Path, items: Sequence[Item]) -> None:
        try:
            with safe_open(path, "pt") as stored:
                tensors = {name: stored.get_tensor(name).clone() for name in stored.keys()}  # noqa: SIM118
                self.rounds_done, self.learned_pairs, rows = json.loads(
                    stored.metadata()["progress"]
                )
            for name, weight in self.weights.items():
                weight.copy_(tensors[f"weights/{name}"])
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise TextmiError(
                f"The checkpoint {path} is damaged ({error}). Delete it to train from the start."
            ) from None
        moments = {
            place: under(f"optimiser/{place}/", tensors) for place in range(len(self._factors))
        }
        saved = self._optimiser.state_dict()
        saved["state"] = {place: each for place, each in moments.items() if each}
        self._optimiser.load_state_dict(saved)
        if rows:
            on_host = under("forecasts/", tensors)
            joined = Forecasts(**{name: t.to(self._model.device) for name, t in on_host.items()})
            self.forecasts = dict(zip(rows, joined.split([items[r] for r in rows]), strict=True))


def for_tuning(item: Item) -> Item:
    read, target = item
    return tuple(shortened(read)), target[:TUNED_TOKENS]


def _views(vector: Tensor, shaped: Weights) -> Weights:
    """Return the vector's parts, with the names and shapes of those weights."""
    parts = vector.split([weight.numel() for weight in shaped.values()])
    return {
        name: part.view_as(weight).detach().requires_grad_()
        for (name, weight), part in zip(shaped.items(), parts, strict=True)
    }


def _parts(items: dict[int, Item], min_parts: int, part_tokens: int) -> list[dict[int, Item]]:
    """Deal the items into parts of about equal work."""
    tokens = sum(map(length_of, items.values()))
    count = min(len(items), max(min_parts, math.ceil(tokens / part_tokens)))
    parts: list[dict[int, Item]] = [{} for _ in range(count)]
    sizes = [0] * count
    for row in sorted(items, key=lambda row: -length_of(items[row])):
        lightest = sizes.index(min(sizes))
        parts[lightest][row] = items[row]
        sizes[lightest] += length_of(items[row])
    return parts


def run_passes(
    passes: Sequence[Pass],
    new_reader: Callable[[], Reader],
    base: Base,
    scratch: Path,
    checkpoint_seconds: float,
    label: str,
) -> tuple[dict[str, Reader], int]:
    """Continue each pass from `scratch`. Return their readers, and the rounds that were there."""
    scratch.mkdir(parents=True, exist_ok=True)
    readers = {each.name: new_reader() for each in passes}
    left_tokens = 0
    for each in passes:
        if (path := scratch / each.file_name).exists():
            readers[each.name].restore(path, each.items)
        left_tokens += each.tokens_in(each.rounds[readers[each.name].rounds_done :])
    resumed_rounds = sum(reader.rounds_done for reader in readers.values())
    passes = sorted(passes, key=lambda each: -each.tokens_in(each.rounds))
    base.network.eval()
    # The plain path swaps the network's weights during a call, so it takes one part at a time.
    has_lanes = base.llama is not None
    with (
        stop_requests() as stop,
        out_of_memory_means("Use shorter texts or a smaller base."),
        progress_bar(label, "tokens", total=left_tokens) as bar,
        two_lanes(base.network.device) if has_lanes else nullcontext(map) as in_lanes,
    ):

        def finish(this_pass: Pass) -> None:
            reader, saved_at = readers[this_pass.name], time.monotonic()
            # Halves are slower work, but let the longest pass use whichever lane is free.
            min_parts = 2 if in_lanes is not map and this_pass is passes[0] else 1
            is_stopping = stop.is_set()
            while not is_stopping and reader.rounds_done < len(this_pass.rounds):
                rounds = this_pass.next_rounds(reader.rounds_done, reader.scored_tokens)
                reader.take_rounds(this_pass.items, rounds, in_lanes, min_parts)
                bar.update(this_pass.tokens_in(rounds))
                is_finished = reader.rounds_done == len(this_pass.rounds)
                is_due = time.monotonic() - saved_at >= checkpoint_seconds
                is_stopping = stop.is_set()
                if is_finished or is_due or is_stopping:
                    reader.save(scratch / this_pass.file_name, is_finished)
                    saved_at = time.monotonic()

        def run(this_pass: Pass) -> None:
            try:
                finish(this_pass)
            except BaseException:
                stop.set()  # or the other passes would run to their ends first
                raise

        if has_lanes:
            side_by_side(run, passes, base.network.device)
        else:
            for each in passes:
                run(each)
        if stop.is_set():
            rounds = sum(reader.rounds_done for reader in readers.values())
            raise Interrupted(f"Saved at step {rounds}.")
    return readers, resumed_rounds
