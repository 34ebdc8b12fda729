"""Fitting, saving and loading for any pair of sequence-to-sequence networks."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

import torch
from safetensors.torch import load_file

from textmi.data.profile import survey
from textmi.data.tokeniser import Tokeniser
from textmi.models.family import CHECKPOINT, SCRATCH, Fitted, Job, tokenise_splits, weights_path
from textmi.models.seq2seq.copy_fitting import fit_heads, new_head
from textmi.models.seq2seq.network import Seq2Seq, Seq2SeqConfig
from textmi.models.seq2seq.role import Role, scoring_batches
from textmi.models.seq2seq.scorer import Seq2SeqScorer
from textmi.scorer import CONDITIONAL, MARGINAL, ROLES
from textmi.training.batch import Batch
from textmi.training.devices import (
    full_precision,
    is_accelerator,
    process_count,
    process_rank,
    sum_over_processes,
    wait_for_processes,
)
from textmi.training.feed import Feed
from textmi.training.learner import Learner
from textmi.training.loop import Descent, Trainer, about_training
from textmi.training.network import Speedups
from textmi.training.tensors import Weights, prefixed, save_tensors, under
from textmi.training.token_store import TokenisedSplit

ItsConfig = TypeVar("ItsConfig", bound=Seq2SeqConfig)
EARLY_PEAK_SHARE, MIN_SECOND_EPOCHS, MANY_COPIES = 0.6, 2, 2.5
_HEAD, _GIVEN = "copying/", "reads_given"
"""Beside a network's weights: those of its copying head, and a mark that it was trained with Z."""


