"""Fitting, saving and loading for any pair of sequence-to-sequence networks."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load, load_file

from textmi.data.tokeniser import Sizes, Tokeniser
from textmi.models.family import (
    CHECKPOINT,
    SCRATCH,
    Fitted,
    Plan,
    read_tokens,
    real_marginal,
    tokenise_splits,
    weights_path,
)
from textmi.models.seq2seq.copy_fitting import fit_heads, new_head
from textmi.models.seq2seq.network import Seq2Seq, Seq2SeqConfig
from textmi.models.seq2seq.role import Role, scoring_batches
from textmi.models.seq2seq.scorer import Seq2SeqScorer
from textmi.scorer import CONDITIONAL, MARGINAL, ROLES
from textmi.training.batch import Batch
from textmi.training.devices import full_precision, has_bf16, is_accelerator
from textmi.training.feed import TrainingBatches
from textmi.training.learner import Learner
from textmi.training.loop import TrainedWeights, Trainer, train_to_best
from textmi.training.network import Speedups
from textmi.training.path_check import about_slower_paths
from textmi.training.ranks import divided_sum
from textmi.training.tensors import Weights, prefixed, save_tensors, under
from textmi.training.token_store import TokenisedSplit

ItsConfig = TypeVar("ItsConfig", bound=Seq2SeqConfig)
EARLY_PEAK_SHARE, LATE_PEAK_SHARE, MIN_SECOND_EPOCHS, MANY_COPIES = 0.6, 0.75, 2, 2.5
_HEAD, _GIVEN = "copying/", "reads_given"
"""Beside a network's weights: those of its copying head, and a mark that it was trained with Z."""
_SECOND_TRY = "second_try"
"""Beside q(X)'s weights, so that a control can give its q(X|Y) the same tries."""


class SecondTry(NamedTuple):
    epochs: int
    """There was no second try if this is 0."""
    copies: float


@dataclass
class Seq2SeqFamily(Generic[ItsConfig]):
    config_type: type[ItsConfig]
    network_type: Callable[[ItsConfig, int, int, bool, bool], Seq2Seq]
    """Takes the target's and the whole vocabulary's sizes, and whether it reads any text and Z."""
    description: str

    def fit(self, plan: Plan[ItsConfig], folder: Path) -> Fitted:
        config = plan.config
        tokeniser, too_long = tokenise(plan, folder)
        fitted = self.fit_networks(plan, folder, tokeniser.sizes)
        if config.copying:
            scorer, train = self.load(folder, config, plan.device), read_tokens(folder, "train")
            for role, head in fit_heads(scorer, plan.splits["valid"], train, config.seed).items():
                path = weights_path(folder, role)
                save_tensors(path, load(path.read_bytes()) | prefixed(_HEAD, head))
        return replace(
            fitted,
            files=[*fitted.files, *Tokeniser.paths(folder, config.tokens)],
            too_long_training_pairs=too_long,
            description=fitted.description + ", with copying" * config.copying,
        )

    def fit_networks(self, plan: Plan[ItsConfig], folder: Path, sizes: Sizes) -> Fitted:
        """Trains on the tokens that the folder holds, with no copying."""
        config, marginal = plan.config, _reusable_marginal(plan)
        roles = (CONDITIONAL,) if marginal else ROLES

        def train(config: ItsConfig, checkpoint: Path, label: str) -> TrainedWeights:
            build = partial(self.trainer, folder, config, sizes, roles=roles)
            return train_to_best(build, plan.device, checkpoint, label)

        trained = train(config, folder / CHECKPOINT, plan.label)
        if marginal:
            epochs, copies = marginal[_SECOND_TRY].tolist()
            second_try = SecondTry(int(epochs), copies)
        else:
            second_try = _second_try(
                config, trained, plan.splits["train"].profile.copies_a_rare_pair
            )
        if second_try.epochs:
            again = config.against_overfitting(*second_try)
            second = train(again, folder / SCRATCH / CHECKPOINT, f"{plan.label}, second try")
            trained = trained.followed_by(second)
        marks = {_GIVEN: torch.ones(1)} if plan.has_given else {}
        save_tensors(weights_path(folder, CONDITIONAL), trained.weights[CONDITIONAL] | marks)
        marks[_SECOND_TRY] = torch.tensor(second_try, dtype=torch.float64)
        save_tensors(weights_path(folder, MARGINAL), marginal or trained.weights[MARGINAL] | marks)
        counts = (sum(w.numel() for w in trained.weights[role].values()) for role in roles)
        sizes_phrase = " and ".join(f"{count:,}" for count in counts)
        return Fitted(
            [weights_path(folder, role) for role in ROLES],
            trained.history,
            trained.resumed_from_step,
            notices=[*about_slower_paths(trained.faults)],
            description=f"{self.description}, of width {config.width}, over {sizes[0]:,} target "
            f"{config.tokens} ({sizes_phrase} weights{', shared in training' * config.shared})",
            path=trained.path,
        )

    def load(self, folder: Path, config: ItsConfig, device: torch.device) -> Seq2SeqScorer:
        tokeniser = Tokeniser.load(folder, config.tokens)
        roles = self.load_roles(folder, config, tokeniser.sizes, device)
        return Seq2SeqScorer(tokeniser, roles[MARGINAL], roles[CONDITIONAL], config.max_tokens)

    def load_roles(
        self, folder: Path, config: ItsConfig, sizes: Sizes, device: torch.device
    ) -> dict[str, Role]:
        def role(name: str) -> Role:
            stored = load_file(weights_path(folder, name))
            has_given = _GIVEN in stored
            reads_source = has_given or name == CONDITIONAL
            network = self.network(config, *sizes, reads_source or config.shared, has_given)
            network.load_state_dict({key: stored[key] for key in network.state_dict()})
            head = None
            if copying := under(_HEAD, stored):
                head = new_head(reads_source, sizes[0], config.seed).to(device)
                head.load_state_dict(copying)
            network.to(device).requires_grad_(False)
            speed_up_scoring(network, reads_source)
            return Role(network, reads_source, head)

        return {name: role(name) for name in ROLES}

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
        folder: Path,
        config: ItsConfig,
        sizes: Sizes,
        device: torch.device,
        roles: Sequence[str] = ROLES,
    ) -> Trainer:
        """For the tokens that the folder holds."""
        train, valid = read_tokens(folder, "train"), read_tokens(folder, "valid")
        has_given = train.given_lengths is not None
        learners: list[Learner] = []
        networks: dict[str, Seq2Seq] = {}
        for its_roles in [tuple(roles)] if config.shared else [(role,) for role in roles]:
            reads_source = CONDITIONAL in its_roles or has_given
            network = self.network(config, *sizes, reads_source, has_given)
            if config.unigram_start:
                network.output_bias.data.copy_(train.log_frequencies(sizes[0]))
            learners.append(Learner(network.to(device), its_roles, config))
            networks |= dict.fromkeys(its_roles, network)

        def valid_bits(role: str) -> float:
            return mean_bits(networks[role], valid, role)

        return Trainer(learners, TrainingBatches(train, config, device), valid_bits, config)


