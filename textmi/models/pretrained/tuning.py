"""The family that fine-tunes each role from one pretrained model."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file

from textmi.data.tokeniser import Encoded
from textmi.data.vocabularies import END_ID
from textmi.models.family import (
    CHECKPOINT,
    Fitted,
    Plan,
    read_label_counts,
    read_tokens,
    real_marginal,
    tokenise_splits,
    weights_path,
)
from textmi.models.pretrained.adapters import (
    Adapter,
    Frequencies,
    TuningConfig,
    by_base_name,
    first_weights,
    items_of,
    shared_base,
)
from textmi.models.pretrained.base import Base
from textmi.models.pretrained.framing import (
    CausalFraming,
    EncoderDecoderFraming,
    Framing,
    LabelFraming,
)
from textmi.models.pretrained.packing import Item
from textmi.models.pretrained.piecewise import PiecewiseFraming, UntypedLabelFraming
from textmi.models.pretrained.reading import Costs, TargetCosts, both_roles
from textmi.models.pretrained.template import BARE, LABELLED
from textmi.scorer import CONDITIONAL, MARGINAL, ROLES, Example, ScorerInfo, TokenBits
from textmi.training.devices import full_precision, in_halves
from textmi.training.feed import TrainingBatches
from textmi.training.learner import Learner
from textmi.training.loop import Trainer, train_to_best
from textmi.training.path_check import about_slower_paths
from textmi.training.ranks import divided_sum
from textmi.training.temperature import fit_sharpness, sharpened
from textmi.training.tensors import Weights, save_tensors
from textmi.training.token_store import TokenisedSplit

VALID_CHUNK_PAIRS = 512


@dataclass(frozen=True)
class TunedScorer:
    base: Base
    framing: Framing
    roles: Sequence[Costs]
    max_tokens: int
    info: ScorerInfo

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        frames = [self.framing.frame(example) for example in examples]
        return both_roles(self.base, frames, self.max_tokens, *self.roles)


class Tuning:
    config_type = TuningConfig

    def fit(self, plan: Plan[TuningConfig], folder: Path) -> Fitted:
        labels = read_label_counts(folder)
        base = shared_base(plan.config, plan.device, len(labels), to_tune=True)
        return self.tune(plan, folder, _framing(base, plan.config, labels))

    def tune(self, plan: Plan[TuningConfig], folder: Path, framing: Framing) -> Fitted:
        config = plan.config
        base = shared_base(config, plan.device, len(read_label_counts(folder)), to_tune=True)
        too_long = _tokenise(plan, folder, base, framing)
        marginal = real_marginal(plan)
        roles = (CONDITIONAL,) if marginal else (CONDITIONAL, MARGINAL)
        build = _TrainerBuilder(folder, config, plan.has_given, roles)
        trained = train_to_best(build, plan.device, folder / CHECKPOINT, plan.label)
        save_tensors(weights_path(folder, MARGINAL), marginal or trained.weights[MARGINAL])
        save_tensors(weights_path(folder, CONDITIONAL), trained.weights[CONDITIONAL])
        how = f"by LoRA of rank {config.lora_rank}" if config.tuning == "lora" else "in full"
        count = sum(weight.numel() for weight in trained.weights[CONDITIONAL].values())
        return Fitted(
            [weights_path(folder, role) for role in ROLES],
            trained.history,
            trained.resumed_from_step,
            too_long,
            list(about_slower_paths(trained.faults)),
            f"{base.signature}, which may have seen public text in pretraining, fine-tuned {how} "
            f"({count:,} weights)",
            trained.path,
        )

    def load(self, folder: Path, config: TuningConfig, device: torch.device) -> TunedScorer:
        labels = read_label_counts(folder)
        base = shared_base(config, device, len(labels))
        stored = {role: load_file(weights_path(folder, role)) for role in ROLES}
        conditional = tuned_costs(base, stored[CONDITIONAL], config.precision)
        roles = [_marginal_costs(base, stored[MARGINAL], config.precision), conditional.bits]
        limit = min(config.max_tokens, base.max_tokens)
        return TunedScorer(base, _framing(base, config, labels), roles, limit, conditional.info)


TUNING = Tuning()


@dataclass(frozen=True)
class _TrainerBuilder:
    """Builds the trainer for the tokens that a folder holds."""

    folder: Path
    config: TuningConfig
    has_given: bool
    roles: Sequence[str]

    def __call__(self, device: torch.device) -> Trainer:
        config, labels = self.config, read_label_counts(self.folder)
        base = shared_base(config, device, len(labels), to_tune=True)
        first = first_weights(base, config)
        train, valid = read_tokens(self.folder, "train"), read_tokens(self.folder, "valid")
        networks: dict[str, Adapter | Frequencies] = {
            CONDITIONAL: Adapter(base, first, config.precision)
        }
        log_shares = np.log(np.array([*labels.values()]) / sum(labels.values()))
        if base.kind == "classifier" and not self.has_given:
            networks[MARGINAL] = Frequencies(torch.tensor(log_shares)).to(device)
        else:
            networks[MARGINAL] = Adapter(base, first, config.precision)

        def valid_bits(role: str) -> float:
            network, parts = networks[role], [*_items(valid, role)]
            if base.kind == "classifier":
                return _label_bits(network, [*chain(*parts)], log_shares)
            assert isinstance(network, Adapter)
            bits = network.reader.bits
            return divided_sum(lambda part: sum(map(np.sum, bits(part))), parts) / len(valid)

        rate = config.learning_rate * (config.lora_rate if config.tuning == "lora" else 1)
        paced = config.model_copy(update={"learning_rate": rate})
        learners = [Learner(networks[role], (role,), paced) for role in self.roles]
        # A step is packed on the host, so its batch stays there.
        batches = TrainingBatches(train, paced, torch.device("cpu"))
        return Trainer(learners, batches, valid_bits, paced)


def _framing(base: Base, config: TuningConfig, labels: Mapping[str, int]) -> Framing:
    if base.kind == "classifier":
        return (LabelFraming if config.whole_text else UntypedLabelFraming)(base, [*labels])
    is_causal = base.kind == "causal"
    # The model's own end token closes a target, so that line breaks stay what they are.
    template = config.template or (LABELLED.rstrip() if is_causal else BARE)
    if not config.whole_text:
        return PiecewiseFraming(base, template)
    return (CausalFraming if is_causal else EncoderDecoderFraming)(base, template)


def _marginal_costs(base: Base, stored: Weights, precision: str) -> Costs:
    if "log_shares" in stored:
        bits = -stored["log_shares"].double().log_softmax(0).numpy() / math.log(2)
        return lambda items: [bits[[*target]] for _, target in items]
    return tuned_costs(base, stored, precision).bits


def tuned_costs(base: Base, stored: Weights, precision: str) -> TargetCosts:
    weights = {name: w.to(base.network.device) for name, w in by_base_name(stored).items()}
    if strangers := weights.keys() - dict(base.network.named_parameters()).keys():
        raise ValueError(f"this version of transformers or peft has no weight {min(strangers)}")
    return TargetCosts(base, weights, may_round=precision != "fp32")


def _tokenise(plan: Plan[TuningConfig], folder: Path, base: Base, framing: Framing) -> int:
    limit = min(plan.config.max_tokens, base.max_tokens)

    def encode(examples: Sequence[Example]) -> Iterator[Encoded]:
        for frame in map(framing.frame, examples):
            if frame.length <= limit:
                read = [*frame.alone, END_ID, *frame.informed]
                yield Encoded(read, frame.target, len(frame.alone))

    return tokenise_splits(plan, folder, encode, limit)


def _items(split: TokenisedSplit, role: str) -> Iterator[list[Item]]:
    for start in range(0, len(split), VALID_CHUNK_PAIRS):
        batch = split.batch(np.arange(start, min(len(split), start + VALID_CHUNK_PAIRS)))
        yield items_of(batch if role == CONDITIONAL else batch.without_source() or batch)


@torch.no_grad()
@full_precision()
def _label_bits(
    network: Adapter | Frequencies, items: Sequence[Item], log_shares: NDArray[np.float64]
) -> float:
    """At its best temperature: a classifier grows overconfident while it still improves."""
    scores = np.tile(log_shares, (len(items), 1))
    if isinstance(network, Adapter):
        reader = network.reader
        reader.base.network.eval()
        for rows in reader.batches(items):
            reads = [items[row][0] for row in rows]
            scores[rows] = in_halves(lambda own: reader.label_logits(own).tolist(), reads)
    answers = np.array([target[0] for _, target in items])
    log_q = sharpened(scores, log_shares, fit_sharpness(scores, log_shares, answers))
    return -float(log_q[np.arange(len(items)), answers].mean()) / math.log(2)
