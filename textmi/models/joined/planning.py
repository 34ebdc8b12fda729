"""What `default` and `best` decide from the corpus: whether to keep the base, and which family."""

from typing import Any

import numpy as np

from textmi.models.family import Chosen, Plan
from textmi.models.joined.config import JoinedConfig
from textmi.models.joined.trial import try_base
from textmi.models.one_pass.config import OnePassConfig
from textmi.models.one_pass.opinion import has_plain_output
from textmi.models.pretrained.adapters import shared_base
from textmi.models.pretrained.defaults import naming_offline_recipes

SMALL_PAIRS, SMALL_TARGET_CHARACTERS, SMALL_READ_CHARACTERS = 10_000, 700_000, 5_000_000
"""Up to all of these, counts take the place of a network from scratch."""
SMALL_PAIRS_WITH_GIVEN = 2000
"""From more, a network can learn what two texts tell only together, which no count does."""
SCRATCH_FOLDS = 5
"""Scratch models lose more by a smaller training split, and cost less."""
_SHARED_KEYS = OnePassConfig.model_fields.keys() & {*JoinedConfig.model_fields} - {"family"}
_FROM_MEMBERS = {"max_tokens", "precision"}


def choose_models(plan: Plan[JoinedConfig]) -> Chosen:
    config, base, trial = plan.config, None, None
    own_keys = set(plan.choices.own_keys if plan.choices else ())
    # Whoever sets a key of the scratch network means there to be one.
    wants_counts = _is_small(plan) and own_keys <= _SHARED_KEYS | _FROM_MEMBERS
    keeps_base = bool(config.base) and ("base" in own_keys or config.can_join)
    if keeps_base and (wants_counts or "base" not in own_keys):
        with naming_offline_recipes():
            base = shared_base(config.tuning_config().pinned(), plan.device)
    if base and "base" not in own_keys:
        trial = try_base(base, plan.splits["train"], plan.splits["valid"])
        keeps_base = trial is None or trial.is_passed
    settings: dict[str, Any] = {} if keeps_base else {"base": ""}
    if wants_counts and (not keeps_base or (base and has_plain_output(base))):
        shared = config.model_dump(include=_SHARED_KEYS)
        shared |= config.member_configs()[0].model_dump(include=_FROM_MEMBERS)
        if "tuning_rate" not in own_keys:  # the two families tune by other schedules
            del shared["tuning_rate"]
        small = OnePassConfig(family="one_pass", **shared | settings)
        return Chosen(small.model_dump(), trial=trial, one_pass_characters=small.tuned_characters)
    folds = config.small_corpus_folds
    return Chosen(settings, folds if keeps_base or folds == 1 else max(folds, SCRATCH_FOLDS), trial)


def _is_small(plan: Plan[JoinedConfig]) -> bool:
    profile = plan.splits["train"].profile
    return bool(
        profile.usable_pairs <= (SMALL_PAIRS_WITH_GIVEN if profile.given else SMALL_PAIRS)
        and profile.target_characters[profile.usable].sum(dtype=np.int64) <= SMALL_TARGET_CHARACTERS
        and profile.read_characters[profile.usable].sum(dtype=np.int64) <= SMALL_READ_CHARACTERS
    )
