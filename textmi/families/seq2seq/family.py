"""Fitting, saving and loading for any pair of sequence-to-sequence networks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import torch
from safetensors.torch import load_file

from textmi.devices import process_rank, wait_for_processes
from textmi.errors import TextmiError, option
from textmi.families.seam import CHECKPOINT, SCRATCH, Fitted, Job
from textmi.families.seq2seq.config import Seq2SeqConfig
from textmi.families.seq2seq.network import Seq2Seq
from textmi.families.seq2seq.scorer import Seq2SeqScorer, mean_bits
from textmi.seam import CONDITIONAL, MARGINAL, ROLES
from textmi.tensors import save_tensors
from textmi.tokens.store import TokenisedSplit, write_tokens
from textmi.tokens.tokeniser import Tokeniser
from textmi.training.feed import Feed
from textmi.training.learner import Learner
from textmi.training.loop import Trainer, about_history

ItsConfig = TypeVar("ItsConfig", bound=Seq2SeqConfig)


@dataclass
class Seq2SeqFamily(Generic[ItsConfig]):
    config_type: type[ItsConfig]
    network_type: Callable[[ItsConfig, int, int, bool], Seq2Seq]
    """Takes the target's and the whole vocabulary's sizes, and whether it reads a source."""

    def fit(self, job: Job[ItsConfig], folder: Path) -> Fitted:
        config = job.config
        tokeniser, splits = tokenised(job, folder)
        trainer = self.trainer(splits["train"], splits["valid"], tokeniser, config, job.device)
        descent = trainer.fit(folder / CHECKPOINT, job.label)
        if process_rank() == 0:
            for role, weights in descent.weights.items():
                save_tensors(_weights_path(folder, role), weights)
        return Fitted(
            [*(_weights_path(folder, r) for r in ROLES), *Tokeniser.paths(folder, config.tokens)],
            descent.history,
            descent.resumed_from_step,
            job.usable_pairs("train") - len(splits["train"]),
            list(about_history(descent.history)),
        )

    def load(self, folder: Path, config: ItsConfig, device: torch.device) -> Seq2SeqScorer:
        tokeniser = Tokeniser.load(folder, config.tokens)

        def network(role: str) -> Seq2Seq:
            reads_source = config.shared or role == CONDITIONAL
            made = self.network(config, tokeniser.target_size, tokeniser.total_size, reads_source)
            made.load_state_dict(load_file(_weights_path(folder, role)))
            return made.to(device).requires_grad_(False)

        return Seq2SeqScorer(tokeniser, network(MARGINAL), network(CONDITIONAL), config.max_tokens)

    def network(
        self, config: ItsConfig, target_size: int, total_size: int, reads_source: bool
    ) -> Seq2Seq:
        """The first weights, which depend on the seed alone. The caller's random state is kept."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(config.seed)
            return self.network_type(config, target_size, total_size, reads_source)

    def trainer(
        self,
        train: TokenisedSplit,
        valid: TokenisedSplit,
        tokeniser: Tokeniser,
        config: ItsConfig,
        device: torch.device,
        roles: Sequence[str] = ROLES,
    ) -> Trainer:
        learners: list[Learner] = []
        networks: dict[str, Seq2Seq] = {}
        for its_roles in [tuple(roles)] if config.shared else [(role,) for role in roles]:
            sizes = tokeniser.target_size, tokeniser.total_size
            network = self.network(config, *sizes, CONDITIONAL in its_roles)
            if config.unigram_start:
                counts = train.target_counts(tokeniser.target_size) + 0.1
                network.output_bias.data.copy_(torch.from_numpy(np.log(counts / counts.sum())))
            learners.append(Learner(network.to(device), its_roles, config))
            networks |= dict.fromkeys(its_roles, network)

        def valid_bits(role: str) -> float:
            return mean_bits(networks[role], valid, role)

        return Trainer(learners, Feed(train, config, device), valid_bits, config)


def tokenised(job: Job[ItsConfig], folder: Path) -> tuple[Tokeniser, dict[str, TokenisedSplit]]:
    """Each split's tokens, from the folder if they are already there."""
    config = job.config
    paths = {name: folder / SCRATCH / f"{name}.arrow" for name in job.splits}
    if process_rank() == 0:
        (folder / SCRATCH).mkdir(parents=True, exist_ok=True)
        if not all(path.exists() for path in Tokeniser.paths(folder, config.tokens)):
            if job.control_of:
                Tokeniser.load(job.control_of, config.tokens).save(folder)
            else:
                Tokeniser.learn(job.splits["train"], config).save(folder)
        tokeniser = Tokeniser.load(folder, config.tokens)
        for name, corpus in job.splits.items():
            if not paths[name].exists():
                write_tokens(paths[name], corpus, tokeniser, config.max_tokens)
    wait_for_processes()
    splits = {name: TokenisedSplit(path) for name, path in paths.items()}
    for name, split in splits.items():
        if not len(split):
            raise TextmiError(
                f"Every pair of {job.splits[name].name} is over the limit of {config.max_tokens} "
                f"tokens. Raise max_tokens with {option('settings')}, or split the texts."
            )
    return Tokeniser.load(folder, config.tokens), splits


def _weights_path(folder: Path, role: str) -> Path:
    return folder / f"{role}.safetensors"
