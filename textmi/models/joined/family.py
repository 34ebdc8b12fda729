"""Fitting and loading joined roles. Each role gets the same pairs, steps and kinds of model."""

import filecmp
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file

from textmi.data.corpus import Corpus
from textmi.models import find_family
from textmi.models.family import (
    MEMBERS,
    Chosen,
    Fitted,
    Plan,
    real_marginal,
    tokenise_splits,
    weights_path,
)
from textmi.models.joined.budget import fitting_pairs, tuning_splits
from textmi.models.joined.config import JoinedConfig
from textmi.models.joined.join import Join
from textmi.models.joined.planning import choose_models
from textmi.models.joined.role import JoinedRole
from textmi.models.joined.scorer import JoinedScorer
from textmi.models.joined.tokens import JoinedItem, JoinedTokens, Shortened
from textmi.models.mixture import member_folder, member_plans, together
from textmi.models.pretrained.adapters import shared_base
from textmi.models.pretrained.tuning import TUNING, tuned_costs
from textmi.models.seq2seq.copy_fitting import new_head, sample_for_heads
from textmi.models.seq2seq.copy_head import fit_head
from textmi.models.seq2seq.family import Seq2SeqFamily
from textmi.scorer import CONDITIONAL, MARGINAL, ROLES
from textmi.training.tensors import prefixed, save_tensors, under

FITTING_CHARACTERS = 80_000
"""Of validation targets. Every model's chances for all their tokens are held in memory."""
JOIN_CELLS = 60_000_000
"""Of those chances, what the join's few weights are fitted on."""
_JOIN, _HEAD = "join/", "copying/"


class Joined:
    config_type = JoinedConfig

    def choose(self, plan: Plan[JoinedConfig]) -> Chosen:
        return choose_models(plan)

    def fit(self, plan: Plan[JoinedConfig], folder: Path) -> Fitted:
        config = plan.config
        base = shared_base(config.tuning_config(), plan.device)
        if not all(path.exists() for path in JoinedTokens.paths(folder)):
            if plan.control_of:
                JoinedTokens.load(base, config, plan.control_of).save(folder)
            else:
                JoinedTokens.learn(base, config, plan.splits["train"]).save(folder)
        tokens, parts = JoinedTokens.load(base, config, folder), []
        for its_plan, own in member_plans(plan, folder):
            too_long = tokenise_splits(its_plan, own, tokens.for_scratch, tokens.max_tokens)
            fitted = _family(its_plan.config).fit_networks(its_plan, own, tokens.sizes)
            parts.append(replace(fitted, too_long_training_pairs=too_long))
        history = together(parts).history
        splits = tuning_splits(plan.splits, tokens.framing, config.tuning_tokens)
        tuning: Plan[Any] = replace(
            plan,
            config=config.tuning_config(),  # type: ignore[arg-type]
            splits=splits,
            label=f"{plan.label}, tuning",
            control_of=plan.control_of and _tuned_folder(plan.control_of),
        )
        tuned = TUNING.tune(tuning, _tuned_folder(folder), Shortened(tokens.framing))
        whole = together([tuned, *parts])
        bits_per_character = _fit_joins(_untaught(folder, config, tokens), plan, folder)
        own_files = *JoinedTokens.paths(folder), *(weights_path(folder, role) for role in ROLES)
        return replace(
            whole,
            files=[*whole.files, *own_files],
            history=history,
            description=f"{tuned.description} on {splits['train'].profile.usable_pairs:,} of the "
            "pairs, joined at every token, with copying and with weights from validation data, to "
            + " and ".join(part.description for part in parts),
            valid_bits_per_character=bits_per_character,
        )

    def load(self, folder: Path, config: JoinedConfig, device: torch.device) -> JoinedScorer:
        tokens = JoinedTokens.load(shared_base(config.tuning_config(), device), config, folder)
        scorer = _untaught(folder, config, tokens)
        for name, role in zip(ROLES, (scorer.marginal, scorer.conditional), strict=True):
            stored = load_file(weights_path(folder, name))
            role.join.load_state_dict(under(_JOIN, stored))
            role.head.load_state_dict(under(_HEAD, stored))
        return scorer


JOINED = Joined()


def _family(config: Any) -> Seq2SeqFamily[Any]:
    family = find_family(config.family)
    assert isinstance(family, Seq2SeqFamily)
    return family


def _tuned_folder(folder: Path) -> Path:
    return folder / MEMBERS / "base"


