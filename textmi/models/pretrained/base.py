"""Finding a pretrained model, at one revision, and loading all of its weights."""

import inspect
import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any, Literal, Self

import torch
from torch.nn.functional import cross_entropy

from textmi.errors import TextmiError, option
from textmi.models.pretrained import hub_code
from textmi.models.pretrained.compact import hold_compactly
from textmi.models.pretrained.llama import Llama
from textmi.models.pretrained.packing import Packed
from textmi.models.pretrained.tokens import Tokens, added_around, special_tokens
from textmi.training.config import MAX_PAIR_TOKENS
from textmi.training.devices import (
    free_bytes,
    full_precision,
    is_accelerator,
    is_out_of_memory,
    no_room_for,
    out_of_memory_means,
)
from textmi.training.path_check import fault_of, not_taken
from textmi.training.products import FasterLinear

Kind = Literal["causal", "encoder-decoder", "classifier"]
Languages = tuple[str, str]
"""The codes of the source's and the target's. Both are empty for most models."""
WEIGHTS_SHARE = 0.7
"""Of a device's free memory."""
QUICK_PATH_COPIES = 2.5
"""Of the weights: room for them in bf16, in each direction and with each role's LoRA."""
BATCH_TOKENS, MAX_BATCH_SCALE = 512, 32
COPIES_AT_ONCE = 4
"""Of a token's logits and of a layer's states."""
_WEIGHTS = r".*\.safetensors|(pytorch_model|config\.).*"
_TOKENISER = (
    r"(tokenizer|tekken|vocab|target_vocab|merges|special_tokens|added_tokens|chat_template).*"
    r"|.*\.(model|spm|codes|tiktoken)"
)
_PINNED_FILES = {"folder": f"{_WEIGHTS}|{_TOKENISER}", "files": _WEIGHTS}
"""A folder has no revision, so one of these words and a hash of its files stand in for one.
Released runs hold the second."""
_LOCAL = re.compile(r"(folder|files)-[0-9a-f]{8}")
_LOADERS = {
    "causal": "AutoModelForCausalLM",
    "encoder-decoder": "AutoModelForSeq2SeqLM",
    "classifier": "AutoModelForSequenceClassification",
}


