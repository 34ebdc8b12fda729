"""Features from a multilingual sentence encoder."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from textmi.filter.text_features import Features, named
from textmi.models.pretrained import hub_code
from textmi.models.pretrained.base import find_revision, hub_keywords, loading
from textmi.progress import progress_bar
from textmi.scorer import Pair
from textmi.training.batch import batches_by_length
from textmi.training.devices import full_precision, is_accelerator

DEFAULT_NAME = "sentence-transformers/LaBSE"
DEFAULT_REVISION = "836121a0533e5664b21c7aacc5d22951f2b8b25b"
MAX_TOKENS, CHUNK_PAIRS = 256, 512
BATCH_TOKENS, CPU_BATCH_TOKENS = 8192, 512
Likeness = tuple[float, float, float]
_NAMES = ("cosine", "source_worst_token", "target_worst_token")


class _Vectors(NamedTuple):
    """Of length 1."""

    text: Tensor
    tokens: Tensor


@dataclass(frozen=True)
class Encoder:
    name: str
    revision: str
    network: Any
    known: Mapping[Pair, Likeness] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.load, (self.name, self.network.device, self.revision), {"known": self.known}

    @classmethod
    def load(cls, name: str, device: torch.device, revision: str = "") -> Self:
        """`name` is a hub name or a folder."""
        revision = find_revision(name, revision)
        name = str(Path(name).resolve()) if Path(name).is_dir() else name
        remedy = f"Choose a sentence encoder, such as hf:{DEFAULT_NAME}."
        with loading(name, remedy, quiet=False):
            from sentence_transformers import SentenceTransformer

            network = SentenceTransformer(
                name,
                device=str(device),
                model_kwargs={"dtype": torch.float32, **hub_code.WITHOUT_KERNELS},
                **hub_keywords(name, revision),
            )
        hub_code.check_is_plain(network, name)
        with loading(name, remedy):
            network.max_seq_length = min(MAX_TOKENS, network.max_seq_length or MAX_TOKENS)
            encoder = cls(name, revision, network)
            encoder.features([("a", "b c")])  # other kinds of model load too, and fail here
        return encoder

    def knowing(self, pairs: Sequence[Pair]) -> Self:
        """One that need not read these again. Pairs that share a text should be neighbours."""
        shown = progress_bar("encoding", "pairs", pairs)
        return replace(self, known=dict(zip(shown, self._likenesses(pairs), strict=True)))

    def features(self, pairs: Sequence[Pair]) -> Features:
        fresh = self._likenesses([pair for pair in pairs if pair not in self.known])
        return named("encoder", _NAMES, [self.known.get(pair) or next(fresh) for pair in pairs])

    def _likenesses(self, pairs: Sequence[Pair]) -> Iterator[Likeness]:
        for start in range(0, len(pairs), CHUNK_PAIRS):
            chunk = pairs[start : start + CHUNK_PAIRS]
            vectors = self._vectors([*dict.fromkeys(text for pair in chunk for text in pair)])
            yield from (_compare(vectors[source], vectors[target]) for source, target in chunk)

    @full_precision()
    def _vectors(self, texts: Sequence[str]) -> dict[str, _Vectors]:
        """The library would batch them by their characters, which leaves much padding."""
        network, found = self.network, {}
        ids = network.tokenizer(texts, truncation=True, max_length=network.max_seq_length).input_ids
        lengths = np.array([*map(len, ids)])
        size = BATCH_TOKENS if is_accelerator(network.device) else CPU_BATCH_TOKENS
        for rows in batches_by_length(lengths, lengths, max_tokens=size, max_pairs=size):
            batch = [texts[row] for row in rows]
            outputs = network.encode(batch, batch_size=size, output_value=None)
            for text, own in zip(batch, outputs, strict=True):
                tokens = own["token_embeddings"][own["attention_mask"].bool()]
                inner = tokens[1:-1] if len(tokens) > 2 else tokens  # its marks always match
                parts = own["sentence_embedding"], inner
                found[text] = _Vectors(*(normalize(part, dim=-1).cpu() for part in parts))
        return found


@full_precision()
def _compare(source: _Vectors, target: _Vectors) -> Likeness:
    """A word or two with no match on the other side hardly move the cosine."""
    matches = source.tokens @ target.tokens.T
    worst = (float(matches.amax(other).min()) for other in (1, 0))
    return float(source.text @ target.text), next(worst), next(worst)
