"""The settings of fine-tuning."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator

from textmi.config import MAX_PAIR_TOKENS
from textmi.families.pretrained.base import find_revision
from textmi.families.pretrained.template import check_template
from textmi.training.config import TrainingConfig


class TuningConfig(TrainingConfig):
    # The revision names the weights, so a base in a folder may be moved.
    NOT_HASHED = TrainingConfig.NOT_HASHED | {"base"}

    base: str = Field(min_length=1)
    revision: str = ""
    tuning: Literal["lora", "full"] = "lora"
    lora_rank: int = Field(16, ge=1, le=1024)
    lora_rate: float = Field(10.0, gt=0)
    template: str = ""
    max_tokens: int = Field(1024, ge=1, le=MAX_PAIR_TOKENS)
    gpu_graphs: Literal[False] = False

    @field_validator("template")
    @classmethod
    def _check_template(cls, template: str) -> str:
        return template and check_template(template)

    def pinned(self) -> Self:
        base = str(Path(self.base).resolve()) if Path(self.base).is_dir() else self.base
        return self.model_copy(
            update={"base": base, "revision": find_revision(base, self.revision)}
        )
