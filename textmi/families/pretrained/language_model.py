"""A `transformers` model that scores many continuations of one prefix."""

import copy
import inspect
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from textmi.config import MAX_PAIR_TOKENS
from textmi.devices import full_precision, out_of_memory_means
from textmi.errors import TextmiError, option

BATCH_TOKENS = 512
BATCH_PREFIX_TOKENS = 16_384  # each row of a batch holds a copy of the prefix's keys and values


class Prefix(NamedTuple):
    ids: list[int]
    cache: Any
    """None for an empty prefix, or a model whose keys and values cannot be reused."""


@dataclass(frozen=True)
class LanguageModel:
    name: str
    network: Any
    tokeniser: Any

    @classmethod
    def load(cls, name: str, device: torch.device) -> Self:
        try:
            import transformers
        except ImportError:
            raise TextmiError(
                "hf:NAME needs transformers. Install textmi with its `pretrained` extra."
            ) from None
        transformers.logging.disable_progress_bar()
        with _loading(name):
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if config.is_encoder_decoder:
            # Some would load as their decoder alone, and give a figure that means nothing.
            raise TextmiError(
                f"hf:{name} is an encoder-decoder model, which cannot be prompted. Choose a causal "
                "language model."
            )
        with _loading(name):
            tokeniser = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
                name, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
            )
        network, missing = loaded[0], sorted(loaded[1]["missing_keys"])
        if missing:
            raise TextmiError(
                f"hf:{name} has no weights for {missing[0]} and {len(missing) - 1} more, which "
                "would be random. Choose a model that was trained as a causal language model."
            )
        if not tokeniser.is_fast:
            raise TextmiError(f"hf:{name}'s tokeniser gives no offsets. Choose another model.")
        model = cls(name, network.to(device).eval(), tokeniser)
        model._check_is_causal()
        return model

    @property
    def signature(self) -> str:
        if not Path(self.name).is_dir() and (revision := _revision(self.name)):
            return f"hf:{self.name}@{revision[:8]}"
        # A local folder has no revision, so its weights stand in for one.
        total = sum(float(w.detach().cpu().double().abs().sum()) for w in self.network.parameters())
        return f"hf:{Path(self.name).name}@weights-{total:.8g}"

    @property
    def max_tokens(self) -> int:
        positions = getattr(self.network.config, "max_position_embeddings", None)
        return min(positions or MAX_PAIR_TOKENS, MAX_PAIR_TOKENS)

    @property
    def start_ids(self) -> list[int]:
        return [] if self.tokeniser.bos_token_id is None else [self.tokeniser.bos_token_id]

    def encode(self, text: str) -> tuple[list[int], list[int]]:
        """The ids, and the offset at which each ends. A special token's spelling is plain text."""
        encoded = self.tokeniser(
            text,
            add_special_tokens=False,
            split_special_tokens=True,
            return_offsets_mapping=True,
            verbose=False,
        )
        return encoded["input_ids"], [end for _, end in encoded["offset_mapping"]]

    @torch.no_grad()
    @full_precision()
    def read(self, ids: list[int]) -> Prefix:
        if not ids:
            return Prefix(ids, None)
        plain, trial = Prefix(ids, None), [[5, 6, 7], [8, 9, 10]]
        try:
            output = self.network(torch.tensor([ids], device=self.network.device), use_cache=True)
            cached = Prefix(ids, getattr(output, self._cache_keyword))
            found = self._batch_bits(cached, trial)
        except Exception:  # recurrent and hybrid models fail at this in many ways
            return plain
        # Some do not fail, and are wrong.
        agrees = np.allclose(found[0], self._batch_bits(plain, trial[:1])[0], atol=0.01)
        return cached if agrees else plain

    @property
    def _cache_keyword(self) -> str:
        """transformers renamed it during version 5."""
        renamed = "cache" in inspect.signature(self.network.forward).parameters
        return "cache" if renamed else "past_key_values"

    def bits(self, prefix: Prefix, texts: Sequence[list[int]]) -> list[NDArray[np.float64]]:
        """For each continuation of `prefix`, the bits of every token but its first."""
        results: dict[int, NDArray[np.float64]] = {}
        with out_of_memory_means(f"Use fewer {option('examples')} or a smaller model."):
            for rows in _batches([len(ids) for ids in texts], len(prefix.ids)):
                found = self._batch_bits(prefix, [texts[row] for row in rows])
                results |= dict(zip(rows, found, strict=True))
        return [results[row] for row in range(len(texts))]

    @torch.no_grad()
    @full_precision()
    def _batch_bits(self, prefix: Prefix, texts: list[list[int]]) -> list[NDArray[np.float64]]:
        # Padding goes on the right, where a causal model's earlier positions cannot see it.
        width = max(map(len, texts))
        unread = prefix.ids if prefix.cache is None else []
        padded = [[*unread, *ids, *[ids[-1]] * (width - len(ids))] for ids in texts]
        ids = torch.tensor(padded, device=self.network.device)
        inputs: dict[str, Any] = {"attention_mask": ids.new_ones(len(ids), len(prefix.ids) + width)}
        if prefix.cache is not None:
            inputs[self._cache_keyword] = cache = copy.deepcopy(prefix.cache)
            cache.batch_repeat_interleave(len(ids))
        logits = self.network(ids, **inputs).logits[:, len(unread) : -1]
        chosen = logits.gather(2, ids[:, len(unread) + 1 :, None])[..., 0]
        bits = (logits.logsumexp(2) - chosen).cpu().double().numpy() / math.log(2)
        return [row[: len(text) - 1] for row, text in zip(bits, texts, strict=True)]

    def _check_is_causal(self) -> None:
        """transformers also loads BERT-like models under this class, and they see ahead."""
        one, other = self.bits(Prefix([], None), [[5, 6, 7, 8], [5, 6, 9, 10]])
        if abs(one[0] - other[0]) > 1e-3:
            raise TextmiError(
                f"hf:{self.name} sees the tokens that it predicts. Choose a causal language model."
            )


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's clients raise many kinds, with no common base
        cause = str(error).strip().partition("\n")[0]
        raise TextmiError(
            f"Cannot load hf:{name} as a causal language model: {cause} Check its name and your "
            "connection."
        ) from None


def _revision(name: str) -> str | None:
    """The commit that was just loaded. The hub's cache keeps each in a folder of that name."""
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(name, "config.json")
    return Path(path).parent.name if isinstance(path, str) else None


def _batches(lengths: list[int], prefix_tokens: int) -> Iterator[list[int]]:
    order = sorted(range(len(lengths)), key=lambda row: -lengths[row])
    start = 0
    while start < len(order):
        fitting = BATCH_TOKENS // lengths[order[start]], BATCH_PREFIX_TOKENS // (prefix_tokens + 1)
        size = max(1, min(fitting))
        yield order[start : start + size]
        start += size
