"""A run folder's models, behind the seam."""

import json
import math
from hashlib import blake2b
from pathlib import Path

import torch
from safetensors import numpy as stored_arrays
from safetensors.torch import load_file

from textmi.config import Config
from textmi.errors import TextmiError
from textmi.model.reference import Network
from textmi.model.scorer import LSTMScorer
from textmi.runs import manifest as layout
from textmi.runs.staging import partial_folder
from textmi.seam import Background
from textmi.tokens.tokeniser import Tokeniser
from textmi.training.learner import CONDITIONAL, MARGINAL, ROLES, new_network


def check_is_run(folder: Path) -> None:
    if (folder / layout.MANIFEST).exists() or layout.weights_path(folder, MARGINAL).exists():
        return
    if partial_folder(folder).exists():
        raise TextmiError(f"{folder} has not finished training. Run `textmi train` with --resume.")
    problem = f"it has no {layout.MANIFEST}" if folder.exists() else "it does not exist"
    raise TextmiError(f"{folder} is not a run: {problem}. Give a folder that `textmi train` wrote.")


def scoring_files(folder: Path, config: Config) -> list[Path]:
    weights = (layout.weights_path(folder, role) for role in ROLES)
    return [*weights, *Tokeniser.paths(folder, config.tokens), folder / layout.SEEN]


def open_scorer(folder: Path, device: torch.device) -> LSTMScorer:
    check_is_run(folder)
    manifest, config = layout.read_manifest(folder), layout.read_config(folder)
    layout.verify_files(folder, manifest, scoring_files(folder, config))
    with layout.reading(folder / layout.CONFIG):
        if settings_hash(config) != manifest.settings_hash:
            raise ValueError("its settings are not those that the run was trained with")
    tokeniser = Tokeniser.load(folder, config.tokens)

    def network(role: str) -> Network:
        reads_source = CONDITIONAL if config.shared else role
        made = new_network(config, tokeniser.target_size, tokeniser.total_size, reads_source)
        with layout.reading(layout.weights_path(folder, role)) as path:
            made.load_state_dict(load_file(path))
        return made.to(device).requires_grad_(False)

    background = Background(
        signature=(
            f"recipe:{config.recipe}-{manifest.settings_hash}|tokens:{tokeniser.signature}"
            f"|train:{manifest.data['train']}|valid:{manifest.data['valid']}|seed:{config.seed}"
        ),
        # The sequences of up to L tokens number less than 2 V^L.
        max_sequence_bits=1 + config.max_tokens * math.log2(tokeniser.target_size),
        trained_on=stored_arrays.load_file(folder / layout.SEEN)["pair_hashes"].view("<u8"),
        familiar_bits_per_character=manifest.familiar_bits_per_character,
        notices=tuple(manifest.notices),
    )
    return LSTMScorer(tokeniser, network(MARGINAL), network(CONDITIONAL), background)


def settings_hash(config: Config) -> str:
    """Keys at their defaults are left out, so that a new key changes no stored run's hash."""
    chosen = config.model_dump(
        exclude={"recipe", "checkpoint_seconds", "seed"}, exclude_defaults=True
    )
    return blake2b(json.dumps(chosen, sort_keys=True).encode(), digest_size=3).hexdigest()
