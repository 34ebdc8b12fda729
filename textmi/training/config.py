"""The settings of a family that is trained by gradient descent."""

from typing import Literal

from pydantic import Field

from textmi.config import Config


class TrainingConfig(Config):
    HOW_IT_RUNS = Config.HOW_IT_RUNS | {"batch_parts", "gpu_tuned", "gpu_graphs"}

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
    gpu_tuned: bool = False
    gpu_graphs: bool = False
