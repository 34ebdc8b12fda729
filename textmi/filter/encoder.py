"""Features from a multilingual sentence encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from textmi.errors import TextmiError
from textmi.filter.text_features import Features, named, summarise_gains
from textmi.models.pretrained.base import find_revision, hub_keywords
from textmi.scorer import Pair
from textmi.training.devices import full_precision

MAX_TOKENS = 256
BATCH_TEXTS, CHUNK_PAIRS = 32, 1024
Vectors = NDArray[np.float32]
"""(tokens, width)"""
_NAMES = ("cosine", "source_mean", "source_worst_stretch", "target_mean", "target_worst_stretch")


@dataclass(frozen=True)
class Encoder:
    name: str
    revision: str
    network: Any
    tokeniser: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return self.load, (self.name, self.network.device, self.revision)

    @classmethod
    def load(cls, name: str, device: torch.device, revision: str = "") -> Self:
        """`name` is a hub name or a folder."""
        import transformers

        transformers.logging.disable_progress_bar()
        revision, is_local = find_revision(name, revision), Path(name).is_dir()
        where = hub_keywords(name, revision)
        try:
            tokeniser = transformers.AutoTokenizer.from_pretrained(name, **where)
            loaded: Any = transformers.AutoModel.from_pretrained(
                name, dtype=torch.float32, output_loading_info=True, **where
            )
        except Exception as error:  # the hub's clients raise many kinds, with no common base
            cause = str(error).strip().partition("\n")[0]
            raise TextmiError(
                f"Cannot load hf:{name} as an encoder: {cause} Check its name and your connection."
            ) from None
        network = loaded[0]
        missing = sorted(key for key in loaded[1]["missing_keys"] if "pooler" not in key)
        if missing or network.config.is_encoder_decoder or tokeniser.pad_token is None:
            lack = f"has no weights for {missing[0]}" if missing else "is not a sentence encoder"
            raise TextmiError(
                f"hf:{name} {lack}. Choose one such as "
                "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
            )
        name = str(Path(name).resolve()) if is_local else name
        return cls(name, revision, network.to(device).eval(), tokeniser)

    def features(self, pairs: Sequence[Pair]) -> Features:
        rows = []
        for start in range(0, len(pairs), CHUNK_PAIRS):
            chunk = pairs[start : start + CHUNK_PAIRS]
            vectors = self.vectors([*dict.fromkeys(text for pair in chunk for text in pair)])
            rows += [_compare(vectors[source], vectors[target]) for source, target in chunk]
        return named("encoder", _NAMES, rows)

    @torch.no_grad()
    @full_precision()
    def vectors(self, texts: Sequence[str]) -> dict[str, Vectors]:
        positions = getattr(self.network.config, "max_position_embeddings", MAX_TOKENS)
        limit = min(MAX_TOKENS, self.tokeniser.model_max_length, positions - 2)
        ids = self.tokeniser(list(texts), truncation=True, max_length=limit)["input_ids"]
        order = sorted(range(len(texts)), key=lambda row: len(ids[row]))
        found: dict[str, Vectors] = {}
        for start in range(0, len(order), BATCH_TEXTS):
            rows = order[start : start + BATCH_TEXTS]
            inputs = self.tokeniser.pad(
                {"input_ids": [ids[row] for row in rows]}, return_tensors="pt", verbose=False
            ).to(self.network.device)
            states = self.network(**inputs).last_hidden_state.cpu().numpy()
            masks = inputs["attention_mask"].bool().cpu().numpy()
            found |= {texts[r]: s[mask] for r, s, mask in zip(rows, states, masks, strict=True)}
        return found


def _compare(source: Vectors, target: Vectors) -> tuple[float, ...]:
    """The cosine of their means; then how well each side's tokens find a match on the other."""
    cosine = float(_unit(source.mean(axis=0)) @ _unit(target.mean(axis=0)))
    matches = _unit(source) @ _unit(target).T
    by_side = (summarise_gains(matches.max(axis=axis))[1:] for axis in (1, 0))
    return cosine, *(value for side in by_side for value in side)


def _unit(vectors: Vectors) -> Vectors:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
