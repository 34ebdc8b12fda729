"""All that is known of earlier formats: their run folders and configs, as today's.

Format 1 has no `family`, no third text and no links between texts, and its splits hold token ids
too. Formats 1 and 2 spell `variant` as seven keys and `gpu_path` as two, and store no groups.
A fine-tuned run of format 2 has no `whole_text`, which was false.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.data.corpus import SCHEMA, Corpus
from textmi.data.groups import Keys
from textmi.io.options import NO_GROUPS
from textmi.models import FIRST_FAMILY

Settings = Mapping[str, Any]
_VARIANT_KEYS = {  # each with its value in "paper", and in "residual"
    "bridge": (True, False),
    "shortcuts": (False, True),
    "input_scale": (1.0, 1.5),
    "scaled_scores": (False, True),
    "source_gates": (False, True),
    "feed_scale": (1.0, 0.3),
    "memory_bias": (0.0, 3.5),
}
_NAMED = {
    name: {key: both[place] for key, both in _VARIANT_KEYS.items()}
    for place, name in enumerate(("paper", "residual"))
}
_GPU_KEYS = ("gpu_tuned", "gpu_graphs")
_DEFAULTS = _NAMED["paper"] | json.loads(
    """{"family": "lstm", "split_seed": 0, "heldout_share": 0.1, "heldout_max_pairs": 5000,
    "tokens": "subwords", "target_vocabulary": 2000, "source_vocabulary": 4000, "max_tokens": 1024,
    "epochs": 1, "batch_tokens": 1000, "batch_pairs": 100000, "batch_min_pairs": 1,
    "loss_per": "token", "optimiser": "adamw", "learning_rate": 0.003, "embedding_rate": 1,
    "schedule": "trapezoid", "weight_decay": 0, "clip_norm": 1, "precision": "auto",
    "gpu_tuned": false, "gpu_graphs": false, "width": 128, "dropout": 0, "shared": false,
    "unigram_start": false, "copying": false, "second_try": false, "context_penalty": 0,
    "encoder_layers": 2, "decoder_layers": 3, "heads": 4, "inner_ratio": 2, "revision": "",
    "tuning": "lora", "lora_rank": 16, "lora_rate": 10, "template": ""}"""
)
_NEW_NAMES = dict.fromkeys(_VARIANT_KEYS, "variant") | dict.fromkeys(_GPU_KEYS, "gpu_path")


def settings(given: Settings) -> dict[str, Any]:
    """Old keys change the `variant` or the `gpu_path` that stands beside them."""
    own, family = dict(given), given.get("family", FIRST_FAMILY)
    if family in ("joined", "mixture"):  # any other keys are on their way to its members
        members = own.get("members")
        if isinstance(members, list):
            own["members"] = [settings(m) if _is_whole(m) else m for m in members]
        return own
    if family == "pretrained" and own.get("revision") and extends_nothing(own):
        own.setdefault("whole_text", False)
    if any(isinstance(own.get(key), bool) for key in _GPU_KEYS):
        path = own.get("gpu_path", "plain")
        tuned, graphs = (
            own.pop("gpu_tuned", path != "plain"),
            own.pop("gpu_graphs", path == "graphs"),
        )
        own["gpu_path"] = "plain" if not tuned else "graphs" if graphs else "tuned"
    begun = own.get("variant", "paper")
    begun = _NAMED.get(begun, begun) if isinstance(begun, str) else begun
    if family == "lstm" and own.keys() & _VARIANT_KEYS and isinstance(begun, dict):
        wiring = _NAMED["paper"] | begun
        wiring = wiring | {key: own.pop(key) for key in _VARIANT_KEYS if key in own}
        own["variant"] = next((name for name in _NAMED if _NAMED[name] == wiring), wiring)
    return own


def resumed(wanted: Settings, begun: Settings) -> dict[str, Any]:
    """A fine-tuning of format 2 keeps its tokens and its kind of pin, though no recipe says so."""
    own = dict(wanted)
    if "whole_text" in own and begun.get("whole_text") is False:
        own |= {"whole_text": False, "revision": own["revision"] or begun["revision"]}
    if "members" in own and len(own["members"]) == len(begun.get("members", ())):
        own["members"] = [*map(resumed, own["members"], begun["members"])]
    return own


def key_name(key: str) -> str:
    return _NEW_NAMES.get(key, key)


def _is_whole(member: object) -> bool:
    return isinstance(member, dict) and "family" in member and "extends" not in member


def extends_nothing(recipe: Settings) -> bool:
    """A run of format 1 lists every key in its config.toml, but does not say so. These keys, which
    few people would write together, tell it from a user's own file."""
    return recipe.keys() >= {
        "recipe",
        "split_seed",
        "batch_pairs",
        "checkpoint_seconds",
        "gpu_graphs",
    }


def hashed(stored: Settings, version: int) -> dict[str, Any]:
    """The settings that a format's hash covers. Until format 3, keys at their defaults were not."""
    if version >= 3:
        return dict(stored)
    own = {key: value for key, value in stored.items() if value != _DEFAULTS.get(key)}
    return own | (
        {"members": [hashed(m, version) for m in own["members"]]} if "members" in own else {}
    )


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    own = {"question": {"group": NO_GROUPS}} | stored
    match own.get("choices"):
        case [built_in, [*keys]]:
            own["choices"] = built_in, sorted({key_name(key) for key in keys})
    return own


def asks_alike(version: int, stored: Any, asked: Any) -> bool:
    """Of a begun run's reading options and today's. Format 1 recorded none."""
    return bool(stored == asked or (version == 1 and not asked.labels))


def pairs(batch: pa.RecordBatch) -> pa.RecordBatch:
    absent = {field.name: pa.nulls(len(batch), field.type) for field in SCHEMA}
    stored = dict(zip(batch.schema.names, batch.columns, strict=True))
    columns = absent | {"leaked": [False] * len(batch)} | stored
    return pa.record_batch([columns[name] for name in SCHEMA.names], schema=SCHEMA)


def seen(stored: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """In format 2, the lowest bit of a text's key said whether it was short."""
    return stored | {
        key: stored[key] | 1 for key in ("source_keys", "target_keys") if key in stored
    }


def folds(
    version: int, fold_of: NDArray[np.intp], count: int, pair_hashes: Keys, begun: Iterable[Corpus]
) -> NDArray[np.intp]:
    """Format 2 dealt rows otherwise. The folds whose test splits are `begun` keep theirs."""
    tests = [corpus.profile.pair_hashes for corpus in begun] if version < 3 else []
    if 0 < len(tests) < count:
        fold_of = len(tests) + fold_of % (count - len(tests))
    for fold, hashes in enumerate(tests):
        fold_of = np.where(np.isin(pair_hashes, hashes), fold, fold_of)
    return fold_of