def _untaught(folder: Path, config: JoinedConfig, tokens: JoinedTokens) -> JoinedScorer:
    """The trained models, with joins and heads that have yet to be fitted or loaded."""
    device, rare, log_shares = (
        tokens.base.network.device,
        tokens.sizes[0] - 1,
        tokens.log_frequencies,
    )
    of_classes = torch.cat([log_shares[:rare], log_shares[rare:].logsumexp(0, keepdim=True)])
    members = [
        _family(own).load_roles(member_folder(folder, place), own, tokens.sizes, device)
        for place, own in enumerate(config.scratch_configs())
    ]

    def role(name: str) -> JoinedRole:
        scratch = [own[name] for own in members]
        contrasts = [own[MARGINAL] for own in members if name == CONDITIONAL]
        join = Join(1 + len(scratch), len(contrasts), of_classes)
        head = new_head(scratch[0].reads_source, len(log_shares), config.seed)
        head.log_frequencies.copy_(log_shares)
        tuned = load_file(weights_path(_tuned_folder(folder), name))
        base = tuned_costs(tokens.base, tuned, config.tuning_config().precision)
        return JoinedRole(tokens, base, scratch, contrasts, join.to(device), head.to(device))

    names = [Path(config.base).name, *(member["recipe"] for member in config.members)]
    return JoinedScorer(role(MARGINAL), role(CONDITIONAL), names)


def _fit_joins(scorer: JoinedScorer, plan: Plan[JoinedConfig], folder: Path) -> float | None:
    """Fits and saves each role's join and head, on validation pairs.

    Returns what those targets cost q(X) in bits a character, unless q(X) is the real run's.
    """
    tokens, valid = scorer.marginal.tokens, plan.splits["valid"]
    examples, kept_back = sample_for_heads(valid, _characters(valid, tokens, plan.config))
    rows, _, alone, informed = zip(*tokens.items(examples), strict=True)

    def fit_and_save(name: str, role: JoinedRole, items: Sequence[JoinedItem]) -> float:
        nats = _fit_role(role, items, kept_back[list(rows)], plan.config.seed)
        weights = prefixed(_JOIN, role.join.state_dict()) | prefixed(_HEAD, role.head.state_dict())
        save_tensors(weights_path(folder, name), weights)
        return nats

    fit_and_save(CONDITIONAL, scorer.conditional, informed)
    if (marginal := real_marginal(plan)) and _has_real_members(plan, folder):
        save_tensors(weights_path(folder, MARGINAL), marginal)
        return None
    nats = fit_and_save(MARGINAL, scorer.marginal, alone)
    return nats / math.log(2) / sum(len(examples[row].target) for row in rows)


def _has_real_members(plan: Plan[JoinedConfig], folder: Path) -> bool:
    """Says whether every scratch q(X) of this control is the real run's."""
    return all(
        member.control_of
        and filecmp.cmp(weights_path(path, MARGINAL), weights_path(member.control_of, MARGINAL))
        for member, path in member_plans(plan, folder)
    )


def _characters(valid: Corpus, tokens: JoinedTokens, config: JoinedConfig) -> float:
    mean_characters = valid.profile.target_characters[valid.profile.usable].mean()
    pairs = fitting_pairs(valid, tokens.framing, config.tuning_tokens)
    return min(FITTING_CHARACTERS, float(pairs * mean_characters))


def _fit_role(
    role: JoinedRole, items: Sequence[JoinedItem], kept_back: NDArray[np.bool_], seed: int
) -> float:
    """The base reads each pair once, for the join and for the head. Returns the targets' nats."""
    found: dict[bool, list[Any]] = {False: [], True: []}
    for is_check, own in found.items():
        chosen = [items[n] for n in np.flatnonzero(kept_back == is_check).tolist()]
        own += (each._replace(experts=each.experts.half()) for each in role.opinions(chosen))
    every = [*found[False], *found[True]]
    stride = 1 + sum(each.experts.numel() for each in every) // JOIN_CELLS
    role.join.fit(
        torch.cat([each.experts[::stride].float() for each in every]),
        torch.cat([each.answers(each.classes)[::stride] for each in every]),
        torch.cat([each.places[::stride] for each in every]),
    )
    with torch.no_grad():
        lessons, checks = (
            [part for each in own for part in role.head.lessons(each.texts, each.log_q(role.join))]
            for own in found.values()
        )
    return fit_head(role.head.cpu(), lessons, checks, seed)
