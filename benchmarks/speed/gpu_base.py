"""The default's pretrained model on a GPU: each of our paths, beside transformers with peft."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peft
import tokenizers
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from textmi.errors import TextmiError
from textmi.models.one_pass.config import OnePassConfig
from textmi.models.pretrained.adapters import first_weights, shared_base
from textmi.models.pretrained.packing import Item
from textmi.models.pretrained.reading import TargetCosts, nats_and_slopes
from textmi.models.pretrained.steps import TuningSteps
from textmi.runs.recipes import Recipe
from textmi.synthetic.translation import NoisyTranslation
from textmi.training.devices import has_bf16

SHAPE = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": True,
}
"""SmolLM2-135M's."""
PEER, IGNORED = "transformers with peft", -100
TUNED_PAIRS, TUNING_PAIRS, PEER_SCORING_PAIRS = 64, 8, 384
"""In all, and a step. The last gives the peer batches about as large as ours."""
Timed = Callable[[], float]
"""Does the work once, and returns its seconds."""


def base_or_random(folder: Path) -> str:
    """Return the base's name if there is a copy of it. Else save random weights of its shape."""
    try:
        config = Recipe("one-pass").config_for(0).pinned()
        assert isinstance(config, OnePassConfig)
        return config.base
    except TextmiError:
        pass
    pairs = NoisyTranslation().sample(1000, np.random.default_rng(0))
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator(map(" ".join, pairs), special_tokens=["</s>"], show_progress=False)
    pieces.save(str(folder / "pieces.json"))
    tokeniser = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "pieces.json"), eos_token="</s>"
    )
    tokeniser.save_pretrained(folder / "random")
    shape: Any = SHAPE
    transformers.LlamaForCausalLM(transformers.LlamaConfig(**shape)).save_pretrained(
        folder / "random"
    )
    return str(folder / "random")


def random_items(count: int) -> list[Item]:
    """Their lengths are those of captions."""
    rng = np.random.default_rng(0)

    def text(mean_length: int) -> tuple[int, ...]:
        return tuple(rng.integers(1, SHAPE["vocab_size"], 2 + rng.poisson(mean_length)).tolist())

    return [(text(28), text(13)) for _ in range(count)]


def racers(
    name: str, items: Sequence[Item], device: torch.device
) -> dict[str, tuple[Sequence[Item], dict[str, Timed]]]:
    """Return the ways to tune on some of those items, and to score them all."""
    config = OnePassConfig(family="one_pass", base=name).pinned().tuning_config()
    base, bf16 = shared_base(config, device, to_tune=True), has_bf16(device)
    assert base.llama, base.path_faults
    weights = {n: w.clone().requires_grad_() for n, w in first_weights(base, config).items()}
    model, optimiser = TargetCosts(base, weights), torch.optim.Adam(weights.values(), fused=True)
    steps = TuningSteps(
        model, "bf16" if bf16 else "fp32", partial(nats_and_slopes, base.llama.output)
    )
    peer = peft.get_peft_model(
        transformers.AutoModelForCausalLM.from_pretrained(
            name, revision=base.revision, dtype="bfloat16" if bf16 else "float32"
        ).to(device),
        peft.LoraConfig(r=config.lora_rank, target_modules="all-linear"),
    )
    peer_optimiser = torch.optim.Adam((w for w in peer.parameters() if w.requires_grad), fused=True)

    def our_step(path: str, batch: Sequence[Item]) -> None:
        gradient = steps.paths[path](batch, torch.ones(sum(len(x) for _, x in batch))).gradient
        parts = gradient.split([weight.numel() for weight in weights.values()])
        for weight, part in zip(weights.values(), parts, strict=True):
            weight.grad = part.view_as(weight)
        optimiser.step()

    def peer_loss(batch: Sequence[Item]) -> torch.Tensor:
        texts = [torch.tensor(read + target) for read, target in batch]
        labels = [torch.tensor((IGNORED,) * len(read) + target) for read, target in batch]
        return peer(
            input_ids=pad_sequence(texts, batch_first=True).to(device),
            labels=pad_sequence(labels, batch_first=True, padding_value=IGNORED).to(device),
            use_cache=False,
        ).loss

    def peer_step(batch: Sequence[Item]) -> None:
        peer_loss(batch).backward()
        peer_optimiser.step()
        peer_optimiser.zero_grad()

    def timed(work: Callable[[Sequence[Item]], object], pairs: int, its_items: Any) -> Timed:
        def seconds() -> float:
            started = time.perf_counter()
            for start in range(0, len(its_items), pairs):
                work(its_items[start : start + pairs])
            torch.zeros(1, device=device).item()  # waits for the device
            return time.perf_counter() - started

        return seconds

    tuned = items[:TUNED_PAIRS]
    tuning = {path: timed(partial(our_step, path), TUNING_PAIRS, tuned) for path in steps.paths}
    tuning[PEER] = timed(peer_step, TUNING_PAIRS, tuned)
    by_length = sorted(items, key=lambda item: len(item[0] + item[1]))
    fixed = {name: weight.detach().clone() for name, weight in weights.items()}
    scoring = {
        "plain": timed(torch.no_grad()(model.plain_nats), PEER_SCORING_PAIRS, by_length),
        "tuned": timed(TargetCosts(base, fixed, may_round=True).bits, len(items), items),
        PEER: timed(torch.no_grad()(peer_loss), PEER_SCORING_PAIRS, by_length),
    }
    return {"tuning the base": (tuned, tuning), "scoring with the base": (items, scoring)}
