"""All that is known of earlier formats: their run folders and configs, as today's.

Format 1 has no `family`, no third text and no links between texts, and its splits hold token ids
too. Formats 1 and 2 spell `variant` as seven keys and `gpu_path` as two.
"""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from textmi.data.corpus import SCHEMA
from textmi.io.options import NO_GROUPS
from textmi.models import FIRST_FAMILY, find_family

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
_NEW_NAMES = dict.fromkeys(_VARIANT_KEYS, "variant") | dict.fromkeys(_GPU_KEYS, "gpu_path")


def settings(given: Settings) -> dict[str, Any]:
    """Old keys change the `variant` or the `gpu_path` that stands beside them."""
    own, family = dict(given), given.get("family", FIRST_FAMILY)
    if family == "mixture":  # any other keys are on their way to its members
        members = own.get("members")
        if isinstance(members, list):
            own["members"] = [settings(m) if _is_whole(m) else m for m in members]
        return own
    if own.keys() & _GPU_KEYS:
        path = own.get("gpu_path", "plain")
        tuned, graphs = (
            own.pop("gpu_tuned", path != "plain"),
            own.pop("gpu_graphs", path == "graphs"),
        )
        own["gpu_path"] = "plain" if not tuned else "graphs" if graphs else "tuned"
    if family == "lstm" and own.keys() & _VARIANT_KEYS:
        begun = own.get("variant", "paper")
        wiring = _NAMED["paper"] | (
            begun if isinstance(begun, dict) else _NAMED.get(str(begun), {})
        )
        wiring = wiring | {key: own.pop(key) for key in _VARIANT_KEYS if key in own}
        own["variant"] = next((name for name in _NAMED if _NAMED[name] == wiring), wiring)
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
    fields = find_family(stored.get("family", FIRST_FAMILY)).config_type.model_fields
    defaults = (
        {key: fields[key].default for key in fields}
        | _NAMED["paper"]
        | dict.fromkeys(_GPU_KEYS, False)
    )
    own = {key: value for key, value in stored.items() if value != defaults[key]}
    return own | (
        {"members": [hashed(m, version) for m in own["members"]]} if "members" in own else {}
    )


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    own = {"question": {"group": NO_GROUPS}} | stored
    match own.get("choices"):
        case [built_in, [*keys]]:
            own["choices"] = built_in, sorted({key_name(key) for key in keys})
    return own


def pairs(batch: pa.RecordBatch) -> pa.RecordBatch:
    columns = (
        batch[field.name] if field.name in batch.schema.names else pa.nulls(len(batch), field.type)
        for field in SCHEMA
    )
    return pa.record_batch([*columns], schema=SCHEMA)
