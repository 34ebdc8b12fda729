"""A family of models: it fits a training into a folder, and loads a scorer from there."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import PositiveInt, TypeAdapter
from safetensors.torch import load

from textmi.data.corpus import Corpus, usable_examples
from textmi.errors import Notice, TextmiError, option
from textmi.io.options import ReadOptions
from textmi.io.rows import Reader
from textmi.scorer import MARGINAL, Example, History, Scorer, ScorerInfo, TokenBits
from textmi.training.config import Choices, Config
from textmi.training.tensors import Weights
from textmi.training.token_store import Encoder, TokenisedSplit, write_tokens

ItsConfig = TypeVar("ItsConfig", bound=Config)
CHECKPOINT, SCRATCH = "checkpoint.safetensors", "scratch"
"""A file and a folder for a family's unfinished work. Both are deleted when the run is whole."""
MEMBERS = "members"
"""Holds a folder for each model of a run that has several. Each may have both of those."""
KEPT_PASSES = f"splits/{MARGINAL}-{'[0-9a-f]' * 16}.safetensors"
"""Files in which a family keeps q(X)'s work for the control. They give the targets away, as the
splits do."""
LABELS = "labels.json"
MAX_EXAMPLES = 1000


def read_label_counts(folder: Path) -> dict[str, int]:
    """Each label's count in training, stored before a family fits. Empty for free text."""
    path = folder / LABELS
    return (
        TypeAdapter(dict[str, PositiveInt]).validate_json(path.read_bytes())
        if path.exists()
        else {}
    )


class Trial(NamedTuple):
    base_bits_per_character: float
    compressor_bits_per_character: float

    @property
    def is_passed(self) -> bool:
        """A base helps on German captions, at 1.02 times. Made-up words start at 1.08."""
        return self.base_bits_per_character < 1.05 * self.compressor_bits_per_character


@dataclass(frozen=True)
class Plan(Generic[ItsConfig]):
    """One training, with everything decided."""

    splits: Mapping[str, Corpus]
    """`train`, `valid` and `test`; and perhaps `extra`, of targets whose sources are empty."""
    config: ItsConfig
    device: torch.device
    label: str = "training"
    control_of: Path | None = None
    """The run that this one is a control for, whose vocabularies it should keep."""
    reuses_marginal: bool = False
    """If so, that run's q(X) learned from these very targets, and need not be trained again."""
    command: str = ""
    """What would make this run again, with no folders in it."""
    folds: int | None = None
    """With folds, `test` is the whole corpus, and a family is given one fold's plan at a time."""
    fold_of: NDArray[np.intp] | None = None
    """Each row's fold, where it must be that of another run."""
    notices: tuple[Notice, ...] = ()
    choices: Choices | None = None
    trial: Trial | None = None
    train_percent: int = 100
    """Of each fold's training pairs, for a learning curve."""
    one_pass: bool = False
    """If so, `test` is the whole corpus, and the family scores each row before it learns it."""

    @property
    def fingerprints(self) -> dict[str, str]:
        return {name: corpus.profile.fingerprint for name, corpus in self.splits.items()}

    @property
    def has_given(self) -> bool:
        return self.splits["test"].profile.given is not None

    @property
    def has_labels(self) -> bool:
        return self.splits["test"].profile.options.labels

    def usable_pairs(self, split: str) -> int:
        return self.splits[split].profile.usable_pairs if split in self.splits else 0


class Halfway(NamedTuple):
    """What a one-pass training would have found, had the corpus ended half way."""

    pairs: int
    h_x_bits: float
    h_x_given_y_bits: float


@dataclass(frozen=True)
class HeldOutScores:
    """The scores of a one-pass training. Rows are numbered among the corpus's usable ones."""

    real: Sequence[TokenBits | None]
    """One entry a usable row, in order. It is None for a pair over the length limit."""
    mismatched: Sequence[TokenBits]
    """A sample of the targets, each scored with another row's source."""
    mismatched_rows: Sequence[tuple[int, int]]
    """For each of those, the row of its source and then the row of its target, which is unique."""
    halfway: Halfway | None = None
    info: ScorerInfo | None = None
    """What the scorer from `load` would say of itself. Without it, the run loads that scorer."""


@dataclass(frozen=True)
class Fitted:
    files: Sequence[Path]
    """All that `load` reads. The run keeps their checksums."""
    history: History = field(default_factory=list)
    resumed_from_step: int = 0
    too_long_training_pairs: int = 0
    notices: Sequence[Notice] = ()
    description: str = ""
    """The models in a few words, for a report's methods paragraph."""
    path: str = ""
    """How the gradients were computed, where a family has several ways."""
    valid_bits_per_character: float | None = None
    """Under q(X), where the family has that figure and scoring again would be costly."""
    held_out: HeldOutScores | None = None
    """It is given if the plan is for one pass."""


