"""The planner: from the corpora and a recipe to splits and a complete config.

Every setting that follows the corpus is decided here. With folds, `folds.py` calls `make_splits`
for each fold.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from textmi.data.corpus import Corpus
from textmi.data.leaks import find_leaks, training_hashes
from textmi.data.splitting import complete_splits, extra_targets, shuffle_keys
from textmi.errors import Notice, TextmiError, option
from textmi.io.rows import Reader
from textmi.models import find_family
from textmi.models.family import Chosen, Plan, Planner
from textmi.models.labels import about_stray_labels, count_labels
from textmi.runs.folder import (
    MANIFEST,
    SPLITS,
    Manifest,
    Question,
    read_config,
    read_manifest,
    read_split,
)
from textmi.runs.legacy.configs import resumed_settings
from textmi.runs.legacy.folders import asks_alike
from textmi.runs.recipes import Recipe
from textmi.runs.staging import partial_folder
from textmi.training.config import Config

FEW_TEST_PAIRS, MIN_GROUPS_FOR_FOLDS = 200, 10
MAX_GUESSED_LABELS, MIN_PAIRS_A_LABEL = 20, 20
STRAY_LABELS_SHARE = 0.005
HARMLESS_LEAKS_SHARE = 0.1
USUAL_CHARACTERS_A_TOKEN, MAX_CHARACTERS_A_TOKEN = 5, 16


class _Approach(NamedTuple):
    """What is decided before the final splits are made."""

    corpora: Mapping[str, Corpus]
    """Their targets are marked as labels, if they were taken for that."""
    chosen: Chosen
    folds: int | None
    one_pass: bool = False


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
    """`corpora` has `train`, and whichever other splits the user gave.

    `folds` is None if it is left open. A run that was begun at `resumed` keeps its settings and
    its splits.
    """
    if len({corpus.profile.given is None for corpus in corpora.values()}) > 1:
        raise TextmiError("Only some of the splits have a third text. Give all in the same form.")
    begun = _begun_folder(resumed)
    if begun:
        recipe = recipe.as_begun(read_config(begun), read_manifest(begun).choices)
    usual = _usual_config(recipe, begun)
    corpora = {name: _without_huge_rows(corpus, usual) for name, corpus in corpora.items()}

    family = find_family(usual.family)
    if not isinstance(family, Planner):
        approach = _Approach(corpora, Chosen({}), folds)
    elif begun:
        approach = _begun_approach(corpora, read_manifest(begun), folds, may_be_labels)
    else:
        if may_be_labels and _has_labels(corpora["train"]):
            corpora = _as_labels(corpora)
        approach = _new_approach(corpora, family, usual, recipe, device, folds)

    corpora, folds = approach.corpora, None if approach.folds == 1 else approach.folds
    if approach.one_pass or folds:
        splits = {"test": corpora["train"]}
    else:
        splits = make_splits(corpora, usual, begun)
    if extra is not None:
        splits["extra"] = extra_targets(extra, splits)
    config = _whole_config(recipe, usual, approach.chosen, splits)
    if begun:
        settings = resumed_settings(config.model_dump(), read_config(begun).model_dump())
        config = type(config)(**settings)
    return Plan(
        splits,
        config.pinned(),
        device,
        folds=folds,
        one_pass=approach.one_pass,
        notices=_notices_about(corpora),
        choices=recipe.choices,
        trial=approach.chosen.trial,
    )


def _begun_folder(resumed: Path | None) -> Path | None:
    folders = (partial_folder(resumed), resumed) if resumed else ()
    return next((folder for folder in folders if (folder / MANIFEST).exists()), None)


def _new_approach(
    corpora: Mapping[str, Corpus],
    family: Planner,
    usual: Config,
    recipe: Recipe,
    device: torch.device,
    folds: int | None,
) -> _Approach:
    """Have the family choose its models, without the test split. Then choose how to hold out."""
    splits = make_splits(corpora, usual, None)
    is_small = splits.pop("test").profile.usable_pairs < FEW_TEST_PAIRS
    chosen = family.choose(Plan(splits, usual, device, choices=recipe.choices))
    if folds is not None or len(corpora) > 1 or not _can_fold(corpora["train"]):
        return _Approach(corpora, chosen, folds)
    if _suits_one_pass(corpora["train"], chosen, is_small):
        return _Approach(corpora, chosen, None, one_pass=True)
    return _Approach(corpora, chosen, chosen.small_corpus_folds if is_small else None)


def _begun_approach(
    corpora: Mapping[str, Corpus], begun: Manifest, folds: int | None, may_be_labels: bool
) -> _Approach:
    """Whatever the user has left open is as it was."""
    if may_be_labels and begun.question.labels:
        corpora = _as_labels(corpora)
    one_pass = begun.one_pass and folds is None and len(corpora) == 1
    return _Approach(corpora, Chosen({}), folds or begun.folds, one_pass)


def _as_labels(corpora: Mapping[str, Corpus]) -> dict[str, Corpus]:
    return {name: corpus.as_labels() for name, corpus in corpora.items()}


def _whole_config(
    recipe: Recipe, usual: Config, chosen: Chosen, splits: Mapping[str, Corpus]
) -> Config:
    """Return the recipe's settings for a corpus of this size, with what the family has chosen."""
    if "family" in chosen.settings:
        return find_family(chosen.settings["family"]).config_type(**chosen.settings)
    trained_on = splits["train" if "train" in splits else "test"]
    characters, source_characters = _distinct_characters(trained_on, usual)
    if "extra" in splits:
        characters += _distinct_characters(splits["extra"], usual)[0]
    has_labels = trained_on.profile.options.labels
    config = recipe.config_for(characters, source_characters, labels=has_labels)
    return config.model_copy(update=chosen.settings).planned()


