"""The settings and the methods that every sequence-to-sequence network has."""

from abc import abstractmethod
from typing import Any, Literal, Protocol, Self

from pydantic import Field, model_validator
from torch import Tensor, nn

from textmi.training.batch import Batch
from textmi.training.config import MAX_PAIR_TOKENS, Characters, Step, TrainingConfig
from textmi.training.devices import has_bf16
from textmi.training.network import Trainable

MIN_SUBWORDS = 300  # 256 bytes, the special tokens and a few characters
BF16_FROM_WIDTH = 128
"""In a narrower network, the casts cost what the products save."""
LEAST_SECONDS, SECONDS_A_CELL = 10, 2.5e-7  # measured on Multi30k and IWSLT14


class Seq2SeqConfig(TrainingConfig):
    tokens: Literal["subwords", "words"] = "subwords"
    target_vocabulary: int = Field(2000, ge=1, le=1_000_000)
    source_vocabulary: int = Field(4000, ge=1, le=1_000_000)
    max_tokens: int = Field(1024, ge=1, le=MAX_PAIR_TOKENS)
    width: int = Field(128, ge=1, le=8192)
    dropout: float = Field(0.0, ge=0, lt=1)
    shared: bool = False
    unigram_start: bool = False
    copying: bool = False
    second_try: bool = False

    @model_validator(mode="after")
    def _check_vocabularies(self) -> Self:
        smallest = min(self.target_vocabulary, self.source_vocabulary)
        if self.tokens == "subwords" and smallest < MIN_SUBWORDS:
            raise ValueError(
                f"target_vocabulary and source_vocabulary must be at least {MIN_SUBWORDS} for "
                "subwords, which need a token for each byte"
            )
        return self

    @property
    def may_round(self) -> bool:
        """Whether it scores with bf16 products on a device that has them."""
        return self.precision != "fp32" and self.width >= BF16_FROM_WIDTH

    def steps(self, train: Characters, valid: Characters, test: Characters) -> list[Step]:
        cells = self.epochs * (train.targets + train.read / 2) * self.width
        seconds = LEAST_SECONDS + cells * SECONDS_A_CELL * max(1, self.width / 256)
        return [Step(f"{self.family} of width {self.width}, {self.epochs} epochs", seconds)]

    def against_overfitting(self, epochs: int, copies: float) -> Self:
        """For a second try of so many epochs, on so many copies a pair."""
        return self.model_copy(update={"epochs": epochs})


class Decoding(Protocol):
    """q(X|Y) a token at a time, for N hypotheses. It starts with one for each source."""

    def log_q(self, tokens: Tensor) -> Tensor:
        """(N, V) for the token after `tokens` (N, t), which grow by one at each call."""
        ...

    def keep(self, rows: Tensor) -> None:
        """Continue with these hypotheses, which may repeat."""
        ...


class Seq2Seq(Trainable):
    """q(X) without a source, and q(X|Y) with one."""

    config: Any
    """Its family's `Seq2SeqConfig`."""
    embedding: nn.Parameter
    output_bias: nn.Parameter

    def token_tables(self) -> list[nn.Parameter]:
        return [self.embedding]

    @property
    def gains_by_bf16(self) -> bool:
        return self.config.may_round and self.embedding.is_cpu and has_bf16(self.device)

    @abstractmethod
    def log_q(self, batch: Batch, conditional: bool, wanted: Tensor) -> Tensor:
        """ln q of the `wanted` tokens (T, B, K) at each step, normalised in full precision."""

    @abstractmethod
    def start_decoding(self, sources: Batch) -> Decoding: ...