class Family(Protocol[ItsConfig]):
    config_type: type[ItsConfig]

    def fit(self, plan: Plan[ItsConfig], folder: Path) -> Fitted:
        """Train both roles into `folder`, from whatever an earlier call left there."""
        ...

    def load(self, folder: Path, config: ItsConfig, device: torch.device) -> Scorer:
        """Its signature names the tokens; the run adds the recipe, the data and the seed."""
        ...


class Chosen(NamedTuple):
    settings: dict[str, Any]
    """They replace the recipe's. With a `family`, they are a whole config."""
    small_corpus_folds: int = 1
    trial: Trial | None = None
    one_pass_characters: int = 0
    """If not zero, the family can score every row in one pass, and for a corpus of up to so many
    characters that costs no more than a test split does."""


@runtime_checkable
class Planner(Protocol):
    """A family that leaves to the corpus whatever the user has not set."""

    def choose(self, plan: Plan[Any]) -> Chosen:
        """From a plan that has `train` and `valid` alone."""
        ...


class Model(Protocol):
    """What can score a corpus: a run, or a pretrained model."""

    @property
    def name(self) -> str: ...

    @property
    def files(self) -> Sequence[Path]:
        """Its own, which no output may replace."""
        ...

    def scorer_for(self, corpus: Corpus) -> tuple[Scorer, Corpus]:
        """The scorer, and the corpus with rows that it used up, or that leak, marked so."""
        ...


@runtime_checkable
class Rounding(Protocol):
    """A model that may multiply in bf16."""

    def in_fp32(self) -> Model:
        """Return the same model with exact products."""
        ...


class ExampleSource(NamedTuple):
    """A user's own examples for a prompt."""

    open: Callable[[ReadOptions], Reader]
    """Given the options that the corpus was read with."""
    paths: Sequence[Path] = ()


@dataclass(frozen=True)
class Prompt:
    """All that decides a prompted model's scores."""

    name: str
    revision: str
    languages: tuple[str, str]
    examples: Sequence[Example]
    template: str | None
    may_round: bool = False
    """Whether it multiplies in bf16, where the model has a path for that."""


@runtime_checkable
class Prompted(Protocol):
    """A model that learns a corpus's style from examples."""

    @property
    def draws_examples(self) -> bool: ...

    def prompt_for(self, corpus: Corpus) -> Prompt: ...

    def for_control(self) -> Model:
        """For shuffled pairs. Examples that do not come from the corpus are shuffled too."""
        ...

    def beside(self, other: Model, corpora: Sequence[Corpus]) -> tuple[Model, Model]:
        """Itself and `other`, with the same examples, for a comparison on those corpora."""
        ...


def tokenise_splits(plan: Plan[Any], folder: Path, encode: Encoder, max_tokens: int) -> int:
    """Writes each split's token ids into the folder, unless they are there.

    `encode` leaves out the pairs over the limit. Returns how many training pairs those are.
    """
    (folder / SCRATCH).mkdir(parents=True, exist_ok=True)
    parts = {"train": ("train", "extra"), "valid": ("valid",), "test": ("test",)}
    train, teaching = plan.splits["train"], plan.splits["train"].profile.teaching
    corpora = {**plan.splits, "train": train.subset(teaching)}
    for name, own in parts.items():
        if not (path := _tokens_path(folder, name)).exists():
            write_tokens(path, [corpora[part] for part in own if part in corpora], encode)
    splits = {name: read_tokens(folder, name) for name in parts}
    for name, split in splits.items():
        if not len(split):
            raise TextmiError(
                f"Every pair of {plan.splits[name].name} is over the limit of {max_tokens} "
                f"tokens. Raise max_tokens with {option('settings')}, or split the texts."
            )
    copies = train.subset(~teaching).batches()
    fitting = len(splits["train"]) + sum(len([*encode(usable_examples(own))]) for own in copies)
    return plan.usable_pairs("train") + plan.usable_pairs("extra") - fitting


def read_tokens(folder: Path, split: str) -> TokenisedSplit:
    return TokenisedSplit(_tokens_path(folder, split))


def _tokens_path(folder: Path, split: str) -> Path:
    return folder / SCRATCH / f"{split}.arrow"


def weights_path(folder: Path, role: str) -> Path:
    return folder / f"{role}.safetensors"


def real_marginal(plan: Plan[Any]) -> Weights | None:
    """Gives the weights of the real run's q(X), if the plan is for a control that may keep them."""
    if not (plan.control_of and plan.reuses_marginal):
        return None
    return load(weights_path(plan.control_of, MARGINAL).read_bytes())
