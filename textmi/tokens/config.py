"""The settings of a family that learns its own vocabularies."""

from typing import Literal, Self

from pydantic import Field, model_validator

from textmi.config import MAX_PAIR_TOKENS, Config

MIN_SUBWORDS = 300  # 256 bytes, the special tokens and a few characters


class TokenConfig(Config):
    tokens: Literal["subwords", "words"] = "subwords"
    target_vocabulary: int = Field(2000, ge=1, le=1_000_000)
    source_vocabulary: int = Field(4000, ge=1, le=1_000_000)
    max_tokens: int = Field(1024, ge=1, le=MAX_PAIR_TOKENS)

    @model_validator(mode="after")
    def _check_room_for_bytes(self) -> Self:
        smallest = min(self.target_vocabulary, self.source_vocabulary)
        if self.tokens == "subwords" and smallest < MIN_SUBWORDS:
            raise ValueError(
                f"target_vocabulary and source_vocabulary must be at least {MIN_SUBWORDS} for "
                "subwords, which need a token for each byte"
            )
        return self