@dataclass
class Seq2SeqFamily(Generic[ItsConfig]):
    config_type: type[ItsConfig]
    network_type: Callable[[ItsConfig, int, int, bool, bool], Seq2Seq]
    """Takes the target's and the whole vocabulary's sizes, and whether it reads any text and Z."""
    description: str

    def fit(self, job: Job[ItsConfig], folder: Path) -> Fitted:
        config = job.config
        tokeniser, splits = tokenised(job, folder)

        def descend(settings: ItsConfig, checkpoint: Path, label: str) -> Descent:
            train, valid = splits["train"], splits["valid"]
            return self.trainer(train, valid, tokeniser, settings, job.device).fit(
                checkpoint, label
            )

        descent = descend(config, folder / CHECKPOINT, job.label)
        notices = list(about_training(descent, config, job.choices))
        if config.second_try and (again := _second_try(job, descent)):
            second = descend(again, folder / SCRATCH / CHECKPOINT, f"{job.label}, second try")
            descent = descent.followed_by(second)
        if process_rank() == 0:
            marks = {_GIVEN: torch.ones(1)} if splits["train"].given_lengths is not None else {}
            weights = {role: descent.weights[role] | marks for role in ROLES}
            if config.copying:
                scorer = self._scorer(weights, tokeniser, config, job.device)
                heads = fit_heads(scorer, job.splits["valid"], splits["train"], config.seed)
                weights = {role: weights[role] | prefixed(_HEAD, heads[role]) for role in ROLES}
            for role in ROLES:
                save_tensors(weights_path(folder, role), weights[role])
        return Fitted(
            [*(weights_path(folder, r) for r in ROLES), *Tokeniser.paths(folder, config.tokens)],
            descent.history,
            descent.resumed_from_step,
            job.usable_pairs("train") + job.usable_pairs("extra") - len(splits["train"]),
            notices,
            self._describe(config, descent.weights, tokeniser),
            descent.path,
        )

    def load(self, folder: Path, config: ItsConfig, device: torch.device) -> Seq2SeqScorer:
        weights = {role: load_file(weights_path(folder, role)) for role in ROLES}
        return self._scorer(weights, Tokeniser.load(folder, config.tokens), config, device)

    def _scorer(
        self,
        weights: Mapping[str, Weights],
        tokeniser: Tokeniser,
        config: ItsConfig,
        device: torch.device,
    ) -> Seq2SeqScorer:
        has_given = _GIVEN in weights[MARGINAL]

        def role(name: str) -> Role:
            stored, reads_source = weights[name], has_given or name == CONDITIONAL
            sizes = tokeniser.target_size, tokeniser.total_size
            network = self.network(config, *sizes, reads_source or config.shared, has_given)
            network.load_state_dict({key: stored[key] for key in network.state_dict()})
            head = None
            if copying := under(_HEAD, stored):
                head = new_head(reads_source, tokeniser.target_size, config.seed).to(device)
                head.load_state_dict(copying)
            network.to(device).requires_grad_(False)
            if config.gpu_tuned or not is_accelerator(device):
                _speed_up_scoring(network, reads_source)
            return Role(network, reads_source, head)

        return Seq2SeqScorer(tokeniser, role(MARGINAL), role(CONDITIONAL), config.max_tokens)

    def _describe(
        self, config: ItsConfig, weights: Mapping[str, Weights], tokeniser: Tokeniser
    ) -> str:
        counts = [sum(tensor.numel() for tensor in weights[role].values()) for role in ROLES]
        return (
            f"{self.description}, of width {config.width}, over {tokeniser.target_size:,} target "
            f"{config.tokens}{', with copying' * config.copying} ({counts[0]:,} and {counts[1]:,} "
            f"weights{', shared in training' * config.shared})"
        )

    def network(
        self,
        config: ItsConfig,
        target_size: int,
        total_size: int,
        reads_source: bool,
        has_given: bool = False,
    ) -> Seq2Seq:
        """The first weights, which depend on the seed alone. The caller's random state is kept."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(config.seed)
            return self.network_type(config, target_size, total_size, reads_source, has_given)

    def trainer(
        self,
        train: TokenisedSplit,
        valid: TokenisedSplit,
        tokeniser: Tokeniser,
        config: ItsConfig,
        device: torch.device,
        roles: Sequence[str] = ROLES,
    ) -> Trainer:
        has_given = train.given_lengths is not None
        learners: list[Learner] = []
        networks: dict[str, Seq2Seq] = {}
        for its_roles in [tuple(roles)] if config.shared else [(role,) for role in roles]:
            reads_source = CONDITIONAL in its_roles or has_given
            network = self.network(
                config, tokeniser.target_size, tokeniser.total_size, reads_source, has_given
            )
            if config.unigram_start:
                network.output_bias.data.copy_(train.log_frequencies(tokeniser.target_size))
            learners.append(Learner(network.to(device), its_roles, config))
            networks |= dict.fromkeys(its_roles, network)

        def valid_bits(role: str) -> float:
            return mean_bits(networks[role], valid, role)

        return Trainer(learners, Feed(train, config, device), valid_bits, config)


def _second_try(job: Job[ItsConfig], first: Descent) -> ItsConfig | None:
    """A role that peaked early was kept before its learning rate fell, far from its best.

    Repeated pairs let q(X|Y) overfit even while its validation loss still falls.
    """
    config, copies = job.config, survey(job.splits["train"]).copies_a_pair
    epochs = max(MIN_SECOND_EPOCHS, min(first.best(role)[1] for role in ROLES))
    again = config.against_overfitting(min(epochs, config.epochs), copies)
    is_worth_it = epochs <= EARLY_PEAK_SHARE * config.epochs or copies >= MANY_COPIES
    return again if is_worth_it and again != config else None


@torch.no_grad()
@full_precision()
def mean_bits(network: Seq2Seq, split: TokenisedSplit, role: str) -> float:
    """SQXENT of the network alone: the split's negative log-likelihood over its sequences."""
    nats, batches = 0.0, scoring_batches(split.source_lengths, split.target_lengths, network)
    for rows in batches[process_rank() :: process_count()]:
        batch = split.batch(rows).to(network.embedding.device)
        read = batch if role == CONDITIONAL else batch.without_source()
        log_q = network.log_q(read or batch, bool(read), batch.target[..., None])[..., 0]
        nats -= float((log_q * batch.scored).cpu().double().sum())
    return sum_over_processes(nats)[0] / math.log(2) / len(split)


@torch.no_grad()
@full_precision()
def _speed_up_scoring(network: Seq2Seq, reads_source: bool) -> None:
    """By the device's own kernels, if on a trial batch they agree with the plain path."""
    texts = [[1, 2, 1, 2], [2]]
    batch = Batch.of(texts, texts).to(network.device)
    expected = network.log_q(batch, reads_source, batch.target[..., None])
    network.speedups, agrees = Speedups(fused=True), False
    with suppress(Exception):  # drivers and kernels fail in many ways
        found = network.log_q(batch, reads_source, batch.target[..., None])
        agrees = torch.allclose(found, expected, atol=1e-3)
    network.speedups = Speedups(fused=agrees)


def tokenised(job: Job[ItsConfig], folder: Path) -> tuple[Tokeniser, dict[str, TokenisedSplit]]:
    """Each split's tokens, from the folder if they are already there."""
    config = job.config
    paths = Tokeniser.paths(folder, config.tokens)
    if process_rank() == 0 and not all(path.exists() for path in paths):
        folder.mkdir(parents=True, exist_ok=True)
        if job.control_of:
            Tokeniser.load(job.control_of, config.tokens).save(folder)
        else:
            Tokeniser.learn(job.splits["train"], config).save(folder)
    wait_for_processes()
    tokeniser = Tokeniser.load(folder, config.tokens)
    encode = partial(tokeniser.encode_within, config.max_tokens)
    return tokeniser, tokenise_splits(job, folder, encode, config.max_tokens)