@dataclass(frozen=True)
class Base:
    name: str
    revision: str
    kind: Kind
    network: Any
    tokeniser: Any
    new_weights: frozenset[str]
    """Of a classifier's head, which pretraining did not make."""
    languages: Languages = ("", "")
    forced: tuple[list[int], list[int]] = ([], [])
    """The target's language code, before the target or after it. It is given, and not scored."""
    path_faults: dict[str, str] = field(default_factory=dict)
    """By name, why any quick path that should have worked was not taken."""

    @classmethod
    def load(cls, name: str, device: torch.device, revision: str, labels: int = 0) -> Self:
        """At what `find_revision` gave. With `labels`, an encoder such as BERT gets a head with
        that many outputs."""
        import transformers

        where = hub_keywords(name, revision)
        with loading(name):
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
        loader = _LOADERS[kind]
        if kind == "causal" and type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            loader = "AutoModelForImageTextToText"  # such as Mistral 3, which reads text alone too
            if type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
                raise TextmiError(
                    f"hf:{name} is a {config.model_type}, which is no language model."
                )
        # The faster kinds of attention leave out Gemma 2's cap, in some versions silently.
        has_cap = getattr(config.get_text_config(), "attn_logit_softcapping", None)
        kernels = hub_code.WITHOUT_KERNELS | {"attn_implementation": "eager" if has_cap else None}
        hub_code.ask_for_plain_weights(config)
        with loading(name):
            tokeniser = transformers.AutoTokenizer.from_pretrained(name, **where)
            network, report = getattr(transformers, loader).from_pretrained(
                name,
                config=config,
                dtype=torch.float32,
                output_loading_info=True,
                adapter_kwargs={"local_files_only": where.get("local_files_only", False)},
                ignore_mismatched_sizes=kind == "classifier",
                **kernels,
                **where,
            )
        hub_code.check_is_plain(network, name)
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
        base = cls(name, revision, kind, network.eval(), tokeniser, head)
        base.move_to(device, only_read=True)
        if kind == "causal":
            base._check_is_causal()
        return base

    def move_to(self, device: torch.device, only_read: bool = False) -> None:
        room_bytes = WEIGHTS_SHARE * (free_bytes(device) or math.inf)
        remedy = f"Choose a smaller model than hf:{self.name}, or another {option('device')}."
        with out_of_memory_means(remedy):
            if only_read and self.network.get_memory_footprint() > room_bytes:
                hold_compactly(self.network, device, room_bytes)
            else:
                self.network.to(device)

    def batch_scale(self) -> float:
        """How many times a CPU's batch the device has room for now."""
        config = self.network.config.get_text_config()
        numbers = getattr(config, "vocab_size", 0) + 16 * getattr(config, "hidden_size", 1024)
        tokens = (free_bytes(self.network.device) or 0) / (4 * COPIES_AT_ONCE * numbers)
        return min(max(1.0, tokens / BATCH_TOKENS), MAX_BATCH_SCALE)

    def speaking(self, languages: Languages, where: str) -> Self:
        """Sets its tokeniser's languages. `where` names those two settings to the user."""
        tokeniser = self.tokeniser
        if self.kind != "encoder-decoder" or not hasattr(tokeniser, "set_tgt_lang_special_tokens"):
            if any(languages):
                raise TextmiError(f"hf:{self.name} has no language codes. Drop {where}.")
            return self
        unnamed = special_tokens(tokeniser).keys() - {
            *map(str, tokeniser.special_tokens_map.values())
        }
        codes = getattr(tokeniser, "lang_code_to_id", None) or unnamed
        if wrong := [code for code in languages if code not in codes]:
            problem = f"has no language {wrong[0]!r}" if wrong[0] else "must be told both languages"
            raise TextmiError(
                f"hf:{self.name} {problem}. Give {where}, from: {', '.join(sorted(codes))}."
            )
        tokeniser.src_lang, tokeniser.tgt_lang = languages
        before, after = (
            [number for number in added if number != tokeniser.eos_token_id]
            for added in added_around(tokeniser, text_target="a")
        )
        return replace(self, languages=languages, forced=(before, after))

    @cached_property
    def tokens(self) -> Tokens:
        return Tokens(self.tokeniser)

    @cached_property
    def llama(self) -> Llama | None:
        """The quicker path, where there is one. On a GPU it must first pass a check."""
        network = self.network
        if not Llama.computes(network):
            return None
        if not is_accelerator(network.device):
            return Llama(network)
        is_compact = any(weight.numel() == 0 for weight in network.parameters())
        room_bytes = free_bytes(network.device) or math.inf
        if is_compact or room_bytes < QUICK_PATH_COPIES * network.get_memory_footprint():
            return None
        llama = Llama(network)
        if fault := _fault_in(llama):
            self.note_fault("tuned", fault)
            return None
        return llama

    def note_fault(self, path: str, fault: str) -> None:
        self.path_faults.setdefault(path, not_taken(path, fault))

    @property
    def signature(self) -> str:
        languages = f"|languages:{'>'.join(self.languages)}" * any(self.languages)
        if local := _LOCAL.match(self.revision):
            return f"hf:{Path(self.name).resolve().name}@{local[0]}{languages}"
        return f"hf:{self.name}@{self.revision[:8]}{languages}"

    @cached_property
    def short_tokens(self) -> float:
        """Above this many, LongRoPE gives every position of a whole batch other frequencies."""
        rope = getattr(self.network.config.get_text_config(), "rope_parameters", None) or {}
        for own in (rope, *rope.values()):  # some models have a table for each kind of layer
            if isinstance(own, dict) and own.get("rope_type") == "longrope":
                return own["original_max_position_embeddings"]
        return math.inf

    @property
    def cache_keyword(self) -> str:
        """transformers renamed it during version 5."""
        renamed = "cache" in inspect.signature(self.network.forward).parameters
        return "cache" if renamed else "past_key_values"

    @property
    def max_tokens(self) -> int:
        positions = getattr(self.network.config.get_text_config(), "max_position_embeddings", None)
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


@torch.no_grad()
@full_precision()
def _fault_in(llama: Llama) -> str | None:
    """Compare its costs of two texts with the library's."""
    network, texts = llama.network, [(5, 6, 7, 8, 9, 10), (9, 5, 8, 10, 6, 7)]
    ids = torch.tensor(texts, device=network.device)

    def nats(logits: torch.Tensor) -> list[torch.Tensor]:
        return [cross_entropy(logits.float(), ids[:, 1:].flatten(), reduction="none").cpu()]

    def attempt() -> list[torch.Tensor]:
        packed = Packed.of([(text[:1], text[1:]) for text in texts]).to(network.device)
        return nats(llama.output.times(llama.states(packed, {}, "fp32")))

    return fault_of(attempt, nats(network(ids, use_cache=False).logits[:, :-1].flatten(0, 1)))


