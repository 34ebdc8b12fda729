"""The planner: from the corpora and a recipe to splits and a complete config.

Every setting that follows the corpus is decided here. With folds, `folds.py` calls `make_splits`
for each fold.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from textmi.data.corpus import Corpus
from textmi.data.leaks import find_leaks, training_hashes
from textmi.data.splitting import complete_splits, extra_targets, shuffle_keys
from textmi.errors import TextmiError
from textmi.io.rows import Reader
from textmi.models import find_family
from textmi.models.family import Chosen, Plan, Planner
from textmi.models.labels import count_labels
from textmi.runs.folder import MANIFEST, SPLITS, Question, read_config, read_manifest, read_split
from textmi.runs.legacy.configs import resumed_settings
from textmi.runs.legacy.folders import asks_alike
from textmi.runs.recipes import Recipe
from textmi.runs.staging import partial_folder
from textmi.training.config import Config

FEW_TEST_PAIRS, MIN_GROUPS_FOR_FOLDS = 200, 10
MAX_GUESSED_LABELS, MIN_PAIRS_A_LABEL = 20, 20
HARMLESS_LEAKS_SHARE = 0.1


def plan_training(
    corpora: Mapping[str, Corpus],
    recipe: Recipe,
    device: torch.device,
    *,
    folds: int | None = 1,
    may_be_labels: bool = False,
    extra: Reader | None = None,
    resumed: Path | None = None,
) -> Plan[Any]:
    """`corpora` has `train`, and whichever other splits the user gave. `folds` is None if it is
    left open. A run that was begun at `resumed` keeps its settings and its splits."""
    folders = (partial_folder(resumed), resumed) if resumed else ()
    if begun := next((folder for folder in folders if (folder / MANIFEST).exists()), None):
        recipe = recipe.as_begun(read_config(begun), read_manifest(begun).choices)
    if len({corpus.profile.given is None for corpus in corpora.values()}) > 1:
        raise TextmiError("Only some of the splits have a third text. Give all in the same form.")
    chosen, usual = Chosen({}, 1), recipe.config_for(0)
    if isinstance(family := find_family(usual.family), Planner):
        stored = read_manifest(begun) if begun else None
        if may_be_labels and (stored.question.labels if stored else _has_labels(corpora["train"])):
            corpora = {name: corpus.as_labels() for name, corpus in corpora.items()}
        if stored:
            folds = folds or stored.folds
        else:
            seen = make_splits(corpora, usual, None)
            is_small = seen.pop("test").profile.usable_pairs < FEW_TEST_PAIRS
            chosen = family.choose(Plan(seen, usual, device, choices=recipe.choices))
            if is_small and len(corpora) == 1 and _can_fold(corpora["train"]):
                folds = folds or chosen.small_corpus_folds
    folds = None if folds == 1 else folds
    if has_labels := corpora["train"].profile.options.labels:
        count_labels(corpora["train"])  # for its refusal, before any work
    splits = {"test": corpora["train"]} if folds else make_splits(corpora, usual, begun)
    characters, source_characters = _distinct_characters(splits["test" if folds else "train"])
    if extra is not None:
        splits["extra"] = extra_targets(extra, splits)
        characters += _distinct_characters(splits["extra"])[0]
    config = recipe.config_for(characters, source_characters, labels=has_labels)
    config = config.model_copy(update=chosen.settings)
    if begun:
        config = type(config)(
            **resumed_settings(config.model_dump(), read_config(begun).model_dump())
        )
    notices = (*(notice for corpus in corpora.values() for notice in corpus.notices),)
    plan = Plan(splits, config.pinned(), device, folds=folds, notices=notices)
    return replace(plan, choices=recipe.choices, trial=chosen.trial)


def _has_labels(corpus: Corpus) -> bool:
    """Few targets, and none that occurs once, which would be a sign of more to come."""
    profile = corpus.profile
    counts = np.unique(profile.text_keys["target"][profile.usable], return_counts=True)[1]
    most = min(MAX_GUESSED_LABELS, profile.usable_pairs / MIN_PAIRS_A_LABEL)
    if not 1 < len(counts) <= most:
        return False
    spellings = Counter(example.target for example in corpus.examples())  # keys ignore the form
    return len(spellings) <= most and min(spellings.values()) > 1


def _can_fold(corpus: Corpus) -> bool:
    profile = corpus.profile
    return len(np.unique(profile.independent_hashes[profile.usable])) >= MIN_GROUPS_FOR_FOLDS


def thinned(train: Corpus, percent: int, split_seed: int) -> Corpus:
    """Whole groups. Each sample holds the smaller ones."""
    profile = train.profile
    keys = shuffle_keys(profile.groups.units, split_seed + 1)
    last = np.percentile(keys[profile.usable], percent, method="lower")
    return train.subset(profile.usable & (keys <= last))


def make_splits(
    corpora: Mapping[str, Corpus], config: Config, begun: Path | None
) -> dict[str, Corpus]:
    """Those that are missing come from `begun`, if that run was made from these very pairs."""
    made = ["train", *(name for name in ("test", "valid") if name not in corpora)]
    if begun and len(made) > 1 and (begun / SPLITS).is_dir() and (begun / MANIFEST).exists():
        manifest = read_manifest(begun)
        asked = Question.of(corpora["train"].profile.options)
        if not manifest.scores_every_row and asks_alike(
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
    leaked = find_leaks(splits["valid"], training_hashes(splits["train"].profile))
    if HARMLESS_LEAKS_SHARE * valid.usable_pairs < leaked.sum() < valid.usable_pairs - 1:
        splits["valid"] = splits["valid"].with_skips(leaked, "leaked")
    return splits


def _content_key(*corpora: Corpus) -> bytes:
    """Equal for the same pairs with the same groups, in any order."""
    keys = [3 * corpus.profile.pair_hashes + corpus.profile.group_hashes for corpus in corpora]
    return np.sort(np.concatenate(keys)).tobytes()


def _distinct_characters(corpus: Corpus) -> tuple[int, int]:
    """The size of its targets, and of its other texts. Duplicates add none."""
    profile = corpus.profile
    rows = profile.usable & (profile.earlier_copies == 0)
    return int(profile.target_characters[rows].sum()), int(profile.read_characters[rows].sum())
