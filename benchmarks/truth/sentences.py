"""Sentences drawn from GPT-2, each word with the exact bits that drawing it cost.

Only whole-word tokens are allowed, so a sentence has one tokenisation and its bits are
-log2 p(sentence). Only the first word has a capital, so a copy in capitals loses nothing.
"""

import json
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import torch

from textmi.models.pretrained.base import Base
from textmi.progress import progress_bar
from textmi.training.products import FasterLinear

GENERATOR, REVISION = "openai-community/gpt2", "607a30d783dfa663caf39e06633721c8d4cfcd7e"
OPENING = "<|endoftext|>That is the news."
FREQUENT_TOKENS = 20_000
MIN_WORDS, MAX_WORDS = 5, 30
STOP_BONUS_NATS = 3.0
"""Shorter sentences make the benchmark quicker. The bits allow for it."""
BATCH_SENTENCES = 250


class Sentence(NamedTuple):
    words: list[str]
    bits: list[float]
    """For each word, and then for the full stop."""

    @property
    def text(self) -> str:
        return " ".join(self.words) + "."


def sentences(count: int, kept_in: Path) -> list[Sentence]:
    """The first `count` of one endless series. They are drawn once, and kept in that file."""
    lines = kept_in.read_text().splitlines() if kept_in.exists() else []
    drawn = [Sentence(*json.loads(line)) for line in lines]
    if batches := range(len(drawn) // BATCH_SENTENCES, math.ceil(count / BATCH_SENTENCES)):
        generator = _Generator()
        kept_in.parent.mkdir(parents=True, exist_ok=True)
        for seed in progress_bar("drawing sentences", "batches", batches):
            drawn += generator.draw(seed)
            kept_in.write_text("".join(f"{json.dumps(sentence)}\n" for sentence in drawn))
    return drawn[:count]


class _Generator:
    def __init__(self) -> None:
        base = Base.load(GENERATOR, torch.device("cpu"), REVISION)
        self._body, tokeniser = _with_linear_layers(base.network.transformer), base.tokeniser
        self._opening = torch.tensor([tokeniser(OPENING).input_ids])
        texts = [tokeniser.decode([number]) for number in range(FREQUENT_TOKENS)]
        ids = [n for n, text in enumerate(texts) if re.fullmatch(r" ([A-Z]?[a-z]{2,}|[aAI])", text)]
        self._words = [".", *(texts[number].strip() for number in ids)]
        self._ids = torch.tensor([texts.index("."), *ids])
        self._table = base.network.get_output_embeddings().weight[self._ids]
        self._may_open = torch.tensor([word[0].isupper() for word in self._words])
        self._may_follow = torch.tensor([w in ("I", ".") or w.islower() for w in self._words])

    @torch.no_grad()
    def draw(self, seed: int) -> list[Sentence]:
        random = torch.Generator().manual_seed(seed)
        drawn = [Sentence([], []) for _ in range(BATCH_SENTENCES)]
        found = self._body(self._opening, use_cache=True)
        cache, going = found[1], torch.arange(BATCH_SENTENCES)
        cache.batch_repeat_interleave(BATCH_SENTENCES)
        states = found.last_hidden_state[:, -1].expand(BATCH_SENTENCES, -1)
        for place in range(MAX_WORDS + 1):
            log_p = self._log_chances(states, place)
            chosen = torch.multinomial(log_p.exp(), 1, generator=random)
            bits, chosen = -log_p.gather(1, chosen)[:, 0] / math.log(2), chosen[:, 0]
            for row, word, cost in zip(going.tolist(), chosen.tolist(), bits.tolist(), strict=True):
                drawn[row].words.extend([self._words[word]] if word else [])
                drawn[row].bits.append(cost)
            if not len(rows := chosen.nonzero()[:, 0]):
                break
            cache.batch_select_indices(rows)
            going, ids = going[rows], self._ids[chosen[rows], None]
            states = self._body(ids, cache).last_hidden_state[:, -1]
        return drawn

    def _log_chances(self, states: torch.Tensor, place: int) -> torch.Tensor:
        allowed = (self._may_follow if place else self._may_open) & (place < MAX_WORDS)
        allowed[0] = place >= MIN_WORDS
        logits = states @ self._table.T
        logits[:, 0] += STOP_BONUS_NATS
        return logits.masked_fill(~allowed, -math.inf).log_softmax(1)


def _with_linear_layers(body: Any) -> Any:
    """GPT-2's own are transposed, and three times slower on some processors."""
    for name, layer in [*body.named_modules()]:
        if type(layer).__name__ == "Conv1D":
            linear = FasterLinear(*layer.weight.shape)
            linear.load_state_dict({"weight": layer.weight.T, "bias": layer.bias})
            body.set_submodule(name, linear)
    return body
