"""Features from a multilingual sentence encoder."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from textmi.filter.features import STRETCH_SHARE, Features, named
from textmi.filter.markup import without_markup
from textmi.models.pretrained import hub_code
from textmi.models.pretrained.base import find_revision, hub_keywords, loading
from textmi.progress import progress_bar
from textmi.scorer import Pair
from textmi.training.batch import batches_by_length
from textmi.training.devices import few_threads_beside, full_precision, is_accelerator, to_host
from textmi.training.products import CPU_HAS_BF16, LARGE_WEIGHTS, FrozenMatrix

DEFAULT_NAME = "sentence-transformers/LaBSE"
DEFAULT_REVISION = "836121a0533e5664b21c7aacc5d22951f2b8b25b"
MAX_TOKENS, CHUNK_PAIRS = 256, 512
BATCH_TOKENS, CPU_BATCH_TOKENS = 8192, 512
Likeness = tuple[float, ...]
_OF_A_SIDE = ("worst_token", "mean_token", "worst_stretch")
_NAMES = ("cosine", *(f"{side}_{name}" for side in ("source", "target") for name in _OF_A_SIDE))


class Vectors(NamedTuple):
    """Each has a length of 1."""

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
            encoder.speed_up()
            encoder.features([("a", "b c")])  # other kinds of model load too, and fail here
        return encoder

    def speed_up(self) -> None:
        """Multiply by the large matrices in bf16, where the processor has it."""
        if self.network.device.type != "cpu":
            return
        for module in list(self.network.modules()):
            for name, layer in module.named_children():
                if type(layer) is torch.nn.Linear and layer.weight.numel() >= LARGE_WEIGHTS / 2:
                    setattr(module, name, _FrozenLinear(layer))

    def knowing(self, pairs: Sequence[Pair]) -> Self:
        """Return one that need not read these again. Pairs that share a text should be near."""
        shown = progress_bar("encoding", "pairs", pairs)
        return replace(self, known=dict(zip(shown, self._likenesses(pairs), strict=True)))

    def features(self, pairs: Sequence[Pair]) -> Features:
        fresh = self._likenesses([pair for pair in pairs if pair not in self.known])
        return named("encoder", _NAMES, [self.known.get(pair) or next(fresh) for pair in pairs])

    def _likenesses(self, pairs: Sequence[Pair]) -> Iterator[Likeness]:
        for start in range(0, len(pairs), CHUNK_PAIRS):
            windows = [self._windows(pair) for pair in pairs[start : start + CHUNK_PAIRS]]
            texts = dict.fromkeys(text for sides in windows for side in sides for text in side)
            with few_threads_beside(self.network.device):
                vectors = self.vectors(list(texts), skipped_tokens=self._prompt_tokens)
                found = [_compare(*([vectors[t] for t in side] for side in two)) for two in windows]
            yield from found

    def _windows(self, pair: Pair) -> tuple[list[str], list[str]]:
        """Cut both texts into as many parts, if either is too long to be read whole."""
        source, target = map(_as_read, pair)
        limit = self.network.max_seq_length - self._prompt_tokens - 2
        count = 1
        if max(len(source), len(target)) > limit / 2:
            encoded = self.network.tokenizer(
                [source, target], add_special_tokens=False, verbose=False
            )
            if (longest := max(map(len, encoded.input_ids))) > limit:
                count = math.ceil(2 * longest / limit)
        return _in_parts(source, count), _in_parts(target, count)

    @cached_property
    def _prompt_tokens(self) -> int:
        """Some encoders put a prompt before every text. It would match itself."""
        prompt = self.network.prompts.get(self.network.default_prompt_name) or ""
        return len(self.network.tokenizer(prompt.rstrip(), add_special_tokens=False).input_ids)

    @full_precision()
    def vectors(self, texts: Sequence[str], skipped_tokens: int = 0) -> dict[str, Vectors]:
        """The library would batch them by their characters, which leaves much padding."""
        network, by_text = self.network, {}
        ids = network.tokenizer(texts, truncation=True, max_length=network.max_seq_length).input_ids
        lengths = np.array([len(each) for each in ids])
        size = BATCH_TOKENS if is_accelerator(network.device) else CPU_BATCH_TOKENS
        for rows in batches_by_length(lengths, lengths, max_tokens=size, max_pairs=size):
            batch = [texts[row] for row in rows]
            outputs = network.encode(batch, batch_size=size, output_value=None)
            wholes, tokens, masks = (
                torch.stack([output[key] for output in outputs])
                for key in ("sentence_embedding", "token_embeddings", "attention_mask")
            )
            on_host = to_host(normalize(wholes, dim=-1), normalize(tokens, dim=-1), masks.bool())
            for text, whole, padded, is_real in zip(batch, *on_host, strict=True):
                real = padded[is_real]
                inner = real[1 + skipped_tokens : -1]  # its marks always match
                by_text[text] = Vectors(whole, inner if len(inner) else real)
        return by_text


class _FrozenLinear(torch.nn.Module):
    """Only the product is narrowed, so that sums and norms stay in full precision."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias
        self._matrix = FrozenMatrix(layer.weight.detach())

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        outputs = self._matrix.times(rows.bfloat16() if CPU_HAS_BF16 else rows)
        outputs = outputs.float() if self.bias is None else outputs + self.bias
        return outputs.view(*inputs.shape[:-1], -1)


def _as_read(text: str) -> str:
    """An encoder cuts words in capitals into scraps."""
    prose = " ".join(without_markup(text).split()) or text
    return prose.capitalize() if prose.isupper() else prose


def _in_parts(text: str, count: int) -> list[str]:
    """Cut it evenly, at the next space where one is near."""
    cuts = [round(part * len(text) / count) for part in range(1, count)]
    cuts = [max(cut, text.find(" ", cut, cut + 20)) for cut in cuts]
    return [text[start:stop].strip() for start, stop in pairwise([0, *cuts, len(text)])]


@full_precision()
def _compare(source: Sequence[Vectors], target: Sequence[Vectors]) -> Likeness:
    """A word or two with no match on the other side hardly move the cosine.

    A long pair is judged by the worse half of its windows.
    """
    by_window = []
    for place, (one, other) in enumerate(zip(source, target, strict=True)):
        near = slice(max(0, place - 1), place + 2)
        by_window.append(
            (
                float(one.text @ other.text),
                *_matches(one.tokens, torch.cat([each.tokens for each in target[near]])),
                *_matches(other.tokens, torch.cat([each.tokens for each in source[near]])),
            )
        )
    worse_half = np.sort(by_window, axis=0)[: max(1, len(by_window) // 2)]
    return tuple(worse_half.mean(0).tolist())


def _matches(tokens: Tensor, others: Tensor) -> tuple[float, float, float]:
    best = (tokens @ others.T).amax(1).numpy()
    width = max(1, round(STRETCH_SHARE * len(best)))
    return best.min(), best.mean(), np.convolve(best, np.ones(width), "valid").min() / width