def _notices_about(corpora: Mapping[str, Corpus]) -> tuple[Notice, ...]:
    notices = [notice for corpus in corpora.values() for notice in corpus.notices]
    if corpora["train"].profile.options.labels:
        notices += about_stray_labels(count_labels(corpora["train"]))
    return tuple(notices)


def _usual_config(recipe: Recipe, begun: Path | None) -> Config:
    """Return the config before the corpus's size is known."""
    try:
        return recipe.config_for(0)
    except TextmiError as error:
        if not begun:
            raise
        raise TextmiError(
            f"Cannot resume {begun}, whose family is {read_config(begun).family}. {error} Drop "
            f"that, or start again with {option('overwrite', True)}."
        ) from None


def _without_huge_rows(corpus: Corpus, config: Config) -> Corpus:
    """Skip the rows that are far over the length limit now, so that they sway no vocabulary."""
    is_huge = _longest_side(corpus) > MAX_CHARACTERS_A_TOKEN * config.length_limit
    is_huge &= corpus.profile.usable
    if not 0 < is_huge.sum() < corpus.profile.usable_pairs:
        return corpus
    return corpus.with_skips(is_huge, "too_long")


def _longest_side(corpus: Corpus) -> NDArray[np.uint32]:
    return np.maximum(corpus.profile.target_characters, corpus.profile.read_characters)


def _has_labels(corpus: Corpus) -> bool:
    """Whether it has few targets. Over a stray few that occur once are a sign of more to come."""
    profile = corpus.profile
    most = min(MAX_GUESSED_LABELS, profile.usable_pairs / MIN_PAIRS_A_LABEL)
    most_strays = min(MAX_GUESSED_LABELS, max(1, STRAY_LABELS_SHARE * profile.usable_pairs))
    if len(np.unique(profile.text_keys["target"][profile.usable])) > most + most_strays:
        return False
    spellings = Counter(example.target for example in corpus.examples())  # keys ignore the form
    strays = sum(count == 1 for count in spellings.values())
    return strays <= most_strays and 1 < len(spellings) - strays <= most


def _suits_one_pass(corpus: Corpus, chosen: Chosen, is_small: bool) -> bool:
    profile = corpus.profile
    sizes = 2 * profile.target_characters.astype(np.int64) + profile.read_characters
    is_cheap = sizes[profile.usable].sum() <= chosen.one_pass_characters
    return chosen.one_pass_characters > 0 and bool(is_small or is_cheap)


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


def _distinct_characters(corpus: Corpus, config: Config) -> tuple[int, int]:
    """Return the size of its targets, and of its other texts.

    Duplicates add none, and nor do rows that are probably over the length limit.
    """
    profile = corpus.profile
    rows = profile.usable & (profile.earlier_copies == 0)
    fitting = rows & (_longest_side(corpus) <= USUAL_CHARACTERS_A_TOKEN * config.length_limit)
    rows = fitting if 2 * fitting.sum() > rows.sum() else rows
    return int(profile.target_characters[rows].sum()), int(profile.read_characters[rows].sum())
