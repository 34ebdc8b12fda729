"""The configs and recipes of earlier formats.

Format 1 has no `family`. Formats 1 and 2 spell `variant` as seven keys and `gpu_path` as two.
A fine-tuned run of format 2 has no `whole_text`, which was false.
"""

import json
from collections.abc import Mapping
from typing import Any

from textmi.models import FIRST_FAMILY
from textmi.training.config import Config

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


def upgrade_settings(given: Settings) -> dict[str, Any]:
    settings, family = dict(given), given.get("family", FIRST_FAMILY)
    if family in ("joined", "mixture"):  # any other keys are on their way to its members
        if isinstance(members := settings.get("members"), list):
            settings["members"] = [upgrade_settings(m) if _is_whole(m) else m for m in members]
        return settings
    if family == "pretrained" and settings.get("revision") and extends_nothing(settings):
        settings.setdefault("whole_text", False)
    _fold_into_gpu_path(settings)
    if family == "lstm":
        _fold_into_variant(settings)
    return settings


def _fold_into_gpu_path(settings: dict[str, Any]) -> None:
    """The old keys change the `gpu_path` that stands beside them."""
    if not any(isinstance(settings.get(key), bool) for key in _GPU_KEYS):
        return
    path = settings.get("gpu_path", "plain")
    is_tuned = settings.pop("gpu_tuned", path != "plain")
    has_graphs = settings.pop("gpu_graphs", path == "graphs")
    if is_tuned:
        settings["gpu_path"] = "graphs" if has_graphs else "tuned"
    else:
        settings["gpu_path"] = "plain"


def _fold_into_variant(settings: dict[str, Any]) -> None:
    """The old keys change the `variant` that stands beside them."""
    variant = settings.get("variant", "paper")
    if isinstance(variant, str):
        variant = _NAMED.get(variant)
    if settings.keys() & _VARIANT_KEYS and isinstance(variant, dict):
        old_keys = {key: settings.pop(key) for key in _VARIANT_KEYS if key in settings}
        wiring = _NAMED["paper"] | variant | old_keys
        settings["variant"] = next((name for name in _NAMED if _NAMED[name] == wiring), wiring)


def upgrade_config(stored: Config) -> Config:
    """Format 3 called a run joined even where the plan had dropped the base."""
    return stored.planned()


def resumed_settings(wanted: Settings, begun: Settings) -> dict[str, Any]:
    """A fine-tuning of format 2 keeps its tokens and its kind of pin, though no recipe says so."""
    settings = dict(wanted)
    if "whole_text" in settings and begun.get("whole_text") is False:
        settings |= {"whole_text": False, "revision": settings["revision"] or begun["revision"]}
    if "members" in settings and len(settings["members"]) == len(begun.get("members", ())):
        settings["members"] = list(map(resumed_settings, settings["members"], begun["members"]))
    return settings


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


def hashed_settings(stored: Settings, version: int) -> dict[str, Any]:
    """Gives the settings that a format's hash covers. Until format 3, defaults were left out."""
    if version >= 3:
        return dict(stored)
    settings = {key: value for key, value in stored.items() if value != _DEFAULTS.get(key)}
    if "members" in settings:
        settings["members"] = [hashed_settings(member, version) for member in settings["members"]]
    return settings
