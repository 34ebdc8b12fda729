"""The LSTM's own settings. At their defaults it is the paper's model."""

import math
from typing import Self

from pydantic import Field

from textmi.families.seq2seq.config import Seq2SeqConfig

SECOND_PENALTY_RATIO = 3


class LSTMConfig(Seq2SeqConfig):
    family: str = "lstm"
    bridge: bool = True
    shortcuts: bool = False
    input_scale: float = Field(1.0, gt=0)
    scaled_scores: bool = False
    source_gates: bool = False
    feed_scale: float = Field(1.0, ge=0)
    memory_bias: float = Field(0.0, ge=0)
    context_penalty: float = Field(0.0, ge=0)

    @property
    def score_scale(self) -> float:
        return 1 / math.sqrt(self.width) if self.scaled_scores else 1.0

    def against_overfitting(self, epochs: int) -> Self:
        penalty = SECOND_PENALTY_RATIO * self.context_penalty
        return super().against_overfitting(epochs).model_copy(update={"context_penalty": penalty})
