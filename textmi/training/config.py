"""The settings that every kind of model has, and those of gradient descent."""

from typing import Any, ClassVar, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

MAX_PAIR_TOKENS = 8192


class Choices(NamedTuple):
    """What a user asked for, as against what a built-in recipe filled in."""

    built_in: str
    own_keys: list[str]


class Characters(NamedTuple):
    targets: float
    read: float


class Step(NamedTuple):
    """One model of a plan."""

    description: str
    seconds: float
    """Roughly, on one core."""
    is_counting: bool = False
    """If so, it is no pass of gradient descent."""


class Config(BaseModel):
    """docs/recipes.md describes each key. What a user gets unasked is the `default` recipe."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    HOW_IT_RUNS: ClassVar[frozenset[str]] = frozenset({"checkpoint_seconds"})
    """Keys that leave the model as it is, and so may change on resuming."""

    recipe: str = "custom"
    family: str
    split_seed: int = Field(0, ge=0, lt=2**32)
    heldout_share: float = Field(0.1, gt=0, lt=0.5)
    heldout_max_pairs: int = Field(5000, ge=2)
    seed: int = Field(0, ge=0, lt=2**32)
    checkpoint_seconds: float = Field(300.0, ge=0)

    @property
    def length_limit(self) -> int:
        """The most tokens that a text may have."""
        return getattr(self, "max_tokens", MAX_PAIR_TOKENS)

    def pinned(self) -> Self:
        """With whatever it names outside the run fixed as it is now."""
        return self

    def planned(self) -> "Config":
        """Return the config that is trained, where a recipe's stands for one of another family."""
        return self

    def settings_behind(self, planned: "Config") -> dict[str, Any]:
        """Return the settings that a recipe of this family would need, to give that config."""
        return planned.model_dump()

    def in_fp32(self) -> Self:
        """Return the config by which the same models score with exact products."""
        has_precision = "precision" in type(self).model_fields
        return self.model_copy(update={"precision": "fp32"}) if has_precision else self

    def steps(self, train: Characters, valid: Characters, test: Characters) -> list[Step]:
        return [Step(self.family, 0)]

    def modelling_choices(self) -> dict[str, object]:
        """The settings that the weights depend on."""
        return self.model_dump(exclude={"recipe", *self.HOW_IT_RUNS})


class TrainingConfig(Config):
    HOW_IT_RUNS = Config.HOW_IT_RUNS | {"batch_parts", "gpu_path"}

    epochs: int = Field(1, ge=1, le=10_000)
    batch_tokens: int = Field(1000, ge=1, le=10**9)
    batch_pairs: int = Field(100_000, ge=1, le=10**9)
    batch_min_pairs: int = Field(1, ge=1, le=10**9)
    batch_parts: int = Field(1, ge=1, le=1024)
    loss_per: Literal["token", "batch_tokens"] = "token"
    optimiser: Literal["sgd", "adamw", "soap"] = "adamw"
    learning_rate: float = Field(0.003, gt=0)
    embedding_rate: float = Field(1.0, gt=0)
    schedule: Literal["plateau", "trapezoid"] = "trapezoid"
    weight_decay: float = Field(0.0, ge=0)
    clip_norm: float = Field(1.0, gt=0)
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    gpu_path: Literal["graphs", "tuned", "plain"] = "plain"
