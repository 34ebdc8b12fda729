"""The LSTM's own settings. At their defaults it is the paper's model."""

import math
from typing import Self

from pydantic import Field

from textmi.families.seq2seq.config import Seq2SeqConfig

PENALTY_A_COPY, PENALISED_COPIES = 0.25, (3, 8)
"""In a second try. The more often a pair is seen, the more it pays to recognise its source."""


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

    def against_overfitting(self, epochs: int, copies: float) -> Self:
        least, most = PENALISED_COPIES
        penalty = max(self.context_penalty, PENALTY_A_COPY * min(most, max(least, copies)))
        shorter = super().against_overfitting(epochs, copies)
        return shorter.model_copy(update={"context_penalty": penalty})
