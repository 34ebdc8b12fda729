"""The Transformer's own settings."""

from typing import Self

from pydantic import Field, model_validator

from textmi.families.seq2seq.config import Seq2SeqConfig


class TransformerConfig(Seq2SeqConfig):
    encoder_layers: int = Field(2, ge=1, le=48)
    decoder_layers: int = Field(3, ge=1, le=48)
    heads: int = Field(4, ge=1, le=128)
    inner_ratio: int = Field(2, ge=1, le=8)

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError("width must be a multiple of twice the number of heads")
        return self
