"""Several models in one run. Each role mixes their chances for every token."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, TypeAdapter, model_validator

from textmi.errors import TextmiError
from textmi.io.files import write_json
from textmi.models import find_family
from textmi.models.family import LABELS, MEMBERS, Fitted, Plan
from textmi.scorer import ROLES, Example, MemberInfo, Scorer, ScorerInfo, TokenBits, Translator
from textmi.training.config import Characters, Config, Step

WEIGHING_PAIRS, WEIGHING_ROUNDS = 5000, 200
_SHARES = "shares.json"
_TOKEN_KEYS = ["tokens", "target_vocabulary", "base", "template", "whole_text"]
_TOKEN_KEYS += ["source_language", "target_language"]


class MixtureConfig(Config):
    members: list[dict[str, Any]] = Field(min_length=2, max_length=32)
    """Each is a whole config. Its seed is this one's, plus its place."""

    @model_validator(mode="after")
    def _check_tokens(self) -> Self:
        for key in _TOKEN_KEYS:
            if len({member.get(key) for member in self.members}) > 1:
                raise ValueError(f"members are mixed token by token, so must agree on {key}")
        return self

    def member_configs(self) -> list[Config]:
        return [
            find_family(member.get("family")).config_type(
                **member | {"seed": (self.seed + place) % 2**32}
            )
            for place, member in enumerate(self.members)
        ]

    @property
    def length_limit(self) -> int:
        return self.member_configs()[0].length_limit

    def pinned(self) -> Self:
        members = [member.pinned().model_dump(exclude={"seed"}) for member in self.member_configs()]
        return self.model_copy(update={"members": members})

    def in_fp32(self) -> Self:
        members = [
            member.in_fp32().model_dump(exclude={"seed"}) for member in self.member_configs()
        ]
        return self.model_copy(update={"members": members})

    def steps(self, train: Characters, valid: Characters, test: Characters) -> list[Step]:
        return [step for own in self.member_configs() for step in own.steps(train, valid, test)]

    def modelling_choices(self) -> dict[str, object]:
        choices = super().modelling_choices() | {"members": len(self.members)}
        for place, member in enumerate(self.member_configs(), 1):
            choices |= {f"member {place}'s {k}": v for k, v in member.modelling_choices().items()}
        return choices


@dataclass(frozen=True)
class Mixed:
    members: Sequence[Scorer]
    shares: Mapping[str, Sequence[float]]
    """By role, then by member."""
    names: Sequence[str]

    @property
    def info(self) -> ScorerInfo:
        members = map(MemberInfo, self.names, *(self.shares[role] for role in ROLES))
        may_round = any(member.info.may_round for member in self.members)
        return replace(self.members[0].info, members=(*members,), may_round=may_round)

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        return [None if parts is None else self._mixed(parts) for parts in self.by_member(examples)]

    def by_member(self, examples: Sequence[Example]) -> list[Sequence[TokenBits] | None]:
        """For each example, every member's bits; or None if any cannot score it."""
        found = zip(*(member.token_bits(examples) for member in self.members), strict=True)
        return [[bits for bits in parts if bits] if all(parts) else None for parts in found]

    def _mixed(self, parts: Sequence[TokenBits]) -> TokenBits:
        marginal, conditional = (
            -np.logaddexp2.reduce(np.log2(self.shares[role])[:, None] - _costs(parts, role))
            for role in ROLES
        )
        totals = [bits.total_bits for bits in parts]
        return replace(
            parts[0], marginal=marginal, conditional=conditional, total_bits_by_member=totals
        )

    def translate(self, examples: Sequence[Example], beam: int) -> list[str | None]:
        """By the member that q(X|Y) trusts most."""
        chosen = self.members[int(np.argmax(self.shares[ROLES[1]]))]
        if not isinstance(chosen, Translator):
            raise TextmiError("This mixture's models cannot translate. Use another run.")
        return chosen.translate(examples, beam)


def _costs(parts: Sequence[TokenBits], role: str) -> NDArray[np.float64]:
    """(members, tokens)"""
    return np.array([getattr(bits, role) for bits in parts])


def best_shares(bits: NDArray[np.float64]) -> list[float]:
    """The weights under which (members, tokens) costs mix to the least, by EM."""
    chances, shares = np.exp2(bits.min(0) - bits), np.full(len(bits), 1 / len(bits))
    for _ in range(WEIGHING_ROUNDS):
        # One more token for each member, so that no share falls to zero.
        counts = shares * (chances / (shares @ chances)).sum(1) + 1
        shares = counts / counts.sum()
    return shares.tolist()


class Mixture:
    config_type = MixtureConfig

    def fit(self, plan: Plan[MixtureConfig], folder: Path) -> Fitted:
        parts = []
        for its_plan, own in member_plans(plan, folder):
            if plan.has_labels:
                shutil.copyfile(folder / LABELS, own / LABELS)
            parts.append(find_family(its_plan.config.family).fit(its_plan, own))
        write_json(folder / _SHARES, self._weigh(plan, folder))
        whole = together(parts)
        return replace(
            whole,
            files=[folder / _SHARES, *whole.files, *folder.glob(f"{MEMBERS}/*/{LABELS}")],
            description="a mixture, token by token with weights from validation data, of: "
            + "; ".join(part.description for part in parts),
        )

    def _weigh(self, plan: Plan[MixtureConfig], folder: Path) -> dict[str, list[float]]:
        examples = [*plan.splits["valid"].sample(WEIGHING_PAIRS).examples()]
        unweighed = Mixed(self._members(folder, plan.config, plan.device), {}, ())
        found = [parts for parts in unweighed.by_member(examples) if parts]
        return {role: best_shares(np.hstack([_costs(p, role) for p in found])) for role in ROLES}

    def load(self, folder: Path, config: MixtureConfig, device: torch.device) -> Mixed:
        shares = TypeAdapter(dict[str, list[float]]).validate_json((folder / _SHARES).read_bytes())
        return Mixed(
            self._members(folder, config, device), shares, [own["recipe"] for own in config.members]
        )

    def _members(self, folder: Path, config: MixtureConfig, device: torch.device) -> list[Scorer]:
        return [
            find_family(member.family).load(member_folder(folder, place), member, device)
            for place, member in enumerate(config.member_configs())
        ]


MIXTURE = Mixture()


def member_folder(folder: Path, place: int) -> Path:
    return folder / MEMBERS / str(place + 1)


def member_plans(plan: Plan[Any], folder: Path) -> Iterator[tuple[Plan[Any], Path]]:
    """Each with its folder, which is made."""
    configs = plan.config.member_configs()
    for place, config in enumerate(configs):
        (own := member_folder(folder, place)).mkdir(parents=True, exist_ok=True)
        label = plan.label + f", member {place + 1} of {len(configs)}" * (len(configs) > 1)
        control_of = plan.control_of and member_folder(plan.control_of, place)
        yield replace(plan, config=config, label=label, control_of=control_of), own


def together(parts: Sequence[Fitted]) -> Fitted:
    epochs = (epoch for part in parts for epoch in part.history)
    return Fitted(
        [path for part in parts for path in part.files],
        [epoch | {"epoch": number} for number, epoch in enumerate(epochs, 1)],
        sum(part.resumed_from_step for part in parts),
        max(part.too_long_training_pairs for part in parts),
        [*dict.fromkeys(notice for part in parts for notice in part.notices)],
        path=" and ".join(dict.fromkeys(part.path for part in parts)),
    )