def find_revision(name: str, wanted: str = "") -> str:
    """The commit that `wanted`, or else the main branch, stands for."""
    local = _LOCAL.match(wanted)
    if Path(name).is_dir():
        _check_is_whole(name, lambda file: Path(name, file).exists())
        found = _hash_of_files(Path(name), local[1] if local else "folder")
        if wanted not in ("", found):
            raise TextmiError(
                f"The files in {name} are not those that the run was tuned from. Restore them."
            )
        return found
    if local:
        raise TextmiError(
            f"The run was tuned from the model in {name}, which is not there. Put it back, or "
            "name its new place as `base` in the run's config.toml."
        )
    import transformers
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

    place = f"{name} at revision {wanted}" if wanted else name
    try:
        with loading(place, "Check its name and your connection."):
            # The hub's cache keeps each commit in a folder of that name.
            where: Any = {"revision": wanted or None, "local_files_only": _is_offline()}
            return Path(hf_hub_download(name, "config.json", **where)).parent.name
    except TextmiError as error:
        if isinstance(error.__context__, LocalEntryNotFoundError):
            raise TextmiError(
                f"Cannot load hf:{place}: the hub cannot be reached, and its cache has no copy. "
                "Check its name and your connection."
            ) from None
        if isinstance(error.__context__, RemoteEntryNotFoundError):
            with suppress(OSError):
                _check_is_whole(name, partial(transformers.utils.has_file, name))
        raise


def hub_keywords(name: str, revision: str) -> dict[str, Any]:
    """For `from_pretrained`."""
    where = {} if Path(name).is_dir() else {"revision": revision, "local_files_only": _is_offline()}
    return {**where, "trust_remote_code": False}


def _is_offline() -> bool:
    """Unless it is told so, the hub's client retries each file for half a minute."""
    from huggingface_hub import constants

    return not _answers(constants.ENDPOINT, int(time.monotonic() // 60))


@cache
def _answers(endpoint: str, _minute: int) -> bool:
    from huggingface_hub import constants, get_session

    with suppress(Exception):  # its kinds depend on the client's version
        get_session().head(endpoint, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        return True
    return False


def rough_weights(name: str, revision: str) -> int:
    """From its config alone, as if it were a usual Transformer."""
    import transformers

    with loading(name):
        where = hub_keywords(name, revision)
        config = transformers.AutoConfig.from_pretrained(name, **where).get_text_config()
    width, layers = (getattr(config, key, 0) for key in ("hidden_size", "num_hidden_layers"))
    return int(width * (11 * width * layers + getattr(config, "vocab_size", 0)))


def _check_is_whole(name: str, has_file: Callable[[str], bool]) -> None:
    if has_file("adapter_config.json") and not has_file("config.json"):
        raise TextmiError(
            f"hf:{name} is a PEFT adapter, not a whole model. Merge it into its base with peft's "
            "merge_and_unload(), save that with its tokeniser, and name that folder."
        )


def _hash_of_files(folder: Path, which: str) -> str:
    total = sha256()
    for path in sorted(folder.iterdir()):
        if path.is_file() and re.fullmatch(_PINNED_FILES[which], path.name):
            with path.open("rb") as file:
                total.update(file_digest(file, "sha256").digest())
    return f"{which}-{total.hexdigest()[:32]}"


@contextmanager
def loading(
    name: str, remedy: str = "Check its files, or choose another model.", quiet: bool = True
) -> Iterator[None]:
    """`quiet` holds back transformers' own report of new weights, for a caller who checks them."""
    from transformers import logging

    logging.disable_progress_bar()
    level = logging.get_verbosity()
    logging.set_verbosity(logging.ERROR if quiet else level)
    try:
        with hub_code.refusing_kernels():
            yield
    except Exception as error:  # the hub's clients raise many kinds, with no common base
        if is_out_of_memory(error):
            raise no_room_for(f"hf:{name}") from None
        cause = str(error).strip().partition("\n")[0]
        raise TextmiError(f"Cannot load hf:{name}: {cause} {remedy}") from None
    finally:
        logging.set_verbosity(level)
