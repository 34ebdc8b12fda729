"""Fitting each role's copying head on validation pairs, where its network errs as it will later."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from textmi.data.corpus import Corpus, marking
from textmi.data.splitting import shuffle_keys
from textmi.models.seq2seq.copy_head import CopyHead, fit_head
from textmi.models.seq2seq.role import Item
from textmi.models.seq2seq.scorer import Seq2SeqScorer
from textmi.scorer import ROLES, Example
from textmi.training.tensors import Weights
from textmi.training.token_store import TokenisedSplit

MAX_CHARACTERS = 150_000
"""Of targets. Memory grows with it, and a head of a few hundred weights needs no more."""
CHECK_SHARE = 0.15
"""Of those pairs, kept back, to choose when to stop."""


def new_head(reads_source: bool, vocabulary: int, seed: int) -> CopyHead:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return CopyHead(reads_source, vocabulary)


def fit_heads(
    plain: Seq2SeqScorer, valid: Corpus, train: TokenisedSplit, seed: int
) -> dict[str, Weights]:
    """Both roles get the same pairs and the same number of steps."""
    size, roles = plain.tokeniser.target_size, []
    for role in (plain.marginal, plain.conditional):
        head = new_head(role.reads_source, size, seed)
        head.log_frequencies.copy_(train.log_frequencies(size))
        roles.append(replace(role, head=head.to(role.device)))
    scorer = replace(plain, marginal=roles[0], conditional=roles[1])
    examples, kept_back = sample_for_heads(valid, MAX_CHARACTERS)
    weights = {}
    for name, role, by_row in zip(ROLES, roles, scorer.items(examples), strict=True):
        checks: list[Item] = []
        items: list[Item] = []
        for row, item in by_row.items():
            (checks if kept_back[row] else items).append(item)
        lessons = list(role.lessons(items)), list(role.lessons(checks))
        assert role.head
        fit_head(role.head.cpu(), *lessons, seed)
        weights[name] = role.head.state_dict()
    return weights


def sample_for_heads(valid: Corpus, characters: float) -> tuple[list[Example], NDArray[np.bool_]]:
    """Some of the pairs, and which are kept back. Linked pairs stay on one side."""
    profile = valid.profile
    rows = np.flatnonzero(profile.usable)
    rows = rows[shuffle_keys(profile.groups.units[rows], 1).argsort(kind="stable")]
    sizes = profile.target_characters[rows]
    rows = rows[sizes.cumsum() - sizes < characters]
    chosen = marking(rows, len(valid))
    kept_back = np.isin(
        profile.groups.units, profile.groups.units[rows[: 1 + int(CHECK_SHARE * len(rows))]]
    )
    return [*valid.subset(chosen).examples()], kept_back[chosen]