def _reusable_marginal(plan: Plan[ItsConfig]) -> Weights | None:
    """A shared network's q(X) changes with the sources, so a control trains it again."""
    weights = None if plan.config.shared else real_marginal(plan)
    return weights if weights and _SECOND_TRY in weights else None


def _second_try(config: Seq2SeqConfig, first: TrainedWeights, copies: float) -> SecondTry:
    """A role that peaked early was kept before its learning rate fell, far from its best.

    Repeated pairs let q(X|Y) overfit even while its validation loss still falls. After a later
    peak with no such pairs, fewer epochs would cost more than they save.
    """
    peak = max(MIN_SECOND_EPOCHS, min(first.best(role)[1] for role in ROLES))
    is_early = peak <= EARLY_PEAK_SHARE * config.epochs or copies >= MANY_COPIES
    epochs = min(peak, config.epochs) if is_early else config.epochs
    again = config.against_overfitting(epochs, copies)
    is_worth_it = is_early or peak <= LATE_PEAK_SHARE * config.epochs
    return SecondTry(epochs if config.second_try and is_worth_it and again != config else 0, copies)


@torch.no_grad()
@full_precision()
def mean_bits(network: Seq2Seq, split: TokenisedSplit, role: str) -> float:
    """The network's cross-entropy without copying, in bits a pair: the paper's SQXENT."""

    def nats(rows: NDArray[np.intp]) -> float:
        batch = split.batch(rows).to(network.embedding.device)
        read = batch if role == CONDITIONAL else batch.without_source()
        log_q = network.log_q(read or batch, bool(read), batch.target[..., None])[..., 0]
        return -float((log_q * batch.scored).cpu().double().sum())

    batches = scoring_batches(split.source_lengths, split.target_lengths, network)
    return divided_sum(nats, batches) / math.log(2) / len(split)


def speed_up_scoring(network: Seq2Seq, reads_source: bool) -> None:
    config, device = network.config, network.device
    may_fuse = config.gpu_path != "plain" or not is_accelerator(device)
    fused = may_fuse and _fused_path_agrees(network, reads_source)
    network.speedups = Speedups(fused, bf16=config.may_round and has_bf16(device))


@torch.no_grad()
@full_precision()
def _fused_path_agrees(network: Seq2Seq, reads_source: bool) -> bool:
    """Say whether the device's own kernels give the plain path's chances on a trial batch."""
    network.speedups = Speedups()
    texts = [[1, 2, 1, 2], [2]]
    batch = Batch.of(texts, texts).to(network.device)
    expected = network.log_q(batch, reads_source, batch.target[..., None])
    network.speedups = Speedups(fused=True)
    with suppress(Exception):  # drivers and kernels fail in many ways
        found = network.log_q(batch, reads_source, batch.target[..., None])
        return torch.allclose(found, expected, atol=1e-3)
    return False


def tokenise(plan: Plan[ItsConfig], folder: Path) -> tuple[Tokeniser, int]:
    """Into the folder, unless that is done. Also says how many training pairs are too long."""
    config = plan.config
    if not all(path.exists() for path in Tokeniser.paths(folder, config.tokens)):
        if plan.control_of:
            Tokeniser.load(plan.control_of, config.tokens).save(folder)
        else:
            sizes = config.source_vocabulary, config.target_vocabulary
            Tokeniser.learn(plan.splits["train"], config.tokens, *sizes).save(folder)
    tokeniser = Tokeniser.load(folder, config.tokens)
    encode = partial(tokeniser.encode_within, config.max_tokens)
    return tokeniser, tokenise_splits(plan, folder, encode, config.max_tokens)
