"""The settings of fine-tuning, and the weights that a role learns beside the shared base."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal, Self
from weakref import WeakValueDictionary

import torch
from pydantic import Field, field_validator
from torch import Tensor, nn

from textmi.errors import TextmiError, option
from textmi.models.kept import keep_for_job
from textmi.models.pretrained.base import Base, Languages, find_revision, rough_weights
from textmi.models.pretrained.llama import Products
from textmi.models.pretrained.packing import Item
from textmi.models.pretrained.reading import TargetCosts, nats_and_slopes
from textmi.models.pretrained.steps import TuningSteps
from textmi.models.pretrained.template import check_template
from textmi.training.batch import Batch
from textmi.training.config import MAX_PAIR_TOKENS, Characters, Step, TrainingConfig
from textmi.training.devices import has_bf16, is_accelerator, is_cuda, to_device
from textmi.training.network import Noise, StepInputs, Trainable
from textmi.training.products import FasterLinear
from textmi.training.tensors import Weights


class TuningConfig(TrainingConfig):
    base: str = Field(min_length=1)
    revision: str = ""
    tuning: Literal["lora", "full"] = "lora"
    lora_rank: int = Field(16, ge=1, le=1024)
    lora_rate: float = Field(10.0, gt=0)
    template: str = ""
    source_language: str = ""
    target_language: str = ""
    whole_text: bool = True
    max_tokens: int = Field(1024, ge=1, le=MAX_PAIR_TOKENS)
    gpu_path: Literal["tuned", "plain"] = "plain"

    @field_validator("template")
    @classmethod
    def _check_template(cls, template: str) -> str:
        return template and check_template(template)

    @property
    def languages(self) -> Languages:
        return self.source_language, self.target_language

    def pinned(self) -> Self:
        base = str(Path(self.base).resolve()) if Path(self.base).is_dir() else self.base
        return self.model_copy(
            update={"base": base, "revision": find_revision(base, self.revision)}
        )

    def steps(self, train: Characters, valid: Characters, test: Characters) -> list[Step]:
        read = self.epochs * (TUNING_PASSES * tokens_in(train) + tokens_in(valid))
        seconds = self.reading_seconds(read + tokens_in(valid) + tokens_in(test))
        return [Step(f"{self.base}, fine-tuned for {self.epochs} epochs", seconds)]

    def reading_seconds(self, tokens: float) -> float:
        rate = WEIGHTS_A_SECOND * (BF16_GAIN if has_bf16(torch.device("cpu")) else 1)
        return tokens * rough_weights(self.base, self.revision) / rate


def tokens_in(size: Characters) -> float:
    """Roughly what both roles read."""
    return (2 * size.targets + size.read) / CHARACTERS_A_TOKEN


CHARACTERS_A_TOKEN, TUNING_PASSES = 3, 2.3
WEIGHTS_A_SECOND, BF16_GAIN = 3.3e10, 2.8
"""On a core of an EPYC without bf16, and how much faster one with it is."""
_DOT = "/"
"""For the dots in a weight's name, which a module's own parameters cannot have."""
_OPEN: WeakValueDictionary[object, Base] = WeakValueDictionary()


def shared_base(
    config: TuningConfig, device: torch.device, labels: int = 0, *, to_tune: bool = False
) -> Base:
    """Its own weights never change, so a run's roles and folds all use one. The first values of
    those to learn are drawn as it loads, so tuning needs one that was loaded with its seed."""
    shape = config.tuning, config.lora_rank, config.languages, config.whole_text, labels
    key = config.base, config.revision, shape, device
    if not (base := _OPEN.get((key, config.seed) if to_tune else key)):
        base = _OPEN[key] = _OPEN[key, config.seed] = _open_base(config, device, labels)
    keep_for_job(key, base)
    return base


def _open_base(config: TuningConfig, device: torch.device, labels: int) -> Base:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        revision = find_revision(config.base, config.revision)
        base = Base.load(config.base, torch.device("cpu"), revision, labels)
        if config.whole_text or any(config.languages):
            where = f"the keys source_language and target_language in {option('settings')}"
            base = base.speaking(config.languages, where)
        if config.tuning == "lora":
            _add_lora(base, config.lora_rank)
    base.move_to(device)
    base.network.requires_grad_(False)
    return base


def first_weights(base: Base, config: TuningConfig) -> Weights:
    """Of those that a role learns."""
    return {
        name: weight
        for name, weight in base.network.named_parameters()
        if config.tuning == "full" or ".lora_" in name or name in base.new_weights
    }


def _add_lora(base: Base, rank: int) -> None:
    import peft
    from transformers.pytorch_utils import Conv1D

    layers = {
        name: layer
        for name, layer in base.network.named_modules()
        if isinstance(layer, nn.Linear | Conv1D)
        and layer is not base.network.get_output_embeddings()
        and f"{name}.weight" not in base.new_weights
        and _takes_lora(name, layer, base.network.config.model_type)
    }
    settings = peft.LoraConfig(
        r=rank,
        lora_alpha=rank,
        target_modules=[*layers],
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in layers.values()),
    )
    try:
        peft.inject_adapter_in_model(settings, base.network)
    except ValueError as error:
        raise TextmiError(
            f"LoRA cannot adapt hf:{base.name}: {str(error)[:300]} Give tuning=full with "
            f"{option('settings')}."
        ) from None


def _takes_lora(name: str, layer: nn.Module, model_type: str) -> bool:
    """Not if its weight is read without calling it, nor if it is a router that gives a choice."""
    is_mamba = "mamba" in model_type or model_type in ("falcon_h1", "nemotron_h")
    if is_mamba and name.endswith((".out_proj", ".dt_proj")):
        return False
    if type(layer) is FasterLinear or not isinstance(layer, nn.Linear):
        return True
    with torch.no_grad(), suppress(RuntimeError, TypeError, IndexError):
        return isinstance(layer(torch.zeros(1, layer.in_features)), Tensor)
    return True


def by_base_name(stored: Weights) -> Weights:
    return {name.replace(_DOT, "."): weight for name, weight in stored.items()}


def items_of(batch: Batch) -> list[Item]:
    """A batch's source is q(X)'s text and then q(X|Y)'s, or only the former. The end that it adds
    to each text is dropped, since the base has its own."""
    starts = [0] * batch.source.shape[1]
    if batch.given_lengths is not None:
        starts = batch.given_lengths.tolist()
    sources, targets = batch.source.t().tolist(), batch.target.t().tolist()
    stops, counts = batch.source_lengths.tolist(), batch.scored.sum(0).long().tolist()
    return [
        (tuple(source[start : stop - 1]), tuple(target[: count - 1]))
        for source, start, stop, target, count in zip(
            sources, starts, stops, targets, counts, strict=True
        )
    ]


class Adapter(Trainable):
    may_skip_weights = True  # those of a vision tower, or of a layer that LayerDrop skips

    def __init__(self, base: Base, first: Weights, precision: str = "auto") -> None:
        super().__init__()
        self._base = base
        self._without_bf16: Products = "int8_gradients" if precision == "auto" else "fp32"
        self._steps: dict[bool, TuningSteps] = {}
        for name, weight in first.items():
            self.register_parameter(name.replace(".", _DOT), nn.Parameter(weight.detach().clone()))

    @property
    def reader(self) -> TargetCosts:
        return TargetCosts(self._base, by_base_name(dict(self.named_parameters())))

    @property
    def gains_by_bf16(self) -> bool:
        return (
            self.reader.has_bf16_path and has_bf16(self.device) and not is_accelerator(self.device)
        )

    def draw_noise(self, batch: Batch, generator: torch.Generator) -> Noise:
        """The base draws its own dropout, from this seed."""
        shape = (1, batch.target.shape[1])
        return (torch.randint(1 << 31, shape, generator=generator),)

    def for_path_check(self, inputs: StepInputs) -> StepInputs:
        """With no seed there is no dropout, whose mask on CUDA depends on the dtype."""
        return inputs._replace(noise=(None,))

    def training_loss(self, inputs: StepInputs, reads_source: bool) -> Tensor:
        """The inputs are on the host."""
        items, seeds = items_of(inputs.batch), inputs.noise[0]
        counts = torch.tensor([len(target) for _, target in items])
        shares = inputs.shares[0].repeat_interleave(counts)
        reader = self.reader
        if reader.llama and (self.speedups.fused or not is_accelerator(self.device)):
            return self._quick_loss(reader, items, shares)
        self._base.network.train(self.training and seeds is not None)
        with (
            torch.random.fork_rng(devices=[self.device] if is_cuda(self.device) else []),
            self.in_its_precision(),
        ):
            torch.manual_seed(0 if seeds is None else int(seeds[0, 0]))
            nats = reader.plain_nats(items)
        if not nats.requires_grad:  # LayerDrop has skipped every layer with an adapter
            nats = nats + 0 * next(self.parameters()).sum()
        return (nats * to_device(shares, self.device)).sum()

    def _quick_loss(self, reader: TargetCosts, items: Sequence[Item], shares: Tensor) -> Tensor:
        bf16 = self.speedups.bf16
        if bf16 not in self._steps:
            assert reader.llama
            output_layer = partial(nats_and_slopes, reader.llama.output)
            products = "bf16" if bf16 else self._without_bf16
            self._steps[bf16] = TuningSteps(reader, products, output_layer)
        (nats,), gradient = self._steps[bf16](items, shares)
        weights = torch.cat([weight.flatten() for weight in self.parameters()])
        # The second term is zero. It hands that gradient to autograd, and so to the other ranks.
        loss = (nats * to_device(shares, self.device)).sum()
        return loss + ((weights - weights.detach()) * gradient).sum()


class Frequencies(Trainable):
    """A classifier's q(X) where there is nothing to read. It starts at its best."""

    def __init__(self, log_shares: Tensor) -> None:
        super().__init__()
        self.log_shares = nn.Parameter(log_shares.float())

    def draw_noise(self, batch: Batch, generator: torch.Generator) -> Noise:
        return ()

    def training_loss(self, inputs: StepInputs, reads_source: bool) -> Tensor:
        labels = to_device(inputs.batch.target[0], self.device)
        shares = to_device(inputs.shares[0], self.device)
        return -(self.log_shares.log_softmax(0)[labels] * shares).sum()
