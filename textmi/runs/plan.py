"""The planner: from the corpora and a recipe to splits and a complete config.

Every setting that follows the corpus is decided here. With folds, `fitting` calls `make_splits`
for each fold.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from textmi.data.corpus import Corpus
from textmi.data.leaks import find_leaks, training_hashes
from textmi.data.splitting import complete_splits, extra_targets
from textmi.errors import Notice, TextmiError
from textmi.io.rows import Reader
from textmi.models.family import Plan
from textmi.models.labels import count_labels
from textmi.runs import migrate
from textmi.runs.folder import MANIFEST, SPLITS, Question, read_config, read_manifest, read_split
from textmi.runs.recipes import Recipe
from textmi.runs.staging import partial_folder
from textmi.training.config import Config

FEW_TEST_PAIRS = 200
FEW_TARGETS = 20
HARMLESS_LEAKS_SHARE = 0.1
_TRY_FOLDS = Notice(
    "try_folds",
    f"The test split has under {FEW_TEST_PAIRS} pairs. --folds 5 would score every pair, for five "
    "trainings.",
)


def plan_training(
    corpora: Mapping[str, Corpus],
    recipe: Recipe,
    device: torch.device,
    *,
    folds: int | None = None,
    extra: Reader | None = None,
    resumed: Path | None = None,
) -> Plan[Any]:
    """`corpora` has `train`, and whichever other splits the user gave.

    A run that was begun at `resumed` keeps its settings and its splits.
    """
    folders = (partial_folder(resumed), resumed) if resumed else ()
    if begun := next((folder for folder in folders if (folder / MANIFEST).exists()), None):
        recipe = recipe.as_begun(read_config(begun), read_manifest(begun).choices)
    if len({corpus.profile.given is None for corpus in corpora.values()}) > 1:
        raise TextmiError("Only some of the splits have a third text. Give all in the same form.")
    notices = [notice for corpus in corpora.values() for notice in corpus.notices]
    notices += _about_labels(corpora["train"])
    if folds:
        splits = {"test": corpora["train"]}
    else:
        splits = make_splits(corpora, recipe.config_for(0), begun)
        if "test" not in corpora and splits["test"].profile.usable_pairs < FEW_TEST_PAIRS:
            notices.append(_TRY_FOLDS)
    train = splits["test" if folds else "train"]
    characters, source_characters = _distinct_characters(train)
    if extra is not None:
        splits["extra"] = extra_targets(extra, splits)
        characters += _distinct_characters(splits["extra"])[0]
    config = recipe.config_for(characters, source_characters, labels=train.profile.options.labels)
    if begun:
        config = type(config)(
            **migrate.resumed(config.model_dump(), read_config(begun).model_dump())
        )
    return Plan(
        splits, config.pinned(), device, folds=folds, notices=(*notices,), choices=recipe.choices
    )


def make_splits(
    corpora: Mapping[str, Corpus], config: Config, begun: Path | None
) -> dict[str, Corpus]:
    """Those that are missing come from `begun`, if that run was made from these very pairs."""
    made = ["train", *(name for name in ("test", "valid") if name not in corpora)]
    if begun and len(made) > 1 and (begun / SPLITS).is_dir() and (begun / MANIFEST).exists():
        manifest = read_manifest(begun)
        asked = Question.model_validate(corpora["train"].profile.options, from_attributes=True)
        if not manifest.folds and migrate.asks_alike(
            manifest.format_version, manifest.question, asked
        ):
            stored = {name: read_split(begun, name, manifest.question) for name in made}
            if _content_key(*stored.values()) == _content_key(corpora["train"]):
                paths = corpora["train"].paths
                corpora = {**corpora, **{n: replace(own, paths=paths) for n, own in stored.items()}}
                if "valid" in stored:
                    return corpora
    splits = complete_splits(
        corpora, config.split_seed, config.heldout_share, config.heldout_max_pairs
    )
    # Validation pairs choose the epoch, and leaked ones would choose an overfitted one.
    valid = splits["valid"].profile
    leaked = find_leaks(valid, training_hashes(splits["train"].profile))
    if HARMLESS_LEAKS_SHARE * valid.usable_pairs < leaked.sum() < valid.usable_pairs - 1:
        splits["valid"] = splits["valid"].with_skips(leaked, "leaked")
    return splits


def _content_key(*corpora: Corpus) -> bytes:
    """Equal for the same pairs with the same groups, in any order."""
    keys = [3 * corpus.profile.pair_hashes + corpus.profile.group_hashes for corpus in corpora]
    return np.sort(np.concatenate(keys)).tobytes()


def _about_labels(corpus: Corpus) -> Iterator[Notice]:
    profile = corpus.profile
    values = len(np.unique(profile.text_keys["target"][profile.usable]))
    if profile.options.labels:
        count_labels(corpus)  # for its refusal, before any work
    elif 1 < values <= min(FEW_TARGETS, profile.usable_pairs / FEW_TARGETS):
        yield Notice(
            "try_labels",
            f"The targets have only {values} values. If they are labels, --labels gives a closer "
            "estimate, and the accuracy.",
        )


def _distinct_characters(corpus: Corpus) -> tuple[int, int]:
    """The size of its targets, and of its other texts. Duplicates add none."""
    profile = corpus.profile
    targets, read = (
        round(int(sizes[profile.usable].sum(dtype=np.int64)) / profile.duplicates_per_pair)
        for sizes in (profile.target_characters, profile.read_characters)
    )
    return targets, read
