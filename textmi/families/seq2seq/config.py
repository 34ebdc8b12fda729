"""The settings that every sequence-to-sequence family has."""

from typing import Self

from pydantic import Field

from textmi.tokens.config import TokenConfig
from textmi.training.config import TrainingConfig


class Seq2SeqConfig(TrainingConfig, TokenConfig):
    width: int = Field(128, ge=1, le=8192)
    dropout: float = Field(0.0, ge=0, lt=1)
    shared: bool = False
    unigram_start: bool = False
    copying: bool = False
    second_try: bool = False

    def against_overfitting(self, epochs: int, copies: float) -> Self:
        """For a second try, after a first that peaked in that epoch, on so many copies a pair."""
        return self.model_copy(update={"epochs": epochs})
