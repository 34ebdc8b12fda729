"""One training of a run, as it is stored: a q(X) and a q(X|Y), from one seed and one fold."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from safetensors.numpy import load_file

from textmi.errors import TextmiError
from textmi.models import find_family
from textmi.runs.folder import (
    HISTORY,
    MANIFEST,
    SEEN,
    Split,
    read_as,
    read_config,
    read_manifest,
    reading,
)
from textmi.runs.legacy.folders import scores_in_fp32, upgrade_seen
from textmi.scorer import BF16_MARK, ROLES, Example, History, Scorer, ScorerInfo, TokenBits
from textmi.training.devices import few_threads_beside, has_bf16
from textmi.training.ranks import DistributedScorer

_LEARNED_FROM: tuple[Split, ...] = ("train", "valid", "extra")
_EPOCH_KEYS = {"epoch", *(f"{part}_{role}_bits" for part in ("train", "valid") for role in ROLES)}


class Training:
    """A scorer that loads its models when it first has a pair to score.

    `fold` is the one that it held out. A run without folds has only fold 0, its test split.
    """

    def __init__(
        self, folder: Path, device: torch.device, fold: int = 0, fp32: bool = False
    ) -> None:
        self.folder, self.device, self.fold = folder, device, fold
        self.manifest = read_manifest(folder)
        self.config = read_config(folder)
        # It is settled here, so that the signature holds for every worker that scores.
        self._fp32 = fp32 or scores_in_fp32(self.manifest.format_version) or not has_bf16(device)

    def __getstate__(self) -> dict[str, Any]:
        """Wherever it is sent, it reads its own weights and hashes."""
        return {name: value for name, value in vars(self).items() if name not in ("models", "seen")}

    def verify_files(self) -> None:
        self.manifest.verify_files(self.folder)

    @property
    def history(self) -> History:
        epochs = read_as(History, self.folder / HISTORY)
        with reading(self.folder / HISTORY):
            if missing := {key for epoch in epochs for key in _EPOCH_KEYS - epoch.keys()}:
                raise ValueError(f"an epoch has no {min(missing)}")
        return epochs

    @cached_property
    def models(self) -> Scorer:
        """The family's own scorer, with whatever else that can do, such as translating."""
        _check_not_replaced(self.folder, self.manifest.sha256)
        self.verify_files()
        family = find_family(self.config.family, self.manifest.question.labels)
        config = self.config.in_fp32() if self._fp32 else self.config
        with reading(self.folder / MANIFEST):
            return family.load(self.folder, config, self.device)

    @cached_property
    def seen(self) -> dict[str, NDArray[Any]]:
        _check_not_replaced(self.folder, self.manifest.sha256)
        with reading(self.folder / SEEN) as path:
            return upgrade_seen(load_file(path))

    @property
    def info(self) -> ScorerInfo:
        manifest = self.manifest
        of_models = manifest.models or self.models.info
        return ScorerInfo(
            signature=self._signature(of_models.signature, of_models.may_round),
            max_sequence_bits=of_models.max_sequence_bits,
            seen=self.seen,
            familiar_bits_per_character=manifest.familiar_bits_per_character,
            notices=(*of_models.notices, *manifest.notices),
            labels=of_models.labels,
            members=of_models.members,
        )

    def _signature(self, of_models: str, may_round: bool) -> str:
        manifest = self.manifest
        parts = [f"recipe:{self.config.recipe}-{manifest.settings_hash}", of_models]
        if may_round and not self._fp32:
            parts.append(BF16_MARK)
        if manifest.one_pass:
            parts.append(f"one-pass:{manifest.data['test']}")
        parts += [
            f"{name}:{manifest.data[name]}" for name in _LEARNED_FROM if name in manifest.data
        ]
        return "|".join([*parts, f"seed:{self.config.seed}"])

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        reopen = partial(_load_models, self.folder, self.manifest.sha256, self._fp32)
        with few_threads_beside(self.device):
            return DistributedScorer(self.models, reopen, self.device).token_bits(examples)


def _load_models(folder: Path, sha256: dict[str, str], fp32: bool, device: torch.device) -> Scorer:
    _check_not_replaced(folder, sha256)
    return Training(folder, device, fp32=fp32).models


def _check_not_replaced(folder: Path, sha256: dict[str, str]) -> None:
    if not folder.exists():
        raise TextmiError(f"{folder} has been moved or deleted since it was loaded. Load it again.")
    if read_manifest(folder).sha256 != sha256:
        raise TextmiError(f"{folder} has been replaced since it was loaded. Load it again.")
