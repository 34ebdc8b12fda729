"""Finding a pretrained model, at one revision, and loading all of its weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import file_digest, sha256
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, Self

import torch

from textmi.errors import TextmiError, option
from textmi.training.config import MAX_PAIR_TOKENS
from textmi.training.products import FasterLinear

Kind = Literal["causal", "encoder-decoder", "classifier"]
LOCAL = "files-"
"""A folder has no revision, so this and a hash of its files stand in for one."""
_LOADERS = {
    "causal": "AutoModelForCausalLM",
    "encoder-decoder": "AutoModelForSeq2SeqLM",
    "classifier": "AutoModelForSequenceClassification",
}


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise TextmiError(
            f"hf:NAME needs {name}. Install textmi with its `pretrained` extra."
        ) from None


@dataclass(frozen=True)
class Base:
    name: str
    revision: str
    kind: Kind
    network: Any
    tokeniser: Any
    new_weights: frozenset[str]
    """Of a classifier's head, which pretraining did not make."""

    @classmethod
    def load(cls, name: str, device: torch.device, revision: str = "", labels: int = 0) -> Self:
        """With `labels`, an encoder such as BERT gets a head with that many outputs."""
        transformers, revision = library("transformers"), find_revision(name, revision)
        transformers.logging.disable_progress_bar()
        where = {"revision": None if Path(name).is_dir() else revision, "trust_remote_code": False}
        with _loading(name):
            config = transformers.AutoConfig.from_pretrained(name, **where)
        kind: Kind = "encoder-decoder" if config.is_encoder_decoder else "causal"
        is_encoder = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
        if kind == "causal" and is_encoder and not getattr(config, "is_decoder", False):
            if not labels:
                raise TextmiError(
                    f"hf:{name} is an encoder: it sees the tokens that it predicts, and can only "
                    f"be trained with {option('labels', True)}. Choose a causal language model."
                )
            kind, config.num_labels = "classifier", labels
        with _loading(name):
            tokeniser = transformers.AutoTokenizer.from_pretrained(name, **where)
            network, report = getattr(transformers, _LOADERS[kind]).from_pretrained(
                name,
                config=config,
                dtype=torch.float32,
                output_loading_info=True,
                ignore_mismatched_sizes=kind == "classifier",
                **where,
            )
        body = f"{network.base_model_prefix}."
        head = frozenset(
            key
            for key, _ in network.named_parameters()
            if kind == "classifier" and (not key.startswith(body) or ".pooler." in key)
        )
        absent = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
        if missing := sorted(absent - head):
            raise TextmiError(
                f"hf:{name} has no weights for {missing[0]} and {len(missing) - 1} more, which "
                "would be random. Choose a model that was trained as a language model."
            )
        if kind == "causal" and not tokeniser.is_fast:
            raise TextmiError(f"hf:{name}'s tokeniser gives no offsets. Choose another model.")
        for layer in network.modules():
            if type(layer) is torch.nn.Linear:
                layer.__class__ = FasterLinear
        base = cls(name, revision, kind, network.to(device).eval(), tokeniser, head)
        if kind == "causal":
            base._check_is_causal()
        return base

    @property
    def signature(self) -> str:
        if self.revision.startswith(LOCAL):
            return f"hf:{Path(self.name).resolve().name}@{self.revision[: len(LOCAL) + 8]}"
        return f"hf:{self.name}@{self.revision[:8]}"

    @property
    def max_tokens(self) -> int:
        positions = getattr(self.network.config, "max_position_embeddings", None)
        limits = [positions or MAX_PAIR_TOKENS, MAX_PAIR_TOKENS]
        # RoBERTa's table has two positions that it cannot use, and T5 has no table.
        return min(limits + [self.tokeniser.model_max_length] * (self.kind != "causal"))

    @torch.no_grad()
    def _check_is_causal(self) -> None:
        ids = torch.tensor([[5, 6, 7, 8], [5, 6, 9, 10]], device=self.network.device)
        one, other = self.network(ids, use_cache=False).logits[:, 0].log_softmax(-1)[:, 6]
        if abs(one - other) > 1e-3:
            raise TextmiError(
                f"hf:{self.name} sees the tokens that it predicts. Choose a causal language model."
            )


def find_revision(name: str, wanted: str = "") -> str:
    """The commit that `wanted`, or else the main branch, stands for."""
    if Path(name).is_dir():
        found = _hash_of_files(Path(name))
        if wanted not in ("", found):
            raise TextmiError(
                f"The files in {name} are not those that the run was tuned from. Restore them."
            )
        return found
    if wanted.startswith(LOCAL):
        raise TextmiError(
            f"The run was tuned from the model in {name}, which is not there. Put it back, or "
            "name its new place as `base` in the run's config.toml."
        )
    library("transformers")
    from huggingface_hub import hf_hub_download

    with _loading(f"{name} at revision {wanted}" if wanted else name):
        # The hub's cache keeps each commit in a folder of that name.
        return Path(hf_hub_download(name, "config.json", revision=wanted or None)).parent.name


def _hash_of_files(folder: Path) -> str:
    total = sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix == ".safetensors" or path.name.startswith(("pytorch_model", "config.")):
            with path.open("rb") as file:
                total.update(file_digest(file, "sha256").digest())
    return LOCAL + total.hexdigest()[:32]


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """transformers' own report of new weights is held back: they are checked here."""
    logging = library("transformers").logging
    level = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    except Exception as error:  # the hub's clients raise many kinds, with no common base
        cause = str(error).strip().partition("\n")[0]
        raise TextmiError(
            f"Cannot load hf:{name}: {cause} Check its name and your connection."
        ) from None
    finally:
        logging.set_verbosity(level)
